"""The memory that a batch is decoded into."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.crops import Sizes

if TYPE_CHECKING:
    import torch

Pixels = NDArray[np.uint8]  # (height, width, 1 or 3)

COLORS = ("RGB", "BGR", "GRAY")
# NumPy has no bfloat16, so those bits travel as integers.
_STORED_AS = {"uint8": "u1", "float32": "f4", "float16": "f2", "bfloat16": "i2"}
DTYPES = tuple(_STORED_AS)
ALL_ROWS = slice(None)


@dataclass(frozen=True)
class PixelFormat:
    """Float values are sample * scale + bias, in float32; uint8 ones are the samples."""

    color: str = "RGB"
    dtype: str = "uint8"
    channels_last: bool = True
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    bias: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def channels(self) -> int:
        return 1 if self.color == "GRAY" else 3

    def normalized(self, mean: Sequence[float], std: Sequence[float]) -> "PixelFormat":
        """For (sample / 255 - mean) / std, with one value for all channels or one for each."""
        means, stds = np.broadcast_to(mean, 3), np.broadcast_to(std, 3)
        with np.errstate(all="ignore"):
            scale, bias = np.array([1 / (255 * stds), -means / stds], np.float32).tolist()
        if min(std) <= 0 or not all(map(math.isfinite, scale + bias)):
            raise ValueError(f"std must be above 0, not {tuple(std)}")
        return replace(self, scale=tuple(scale), bias=tuple(bias))

    def shape(self, width: int, height: int) -> tuple[int, int, int]:
        return (
            (height, width, self.channels) if self.channels_last else (self.channels, height, width)
        )


class Canvas(ABC):
    """Tensors are (H, W, C) where the format says channels_last, else (C, H, W)."""

    def __init__(self, sizes: Sizes, pixel_format: PixelFormat) -> None:
        self.sizes = sizes
        self.format = pixel_format

    @abstractmethod
    def put(self, row: int, pixels: Pixels) -> None:
        """Stores RGB or gray pixels in the canvas's format."""

    @abstractmethod
    def dense(self, rows: slice = ALL_ROWS) -> "torch.Tensor":
        """A run of the images, which all have one size, as one tensor."""

    def dense_on_host(self) -> "torch.Tensor":
        return self.dense().cpu()

    @abstractmethod
    def ragged(self) -> list["torch.Tensor"]:
        """A tensor per image."""


class HostCanvas(Canvas):
    def __init__(
        self,
        sizes: Sizes,
        pixel_format: PixelFormat,
        allocate: Callable[[int], NDArray[np.uint8]],
    ) -> None:
        super().__init__(sizes, pixel_format)
        self._element = np.dtype(_STORED_AS[pixel_format.dtype])
        pixel_size = pixel_format.channels * self._element.itemsize
        self.offsets = _offsets(sizes.astype(np.int32, copy=False).tobytes(), pixel_size)
        self.memory = allocate(int(self.offsets[-1]))
        self._dense: NDArray[Any] | None = None

    def put(self, row: int, pixels: Pixels) -> None:
        image = self._array(self.format.shape(*self.sizes[row].tolist()), int(self.offsets[row]))
        planes = image.transpose(2, 0, 1) if self.format.channels_last else image
        source = pixels[:, :, ::-1] if self.format.color == "BGR" else pixels
        if self.format.dtype == "uint8":
            planes[...] = source.transpose(2, 0, 1)
            return
        for channel, table in enumerate(_value_tables(self.format)):
            table.take(source[:, :, channel % source.shape[2]], out=planes[channel], mode="wrap")

    def dense(self, rows: slice = ALL_ROWS) -> "torch.Tensor":
        if self._dense is None:
            shape = self.format.shape(*self.sizes[0].tolist())
            self._dense = self._array((len(self.sizes), *shape), 0)
        return self._tensors([self._dense[rows]])[0]

    def ragged(self) -> list["torch.Tensor"]:
        places = zip(self.sizes.tolist(), self.offsets.tolist(), strict=False)
        return self._tensors([self._array(self.format.shape(*size), at) for size, at in places])

    def _array(self, shape: tuple[int, ...], offset: int) -> NDArray[Any]:
        return np.ndarray(shape, self._element, self.memory, offset)

    def _tensors(self, arrays: list[NDArray[Any]]) -> list["torch.Tensor"]:
        import torch  # not above: conversion uses the back ends, and runs without it

        tensors = list(map(torch.from_numpy, arrays))
        if self.format.dtype == "bfloat16":
            return [tensor.view(torch.bfloat16) for tensor in tensors]
        return tensors


@lru_cache(maxsize=16)
def _offsets(sizes: bytes, pixel_size: int) -> NDArray[np.int64]:
    """Cached, since a loader's batches all have the same."""
    widths, heights = np.frombuffer(sizes, np.int32).reshape(-1, 2).T.astype(np.int64)
    return np.concatenate([[0], (widths * heights * pixel_size).cumsum()])


@lru_cache(maxsize=16)
def _value_tables(pixel_format: PixelFormat) -> NDArray[Any]:
    """By channel and sample: the very values that the core computes."""
    scale, bias = np.array([pixel_format.scale, pixel_format.bias], np.float32)[:, :, None]
    values = (np.arange(256, dtype=np.float32) * scale + bias)[: pixel_format.channels]
    if pixel_format.dtype != "bfloat16":
        return np.asarray(values, _STORED_AS[pixel_format.dtype])
    bits = values.view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16).view(np.int16)
