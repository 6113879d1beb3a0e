"""Large buffers, reused once nobody can see them any more."""

import contextlib
import mmap
import weakref
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SMALLEST_POOLED = 1 << 20
_HUGE_PAGE = 2 << 20


class _Block(mmap.mmap):
    watch: object  # a weak reference calls back only while it lives itself


class BufferPool:
    """Writing a batch to fresh memory costs as much in page faults as decoding it."""

    def __init__(self, kept: int) -> None:
        self._free: deque[_Block] = deque(maxlen=kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._free.maxlen,)

    def take(self, size: int) -> NDArray[np.uint8]:
        """`size` bytes of any content. They return to the pool with their last view or tensor."""
        if size < _SMALLEST_POOLED:
            return np.empty(size, np.uint8)
        block = self._reuse(size) or _new_block(size)
        # Its base is no array, so NumPy makes `lease` itself the base of every view.
        lease = np.frombuffer(block, np.uint8, size)
        # The callback runs no Python code: a Ctrl-C that landed in it would be swallowed.
        block.watch = weakref.ref(lease, partial(next, map(self._free.append, [block])))
        return lease

    def _reuse(self, size: int) -> _Block | None:
        for block in reversed(self._free.copy()):
            if size <= len(block) <= 4 * size:
                with contextlib.suppress(ValueError, IndexError):  # another thread was quicker
                    self._free.remove(block)
                    return block
        return None


def _new_block(size: int) -> _Block:
    roomy = size + size // 4  # pages cost nothing until they are touched
    try:
        block = _Block(-1, -(-roomy // _HUGE_PAGE) * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    with contextlib.suppress(AttributeError, OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    return block
