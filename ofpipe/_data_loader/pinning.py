"""Pinned memory that a batch is decoded into, so that `pin_memory=True` need not copy it."""

import weakref

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._base.memory import BufferPool


class PinnedPool(BufferPool):
    """It leaves reuse to torch, which waits for the copies that still read a dropped batch."""

    def __init__(self) -> None:
        super().__init__(kept=0)
        self._taken = weakref.WeakValueDictionary[int, NDArray[np.uint8]]()  # by address

    def take(self, size: int) -> NDArray[np.uint8]:
        memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        self._taken[memory.data_ptr()] = array = memory.numpy()
        return array

    def adopted(self, images: torch.Tensor) -> torch.Tensor:
        """Gives the same values on torch's own storage, since only there it tracks the copies."""
        memory = self._taken[images.data_ptr()].base
        assert isinstance(memory, torch.Tensor)
        return memory.view(images.dtype).as_strided(images.shape, images.stride())
