"""Holds the pinned memory from which a thread copies its batches to a GPU."""

import threading

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 256


class PinnedBuffer(threading.local):
    """Keeps one block for each thread and all its batches, since pinning stalls the device."""

    def __init__(self, pinned: bool) -> None:
        self._pinned, self._last, self._used = pinned, 0, 0
        self._blocks: list[NDArray[np.uint8]] = [np.empty(0, np.uint8)]

    def take(self, size: int) -> NDArray[np.uint8]:
        """Returns `size` bytes of any content, which are the caller's until `reuse`."""
        self._last = -(-self._used // _ALIGNMENT) * _ALIGNMENT
        self._used = self._last + size
        if self._used > len(self._blocks[-1]):
            import torch  # not above: conversion uses the pipeline, and runs without it

            # The new block has room for all of a batch like this one. torch pins powers of two.
            roomy = 1 << (self._used + self._used // 4).bit_length()
            block = torch.empty(roomy, dtype=torch.uint8, device="cpu", pin_memory=self._pinned)
            self._blocks.append(block.numpy())
        return self._blocks[-1][self._last : self._used]

    def shorten_last(self, size: int) -> NDArray[np.uint8]:
        """Returns the first `size` bytes of the last `take`, and frees the rest for the next."""
        self._used = self._last + size
        return self._blocks[-1][self._last : self._used]

    def reuse(self) -> None:
        """Takes all memory back. Every copy from it must have ended."""
        self._used = 0
        del self._blocks[:-1]
