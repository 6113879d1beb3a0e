"""Keeps a few batches in the making, and hands them over in order."""

import copy
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial

from ofpipe._errors import DataError
from ofpipe._loader.batches import Batch
from ofpipe._loader.passes import Pass
from ofpipe._plan.split import Step
from ofpipe._threads import Workers

_Results = list[Batch | DataError]
_Pending = deque[tuple[list[Step], Future[_Results]]]


class Prefetcher:
    """Each worker sees one pass through at a time. Work stops when this is dropped."""

    def __init__(
        self,
        passes: Iterator[Pass],
        make: Callable[[Pass, threading.Event], _Results],
        workers: Workers,
    ) -> None:
        self._passes, self._make, self._workers = passes, make, workers
        self._pending: _Pending = deque()
        self._ready: deque[tuple[Step, Batch | DataError]] = deque()
        self._process = os.getpid()
        self._cancelled = threading.Event()
        weakref.finalize(self, _cancel, self._process, self._cancelled, self._pending)

    def next(self) -> tuple[Step, Batch] | None:
        """None after the last. A batch that fails raises, and the next call goes on after it."""
        if os.getpid() != self._process:
            raise RuntimeError("this iteration began before a fork; start a new one in the child")
        if not self._ready:
            self._top_up()
            if not self._pending:
                return None
            self._pending[0][1].exception()  # waits; after Ctrl-C here the batch is still in line
            self._ready.extend(
                zip(self._pending[0][0], self._pending.popleft()[1].result(), strict=True)
            )
            self._top_up()
        step, batch = self._ready.popleft()
        if isinstance(batch, DataError):
            raise copy.copy(batch)  # the original and this frame would keep each other alive
        return step, batch

    def _top_up(self) -> None:
        while len(self._pending) < self._workers.count and (work := next(self._passes, None)):
            future = self._workers.submit(partial(self._make, work, self._cancelled))
            self._pending.append((work.steps, future))


def _cancel(process: int, cancelled: threading.Event, pending: _Pending) -> None:
    if os.getpid() == process:  # in a forked child these locks may be held for good
        cancelled.set()
        for _, future in pending:
            future.cancel()
