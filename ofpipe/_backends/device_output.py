"""An Output whose tensors end up on a GPU. It works on the current stream, by torch's rules."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.output import Output
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers


class DeviceOutput(Output):
    """Back ends on the CPU fill pinned uint8, a quarter, which is normalized on the device.

    Those on the GPU `write` to torch's own memory there, which no decoder can overwrite later.
    """

    def __init__(self, device: str, *arguments: Any) -> None:
        self._device = torch.device(device)
        self._pinned: list[torch.Tensor] = []
        self._on_device: dict[int, torch.Tensor] = {}  # by block, once a row is written there
        super().__init__(*arguments)
        self._is_on_host = np.zeros(len(self.crops), bool)

    @property
    def host_format(self) -> PixelFormat:
        return replace(self.format, dtype="uint8")

    def place(self, rows: Integers | slice, crops: plan.Crops) -> None:
        super().place(rows, crops)
        self._is_on_host[rows] = True

    def write(self, rows: Integers, images: torch.Tensor) -> None:
        self._check_shape(rows, images)
        self._is_on_host[rows] = False
        blocks, dtype = self.places[rows, 0], getattr(torch, self.format.dtype)
        apart = (np.diff(self.places[rows, 1]) != images[0].numel()) | (np.diff(blocks) != 0)
        for low, high in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)]):
            if (block := int(blocks[low])) not in self._on_device:
                size = len(self.blocks[block])
                self._on_device[block] = torch.empty(size, dtype=dtype, device=self._device)
            self._images(self._on_device[block], rows[low], high - low).copy_(images[low:high])

    def dense(self, block: int = 0) -> torch.Tensor:
        if block not in self._on_device:
            return self._normalized(self._uploaded(self._pinned[block]).view(self._dense_shape))
        for row in np.flatnonzero(self._is_on_host & (self.places[:, 0] == block)):
            image = self._uploaded(self._images(self._pinned[block], row))
            self._images(self._on_device[block], row).copy_(self._normalized(image))
        return self._on_device[block].view(self._dense_shape)

    def ragged(self) -> list[torch.Tensor]:
        blocks = self.places[:, 0]
        uploaded = {b: self._uploaded(self._pinned[b]) for b in set(blocks[self._is_on_host])}
        return [
            self._normalized(self._images(uploaded[block], row)[0])
            if self._is_on_host[row]
            else self._images(self._on_device[block], row)[0]
            for row, block in enumerate(blocks)
        ]

    def _allocate(self, size: int) -> NDArray[np.uint8]:
        # torch's allocator does not reuse pinned memory before the copies from it have ended.
        pinned = self._device.type == "cuda"
        self._pinned.append(torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned))
        return self._pinned[-1].numpy()

    def _images(self, block: torch.Tensor, first_row: Any, count: int = 1) -> torch.Tensor:
        """Offsets count bytes of uint8, and so the elements of a block of any type."""
        shape, start = (count, *self._shape(first_row)), int(self.places[first_row, 1])
        return block[start : start + math.prod(shape)].view(shape)

    def _uploaded(self, pinned: torch.Tensor) -> torch.Tensor:
        return pinned.to(self._device, non_blocking=True)

    def _normalized(self, images: torch.Tensor) -> torch.Tensor:
        form = self.format
        if form.dtype == "uint8":
            return images
        factors = torch.tensor([form.scale, form.bias], dtype=torch.float32)[:, : form.channels]
        scale, bias = factors.view(2, -1, *[] if form.channels_last else [1, 1]).to(self._device)
        dtype: torch.dtype = getattr(torch, form.dtype)
        return images.mul(scale).add_(bias).to(dtype)
