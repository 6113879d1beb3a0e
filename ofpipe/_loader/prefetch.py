"""Keeps a few batches in the making, and hands them over in order."""

import copy
import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from ofpipe._base.errors import DataError
from ofpipe._base.threads import Workers
from ofpipe._loader.batches import Batch
from ofpipe._loader.passes import Pass
from ofpipe._plan.split import Step

_Results = list[Batch | DataError]
_Make = Callable[[Pass, threading.Event], _Results]


class _Job:
    """One pass in the making. A Future would do, but costs a tenth of the loader's Python time."""

    def __init__(self, work: Pass) -> None:
        self.work = work
        self.outcome: _Results | BaseException | None = None
        self.done: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run(self, make: _Make, cancelled: threading.Event) -> None:
        try:
            self.outcome = [] if cancelled.is_set() else make(self.work, cancelled)
        except BaseException as error:
            self.outcome = error
        self.done.put(None)
        del self  # an error's traceback holds this frame


class Prefetcher:
    """Each worker sees one pass through at a time. Work stops when this is dropped."""

    def __init__(self, passes: Iterator[Pass], make: _Make, workers: Workers) -> None:
        self._passes, self._make, self._workers = passes, make, workers
        self._pending: deque[_Job] = deque()
        self._ready: deque[tuple[Step, Batch | DataError]] = deque()
        self.is_intact = True  # else an interrupt came at a moment that may have lost passes
        self._process = os.getpid()
        self._cancelled = threading.Event()
        weakref.finalize(self, _cancel, self._process, self._cancelled)

    def next(self) -> tuple[Step, Batch] | None:
        """None after the last. A batch that fails raises, and the next call goes on after it."""
        if os.getpid() != self._process:
            raise RuntimeError("this iteration began before a fork; start a new one in the child")
        if not self._ready:
            self._top_up()
            if not self._pending:
                return None
            if self._pending[0].outcome is None:
                self._pending[0].done.get()  # after Ctrl-C here the pass is still in line
            self._take_first()
            self._top_up()
        step, batch = self._ready.popleft()
        if isinstance(batch, DataError):
            raise copy.copy(batch)  # the original and this frame would keep each other alive
        return step, batch

    def _take_first(self) -> None:
        self.is_intact = False
        job = self._pending.popleft()
        if isinstance(job.outcome, list):
            self._ready.extend(zip(job.work.steps, job.outcome, strict=True))
        self.is_intact = True
        try:
            if isinstance(job.outcome, BaseException):
                raise job.outcome
        finally:
            del job  # the error's traceback holds this frame

    def _top_up(self) -> None:
        self.is_intact = False
        while len(self._pending) < self._workers.count and (work := next(self._passes, None)):
            job = _Job(work)
            self._workers.post(partial(job.run, self._make, self._cancelled))
            self._pending.append(job)
        self.is_intact = True


def _cancel(process: int, cancelled: threading.Event) -> None:
    if os.getpid() == process:  # in a forked child its lock may be held for good
        cancelled.set()
