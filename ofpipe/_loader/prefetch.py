"""Keeps a few batches in the making, and hands them over in order."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import islice

from ofpipe._loader.batches import Batch
from ofpipe._plan.split import Step
from ofpipe._threads import Workers


class Prefetcher:
    """Its work stops when it is dropped, as by a `break`."""

    def __init__(
        self,
        steps: Iterator[Step],
        make: Callable[[Step, threading.Event], Batch],
        workers: Workers,
    ) -> None:
        self._steps, self._make, self._workers = steps, make, workers
        self._pending: deque[tuple[Step, Future[Batch]]] = deque()
        self._process = os.getpid()
        self._cancelled = threading.Event()
        weakref.finalize(self, _cancel, self._process, self._cancelled, self._pending)

    def next(self) -> tuple[Step, Batch] | None:
        """None after the last. A batch that fails raises, and the next call goes on after it."""
        if os.getpid() != self._process:
            raise RuntimeError("this iteration began before a fork; start a new one in the child")
        self._top_up()
        if not self._pending:
            return None
        self._pending[0][1].exception()  # waits; after Ctrl-C here the batch is still in line
        step, future = self._pending.popleft()
        self._top_up()
        try:
            return step, future.result()
        finally:
            del future  # else its error's traceback and this frame would hold each other

    def _top_up(self) -> None:
        for step in islice(self._steps, self._workers.count - len(self._pending)):
            future = self._workers.submit(partial(self._make, step, self._cancelled))
            self._pending.append((step, future))


def _cancel(
    process: int, cancelled: threading.Event, pending: deque[tuple[Step, Future[Batch]]]
) -> None:
    if os.getpid() == process:  # in a forked child these locks may be held for good
        cancelled.set()
        for _, future in pending:
            future.cancel()
