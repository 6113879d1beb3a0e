"""An Output whose tensors end up on a GPU. It works on the current stream, by torch's rules."""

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
    """Back ends on the CPU stage uint8, a quarter, which is normalized on the device.

    Those on the GPU `write` to torch's own memory there, which no decoder can overwrite later.
    """

    def __init__(self, device: str, bounds: tuple[int, ...], *arguments: Any) -> None:
        self._device, self._bounds = torch.device(device), bounds
        self._on_device: dict[int, torch.Tensor] = {}  # by block, once a row is written there
        super().__init__(bounds, *arguments)
        self._is_on_host = np.zeros(len(self.crops), bool)

    @cached_property
    def host_format(self) -> PixelFormat:
        return replace(self.format, dtype="uint8")

    def place(self, rows: Integers | slice, crops: plan.Crops) -> None:
        super().place(rows, crops)
        self._is_on_host[rows] = True

    def on_device(self, block: int) -> torch.Tensor:
        """That block's twin, for a decoder to write finished images to."""
        if block not in self._on_device:
            staged, dtype = self.blocks[block], getattr(torch, self.format.dtype)
            shape = staged.reshape(self._dense_shape).shape if self._size else staged.shape
            self._on_device[block] = torch.empty(shape, dtype=dtype, device=self._device)
        return self._on_device[block]

    def note_written(self, rows: Integers) -> None:
        self._is_on_host[rows] = False

    def write(self, rows: Integers, images: torch.Tensor) -> None:
        """One copy for each run of neighbours."""
        bounds, values = np.append(0, self._ends_in(rows, images)), images.reshape(-1)
        blocks, offsets = self.places[rows].T
        apart = (np.diff(offsets) != np.diff(bounds)[:-1]) | (np.diff(blocks) != 0)
        for low, high in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)]):
            run, start = values[bounds[low] : bounds[high]], int(offsets[low])
            self.on_device(int(blocks[low])).view(-1)[start : start + len(run)].copy_(run)
        self.note_written(rows)

    def dense(self, block: int = 0) -> torch.Tensor:
        start, end = self._bounds[block : block + 2]
        (on_host,) = self._is_on_host[start:end].nonzero()
        if block not in self._on_device or len(on_host) == end - start:
            return self._finished(self.blocks[block].reshape(self._dense_shape))
        images = self._on_device[block]
        if len(on_host):
            staged = self.blocks[block].reshape(self._dense_shape)[on_host]
            images.index_copy_(0, self._uploaded(on_host), self._finished(staged))
        return images

    def ragged(self) -> list[torch.Tensor]:
        blocks, form = self.places[:, 0].tolist(), self.format
        uploaded = {
            block: self._uploaded(self.blocks[block])
            for block in set(self.places[self._is_on_host, 0].tolist())
        }
        if form.channels_last:  # then a block is a run of pixels, whatever its images' sizes
            for block, pixels in uploaded.items():
                uploaded[block] = self._normalized(pixels.view(-1, form.channels)).view(-1)
        images = []
        for row, block in enumerate(blocks):
            is_on_host = self._is_on_host[row]
            image = self._image((uploaded if is_on_host else self._on_device)[block], row)
            is_raw = is_on_host and not form.channels_last
            images.append(self._normalized(image) if is_raw else image)
        return images

    def _image(self, block: torch.Tensor, row: int) -> torch.Tensor:
        """Offsets count bytes of uint8, and so the elements of a block of any type."""
        shape, start = self._shape(row), int(self.places[row, 1])
        return block.view(-1)[start : start + math.prod(shape)].view(shape)

    def _finished(self, staged: NDArray[np.uint8]) -> torch.Tensor:
        return self._normalized(self._uploaded(staged))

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
    places = images + (starts if form.channels_last else starts.view(-1, 1, 1))
    return table.index_select(0, places.reshape(-1)).view(images.shape)
