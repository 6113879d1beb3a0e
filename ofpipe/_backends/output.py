"""Holds the memory that back ends decode into."""

import math
from functools import lru_cache
from itertools import accumulate, pairwise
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
    """Holds one image of each sample. The pipeline sets the crops, and back ends write the pixels.

    Args:
        bounds: The rows between two of them share a block, so that each can be freed by itself.
        size: It is every image's (height, width), or None if each has the size of its own crop.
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
        self.programs: Programs | None = None  # to be run on each image once it is resized
        self.blocks: list[NDArray[np.uint8]] = []
        if size is None:
            self.locations = np.zeros((bounds[-1], 2), np.int64)  # (block, offset in bytes)
        else:
            image_bytes = size[0] * size[1] * self._pixel_bytes
            self.locations = _dense_locations(bounds, image_bytes)
            self.blocks = [buffers.take((b - a) * image_bytes) for a, b in pairwise(bounds)]

    @property
    def host_format(self) -> PixelFormat:
        """Returns the format of the pixels in `blocks`."""
        return self.format

    def set_crops(self, rows: Integers | slice, crops: plan.Crops) -> None:
        """Sets those rows' crops. An output without a size then takes a new block for them."""
        self.crops[rows] = crops
        if self._size is None:
            sizes = crops[:, plan.OUTPUT].prod(axis=1, dtype=np.int64) * self._pixel_bytes
            self.locations[rows, 0] = len(self.blocks)
            self.locations[rows, 1] = sizes.cumsum() - sizes
            self.blocks.append(self._buffers.take(int(sizes.sum())))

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
        """Stores finished images, which lie end to end in a flat tensor on any device."""
        import torch  # not above: conversion uses the back ends, and runs without it

        images = images.to("cpu", getattr(torch, self.format.dtype))
        values = (images.view(torch.int16) if images.dtype == torch.bfloat16 else images).numpy()
        for row, (start, end) in zip(rows.tolist(), pairwise(self._starts(rows)), strict=True):
            self.array(row).reshape(-1)[:] = values[start:end]  # torch would start threads for it

    def array(self, row: int) -> NDArray[Any]:
        """Returns a view of one row's image in `blocks`."""
        block, offset = self.locations[row].tolist()
        return np.ndarray(self._shape(row), self._element, self.blocks[block], offset)

    def dense(self, block: int = 0) -> "torch.Tensor":
        """Returns the images of one block as one tensor. The output must have a size."""
        return self._tensors([self.blocks[block].view(self._element).reshape(self._dense_shape)])[0]

    def ragged(self) -> list["torch.Tensor"]:
        """Returns a tensor for each image."""
        sizes, shape = self.crops[:, plan.OUTPUT].tolist(), self.format.shape
        if self._size:
            sizes = [self._size[::-1]] * len(sizes)
        arrays = [
            np.ndarray(shape(*size), self._element, self.blocks[block], offset)
            for size, (block, offset) in zip(sizes, self.locations.tolist(), strict=True)
        ]
        return self._tensors(arrays)

    @property
    def _dense_shape(self) -> tuple[int, ...]:
        assert self._size is not None
        return -1, *self.format.shape(*self._size[::-1])

    def _shape(self, row: int) -> tuple[int, int, int]:
        height, width = self._size or self.crops[row, plan.OUTPUT].tolist()[::-1]
        return self.format.shape(width, height)

    def _starts(self, rows: Integers) -> list[int]:
        """Returns where each image starts, and the last one ends, if they are laid end to end."""
        return [0, *accumulate(math.prod(self._shape(row)) for row in rows.tolist())]

    def _tensors(self, arrays: list[NDArray[Any]]) -> list["torch.Tensor"]:
        import torch

        tensors = list(map(torch.from_numpy, arrays))
        if self.format.dtype == "bfloat16":
            return [tensor.view(torch.bfloat16) for tensor in tensors]
        return tensors


@lru_cache(maxsize=16)
def _dense_locations(bounds: tuple[int, ...], image_bytes: int) -> Integers:
    """Returns each row's block and offset, which are the same for all of a loader's batches."""
    blocks = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    return np.stack([blocks, (np.arange(bounds[-1]) - np.take(bounds, blocks)) * image_bytes], 1)


@lru_cache(maxsize=16)
def _value_tables(pixel_format: PixelFormat) -> NDArray[Any]:
    """Returns the values by channel and level, as they are stored."""
    values = pixel_format.table[: pixel_format.channels]
    if pixel_format.dtype != "bfloat16":
        return np.asarray(values, STORED_AS[pixel_format.dtype])
    bits = values.view(np.uint32)  # their upper halves, rounded to the nearest even, are bfloat16
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16).view(np.int16)
