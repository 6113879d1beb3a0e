"""Large buffers, reused once nobody can see them any more."""

import contextlib
import mmap
import weakref
from collections import deque
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HUGE_PAGE = 2 << 20


class _Block(mmap.mmap):
    watch: object  # a weak reference calls back only while it lives itself


class BufferPool:
    """Writing a batch to fresh memory costs as much in page faults as decoding it."""

    def __init__(self, kept: int, smallest: int = 1 << 20) -> None:
        self._free: deque[_Block] = deque(maxlen=kept)
        self._extra = weakref.ref(deque[_Block]())
        self._smallest = smallest

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._free.maxlen, self._smallest)

    def keep(self, count: int) -> None:
        """Sets how many free buffers wait for their next use."""
        if count != self._free.maxlen:
            self._free = deque(maxlen=count)

    def enlarge(self, count: int) -> object:
        """Lets `count` more buffers wait, for as long as the caller holds the result."""
        if (extra := self._extra()) is None or extra.maxlen != count:
            self._extra = weakref.ref(extra := deque[_Block](maxlen=count))
        return extra

    def shrink(self) -> None:
        """Keeps the usual number of the buffers that wait now, and frees the others."""
        extra = self._extra()
        with contextlib.suppress(IndexError):  # another thread was quicker
            while extra:
                self._free.append(extra.popleft())

    def take(self, size: int) -> NDArray[np.uint8]:
        """`size` bytes of any content. They return to the pool with their last view or tensor."""
        if size < self._smallest:
            return np.empty(size, np.uint8)
        block = _reuse(self._extra(), size) or _reuse(self._free, size) or _new_block(size)
        # Its base is no array, so NumPy makes `lease` itself the base of every view.
        lease = np.frombuffer(block, np.uint8, size)
        # The callback runs no Python code: a Ctrl-C that landed in it would be swallowed.
        # It holds the free blocks weakly, or one batch would keep them all after the pool has gone.
        homes = chain(iter(self._extra, None), iter(weakref.ref(self._free), None))
        block.watch = weakref.ref(lease, partial(next, map(deque.append, homes, [block])))
        return lease


def _reuse(free: deque[_Block] | None, size: int) -> _Block | None:
    if not free:
        return None
    with contextlib.suppress(IndexError):  # another thread was quicker
        for _ in range(len(free)):
            block = free.pop()
            if size <= len(block) <= 3 * size:
                return block
            free.appendleft(block)
    return None


def _new_block(size: int) -> _Block:
    roomy = size + size // 4  # pages cost nothing until they are touched
    unit = _HUGE_PAGE if size >= _HUGE_PAGE else mmap.PAGESIZE
    try:
        block = _Block(-1, -(-roomy // unit) * unit, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    if unit == _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    return block
