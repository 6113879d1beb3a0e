"""Lets a busy worker reuse the memory that it frees, which glibc would give back at once.

A `collate_fn` that pads or mixes a batch spends most of its time on the faults of fresh pages.
"""

import ctypes
import os
import threading
import time

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # as in malloc.h
_TICK_SECONDS = 0.2
_MOST_TICKS = 25  # so that gaps in the heap cannot pile up in a worker that never rests


class Heap:
    """While it is entered, a worker makes a batch. Free pages go back soon after the last."""

    def __init__(self) -> None:
        self._turns = 0  # odd within a batch
        libc = ctypes.CDLL(None)
        is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
        if hasattr(libc, "malloc_trim") and not is_tuned:
            libc.mallopt(_MMAP_MAX, 0)
            libc.mallopt(_TRIM_THRESHOLD, -1)
            threading.Thread(target=self._watch, args=[libc], daemon=True).start()

    def __enter__(self) -> None:
        self._turns += 1

    def __exit__(self, *error: object) -> None:
        self._turns += 1

    def _watch(self, libc: ctypes.CDLL) -> None:
        trimmed = 0
        while True:
            for _ in range(_MOST_TICKS):
                before = self._turns
                time.sleep(_TICK_SECONDS)
                if self._turns == before != trimmed and before % 2 == 0:
                    break
            if self._turns != trimmed:
                trimmed = self._turns
                libc.malloc_trim(ctypes.c_size_t(0))
