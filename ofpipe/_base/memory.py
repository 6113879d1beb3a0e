"""Reuses large buffers once nothing refers to them."""

import contextlib
import math
import mmap
import os
import time
import weakref
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.threads import Task, Workers

_HUGE_PAGE = 2 << 20
GRACE_SECONDS = 1.0  # a shorter pause between epochs frees no memory


def when_dropped(array: NDArray[Any], action: Iterator[Any]) -> weakref.ref[NDArray[Any]]:
    """Advances `action` once when the array has gone, provided that the result is still held.

    The action is a lazy `map` of a built-in, since Python code there would swallow a Ctrl-C.
    """
    return weakref.ref(array, partial(next, action))


class _Block(mmap.mmap):
    watch: object  # the result of `when_dropped`


class BufferPool:
    """Keeps `kept` free buffers, since a batch's page faults cost as much as its decoding."""

    def __init__(self, kept: int, smallest: int = 1 << 20) -> None:
        self._free: deque[_Block] = deque(maxlen=kept)
        self._extra = weakref.ref(deque[_Block]())
        self._smallest, self._last_taken = smallest, -math.inf
        # A background task holds the extra buffers until the pool has been idle for a while.
        self._holder = Workers(1, awaited_at_exit=False)
        self._holding: tuple[int, Task[None]] | None = None  # with its process

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._free.maxlen, self._smallest)

    def keep(self, count: int) -> None:
        """Sets how many free buffers wait for their next use."""
        if count != self._free.maxlen:
            self._free = deque(maxlen=count)

    def enlarge(self, count: int) -> object:
        """Lets `count` more buffers wait, for as long as the caller holds the result.

        If the pool was in use just before, they also outlast a short pause after that.
        """
        if (extra := self._extra()) is None or extra.maxlen != count:
            self._extra = weakref.ref(extra := deque[_Block](maxlen=count))
        if self._is_in_use() and not self._is_held():
            self._holding = os.getpid(), self._holder.start(partial(self._hold, extra))
        return extra

    def _is_in_use(self) -> bool:
        return time.monotonic() < self._last_taken + GRACE_SECONDS

    def _is_held(self) -> bool:
        process, task = self._holding or (None, None)
        return task is not None and process == os.getpid() and not task.is_done

    def _hold(self, extra: object) -> None:
        while self._is_in_use():
            time.sleep(GRACE_SECONDS / 4)

    def shrink(self) -> None:
        """Keeps the usual number of the buffers that wait now, and frees the others."""
        extra = None if self._is_held() else self._extra()
        with contextlib.suppress(IndexError):  # another thread was quicker
            while extra:
                self._free.append(extra.popleft())

    def take(self, size: int) -> NDArray[np.uint8]:
        """Returns `size` uninitialized bytes, which come back with their last view or tensor."""
        if size < self._smallest:
            return np.empty(size, np.uint8)
        self._last_taken = time.monotonic()
        block = _reuse(self._extra(), size) or _reuse(self._free, size) or _new_block(size)
        # Its base is no array, so NumPy makes `lease` itself the base of every view.
        lease = np.frombuffer(block, np.uint8, size)
        # The block returns to the first of these queues that is still alive. They are held weakly,
        # or one batch would keep all free blocks after the pool has gone.
        queues = chain(iter(self._extra, None), iter(weakref.ref(self._free), None))
        block.watch = when_dropped(lease, map(deque.append, queues, [block]))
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
