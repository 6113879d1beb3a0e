"""Lets a busy worker reuse the memory that it frees, which glibc would give back at once.

A `collate_fn` that pads or mixes a batch spends most of its time on the faults of fresh pages.
"""

import ctypes
import os
import threading
import time
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # as in malloc.h
_USUAL_MMAP_MAX = 65536
_MOST_GROWTH = 256 << 20  # of the free memory, from what the first batch has left
_TICK_SECONDS = 0.2
_MOST_TICKS = 25  # so that a worker that never rests gives pages back too
_STATM = Path("/proc/self/statm")


class _Mallinfo(ctypes.Structure):
    _fields_ = (("_", ctypes.c_uint * 8), ("fordblks", ctypes.c_uint), ("keepcost", ctypes.c_uint))


class WorkerHeap:
    """Keeps freed memory while a worker is busy, which enters this for each batch."""

    def __init__(self) -> None:
        self._turns = 0  # counts entries and exits, and so is odd within a batch
        self._pages = b""  # the size of the process after the last batch
        self._most_free = 0
        self._libc = libc = ctypes.CDLL(None)
        is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
        self._is_on = hasattr(libc, "malloc_trim") and _STATM.exists() and not is_tuned
        if self._is_on:
            libc.mallinfo.restype = _Mallinfo
            libc.mallopt(_MMAP_MAX, 0)
            libc.mallopt(_MMAP_THRESHOLD, 1 << 20)  # the parent's may have risen to 32 MB
            libc.mallopt(_TRIM_THRESHOLD, -1)
            threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> None:
        self._turns += 1

    def __exit__(self, *error: object) -> None:
        self._turns += 1
        if self._is_on:
            self._limit_growth()

    def _limit_growth(self) -> None:
        """Stops large requests from growing the heap while too much of it is free.

        An aligned request does not fit the gap that one of its own size has left, so a small object
        that stays beside each gap would make the heap grow by every tensor.
        """
        pages = _STATM.read_bytes().split()[0]
        if pages != self._pages:  # `mallinfo` visits every free chunk
            self._pages = pages
            free = self._libc.mallinfo().fordblks
            self._most_free = self._most_free or free + _MOST_GROWTH
            self._libc.mallopt(_MMAP_MAX, _USUAL_MMAP_MAX if free > self._most_free else 0)

    def _watch(self) -> None:
        """Gives the free pages back whenever the worker has rested for a tick."""
        trimmed = 0
        while True:
            for _ in range(_MOST_TICKS):
                before = self._turns
                time.sleep(_TICK_SECONDS)
                if self._turns == before != trimmed and before % 2 == 0:
                    break
            if self._turns != trimmed:
                trimmed = self._turns
                self._libc.malloc_trim(ctypes.c_size_t(0))
