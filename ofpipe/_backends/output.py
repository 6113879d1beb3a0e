"""Output: the memory that one image of each sample is decoded into."""

from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.formats import STORED_AS, PixelFormat, Resampling
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Programs

if TYPE_CHECKING:
    import torch

Pixels = NDArray[np.uint8]  # (height, width, 1 or 3)


class Buffers(Protocol):
    def take(self, size: int) -> NDArray[np.uint8]: ...


class Output:
    """The pipeline places the rows, and back ends write them: to `blocks`, or by `put` or `write`.

    Tensors are (H, W, C) where the format says channels_last, else (C, H, W).

    Args:
        bounds: The rows between two of them share a block, so that each can be freed by itself.
        size: (height, width), or None for each crop's own.
    """

    def __init__(
        self,
        bounds: tuple[int, ...],
        size: tuple[int, int] | None,
        pixel_format: PixelFormat,
        resampling: Resampling,
        buffers: Buffers,
    ) -> None:
        self.format, self.resampling, self._buffers = pixel_format, resampling, buffers
        self._size, self._element = size, np.dtype(STORED_AS[self.host_format.dtype])
        self._pixel_bytes = pixel_format.channels * self._element.itemsize
        self.crops = np.zeros((bounds[-1], plan.COLUMNS), np.int32)
        self.programs: Programs | None = None  # from the crops to the images
        self.blocks: list[NDArray[np.uint8]] = []
        if size is None:
            self.places = np.zeros((bounds[-1], 2), np.int64)  # (block, offset in bytes)
        else:
            image_bytes = size[0] * size[1] * self._pixel_bytes
            self.places = _dense_places(bounds, image_bytes)
            self.blocks = [self._allocate((b - a) * image_bytes) for a, b in pairwise(bounds)]

    @property
    def host_format(self) -> PixelFormat:
        """That of `blocks`."""
        return self.format

    def place(self, rows: Integers | slice, crops: plan.Crops) -> None:
        self.crops[rows] = crops
        if self._size is None:
            sizes = crops[:, plan.OUTPUT].prod(axis=1, dtype=np.int64) * self._pixel_bytes
            self.places[rows, 0], self.places[rows, 1] = len(self.blocks), sizes.cumsum() - sizes
            self.blocks.append(self._allocate(int(sizes.sum())))

    def put(self, row: int, pixels: Pixels) -> None:
        """Stores RGB or gray pixels in the output's format."""
        form, image = self.host_format, self.array(row)
        planes = image.transpose(2, 0, 1) if form.channels_last else image
        source = pixels[:, :, ::-1] if form.color == "BGR" else pixels
        if form.dtype == "uint8":
            planes[...] = source.transpose(2, 0, 1)[: form.channels]
            return
        for channel, table in enumerate(_value_tables(form)):
            table.take(source[:, :, channel % source.shape[2]], out=planes[channel], mode="wrap")

    def write(self, rows: Integers, images: "torch.Tensor") -> None:
        """Stores finished images from any device: a batch, or end to end in one dimension."""
        import torch  # not above: conversion uses the back ends, and runs without it

        ends = self._ends_in(rows, images)
        images = images.to("cpu", getattr(torch, self.format.dtype)).reshape(-1)
        values = (images.view(torch.int16) if images.dtype == torch.bfloat16 else images).numpy()
        for row, array in zip(rows.tolist(), np.split(values, ends[:-1]), strict=True):
            self.array(row).reshape(-1)[:] = array  # torch would start a team of threads for it

    def array(self, row: int) -> NDArray[Any]:
        block, offset = self.places[row].tolist()
        return np.ndarray(self._shape(row), self._element, self.blocks[block], offset)

    def dense(self, block: int = 0) -> "torch.Tensor":
        """The images of one block, of an output with a size."""
        return self._tensors([self.blocks[block].view(self._element).reshape(self._dense_shape)])[0]

    def ragged(self) -> list["torch.Tensor"]:
        """A tensor per image."""
        sizes, shape = self.crops[:, plan.OUTPUT].tolist(), self.format.shape
        if self._size:
            sizes = [self._size[::-1]] * len(sizes)
        return self._tensors(
            [
                np.ndarray(shape(*size), self._element, self.blocks[block], offset)
                for size, (block, offset) in zip(sizes, self.places.tolist(), strict=True)
            ]
        )

    @property
    def _dense_shape(self) -> tuple[int, ...]:
        assert self._size is not None
        return -1, *self.format.shape(*self._size[::-1])

    def _shape(self, row: int) -> tuple[int, int, int]:
        height, width = self._size or self.crops[row, plan.OUTPUT].tolist()[::-1]
        return self.format.shape(width, height)

    def _ends_in(self, rows: Integers, images: "torch.Tensor") -> Integers:
        """Where each row's elements end among those of `images`, which must have the right size."""
        shapes = [self._shape(row) for row in rows.tolist()]
        ends: Integers = np.prod(shapes, axis=1).cumsum()
        is_right = images.ndim == 1 or set(shapes) == {images.shape[1:]}
        if not is_right or images.numel() != ends[-1]:
            raise RuntimeError(f"the decoder gave {tuple(images.shape)} for {shapes[0]}")
        return ends

    def _allocate(self, size: int) -> NDArray[np.uint8]:
        return self._buffers.take(size)

    def _tensors(self, arrays: list[NDArray[Any]]) -> list["torch.Tensor"]:
        import torch

        tensors = list(map(torch.from_numpy, arrays))
        if self.format.dtype == "bfloat16":
            return [tensor.view(torch.bfloat16) for tensor in tensors]
        return tensors


@lru_cache(maxsize=16)
def _dense_places(bounds: tuple[int, ...], image_bytes: int) -> Integers:
    """Cached, since a loader's batches all have the same."""
    blocks = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    return np.stack([blocks, (np.arange(bounds[-1]) - np.take(bounds, blocks)) * image_bytes], 1)


@lru_cache(maxsize=16)
def _value_tables(pixel_format: PixelFormat) -> NDArray[Any]:
    """Returns the values by channel and sample, as they are stored."""
    values = pixel_format.table[: pixel_format.channels]
    if pixel_format.dtype != "bfloat16":
        return np.asarray(values, STORED_AS[pixel_format.dtype])
    bits = values.view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16).view(np.int16)
