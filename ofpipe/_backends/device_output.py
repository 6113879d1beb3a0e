"""Brings an output's images to a GPU. All work is on the current stream, by torch's rules."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.output import Output
from ofpipe._backends.transfer import sent
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers


class DeviceOutput(Output):
    """Is an Output whose tensors end up on a device.

    Back ends on the CPU write uint8, which is uploaded and normalized there. Those on the GPU write
    finished images to torch's own memory, which no decoder can overwrite later.
    """

    def __init__(self, device: str, bounds: tuple[int, ...], *arguments: Any) -> None:
        self._device, self._bounds = torch.device(device), bounds
        self._on_device: dict[int, torch.Tensor] = {}  # by block, once a row is written there
        super().__init__(bounds, *arguments)
        self._is_on_host = np.zeros(len(self.crops), bool)

    @cached_property
    def host_format(self) -> PixelFormat:
        return replace(self.format, dtype="uint8")

    def set_crops(self, rows: Integers | slice, crops: plan.Crops) -> None:
        super().set_crops(rows, crops)
        self._is_on_host[rows] = True

    def on_device(self, block: int) -> torch.Tensor:
        """Returns the device's memory for the finished images of that block."""
        if block not in self._on_device:
            staged, dtype = self.blocks[block], getattr(torch, self.format.dtype)
            shape = staged.reshape(self._dense_shape).shape if self._size else staged.shape
            self._on_device[block] = torch.empty(shape, dtype=dtype, device=self._device)
        return self._on_device[block]

    def note_written(self, rows: Integers) -> None:
        """Notes that a decoder has written those rows to the memory of `on_device`."""
        self._is_on_host[rows] = False

    def write(self, rows: Integers, images: torch.Tensor) -> None:
        starts, (blocks, offsets) = self._starts(rows), self.locations[rows].T
        # Each run of images that are neighbours in their block takes one copy.
        apart = (np.diff(offsets) != np.diff(starts)[:-1]) | (np.diff(blocks) != 0)
        for low, high in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)]):
            run, start = images[starts[low] : starts[high]], int(offsets[low])
            self.on_device(int(blocks[low])).view(-1)[start : start + len(run)].copy_(run)
        self.note_written(rows)

    def dense(self, block: int = 0) -> torch.Tensor:
        start, end = self._bounds[block : block + 2]
        (on_host,) = self._is_on_host[start:end].nonzero()
        staged = self.blocks[block].reshape(self._dense_shape)
        if block not in self._on_device or len(on_host) == end - start:
            return self._normalized(self._uploaded(staged))
        images = self._on_device[block]
        if len(on_host):
            finished = self._normalized(self._uploaded(staged[on_host]))
            images.index_copy_(0, self._uploaded(on_host), finished)
        return images

    def ragged(self) -> list[torch.Tensor]:
        form, staged = self.format, set(self.locations[self._is_on_host, 0].tolist())
        uploaded = {block: self._uploaded(self.blocks[block]) for block in staged}
        if form.channels_last:  # then a block is a run of pixels, whatever its images' sizes
            for block, pixels in uploaded.items():
                uploaded[block] = self._normalized(pixels.view(-1, form.channels))
        images = []
        # Offsets count bytes of uint8, and so the elements of a block of any type.
        for row, (block, offset) in enumerate(self.locations.tolist()):
            is_on_host, shape = self._is_on_host[row], self._shape(row)
            values = (uploaded if is_on_host else self._on_device)[block].view(-1)
            image = values[offset : offset + math.prod(shape)].view(shape)
            is_raw = is_on_host and not form.channels_last
            images.append(self._normalized(image) if is_raw else image)
        return images

    def _uploaded(self, staged: NDArray[Any]) -> torch.Tensor:
        return sent(torch.from_numpy(staged), self._device)

    def _normalized(self, images: torch.Tensor) -> torch.Tensor:
        return images if self.format.dtype == "uint8" else looked_up(images, self.format)


def looked_up(images: torch.Tensor, form: PixelFormat) -> torch.Tensor:
    """Returns the format's float values for uint8 images in its layout, on their device.

    Arithmetic could not give just any table, and would round as the device sees fit.
    """
    dtype: torch.dtype = getattr(torch, form.dtype)
    table = sent(torch.from_numpy(form.table.flatten()).to(dtype), images.device)
    starts = torch.arange(0, 256 * form.channels, 256, dtype=torch.int32, device=images.device)
    indices = images + (starts if form.channels_last else starts.view(-1, 1, 1))
    return table.index_select(0, indices.reshape(-1)).view(images.shape)
