"""PinnedBuffer: one thread's pinned memory, from which its batches are copied to a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray

_ALIGNMENT = 256


class PinnedBuffer:
    """Pinning is slow and stalls the device, so one block is taken ahead and serves each batch."""

    def __init__(self, pinned: bool) -> None:
        self._pinned, self._last, self._used = pinned, 0, 0
        self._blocks: list[NDArray[np.uint8]] = [np.empty(0, np.uint8)]

    def take(self, size: int) -> NDArray[np.uint8]:
        """`size` bytes of any content, until `reuse`."""
        self._last = -(-self._used // _ALIGNMENT) * _ALIGNMENT
        self._used = self._last + size
        if self._used > len(self._blocks[-1]):
            # Room for all of a batch like this one, and then some. torch pins powers of two.
            roomy = 1 << (self._used + self._used // 4).bit_length()
            block = torch.empty(roomy, dtype=torch.uint8, device="cpu", pin_memory=self._pinned)
            self._blocks.append(block.numpy())
        return self._blocks[-1][self._last : self._used]

    def shorten_last(self, size: int) -> NDArray[np.uint8]:
        """Gives the first `size` bytes of the last `take`, and frees the rest for the next."""
        self._used = self._last + size
        return self._blocks[-1][self._last : self._used]

    def reuse(self) -> None:
        """Once every copy from what was taken has ended."""
        self._used = 0
        del self._blocks[:-1]
