"""Keeps a few groups in the making, and hands their batches over in order."""

import os
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from ofpipe._base.threads import Workers
from ofpipe._loader.groups import Delivery, GroupMaker
from ofpipe._loader.read_ahead import Group, ReadAhead
from ofpipe._plan.split import Step

Outcome = Delivery | BaseException


class _Job:
    """One group in the making. A Future would do, but costs a tenth of the loader's Python time."""

    def __init__(self, group: Group) -> None:
        self.group, self.steps = group, group.steps
        self.outcomes: Sequence[Outcome] = []
        self.finished_at = float("inf")
        self.done: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run(self, maker: GroupMaker, ahead: ReadAhead, cancelled: threading.Event) -> None:
        try:
            if not cancelled.is_set():
                self.outcomes = maker.make(self.group, ahead, cancelled)
        except BaseException as error:
            self.outcomes = [error] * len(self.steps)
        self.finished_at = time.perf_counter()
        self.done.put(None)
        del self  # an error's traceback holds this frame


class Prefetcher:
    """Each worker sees one group through at a time. Work stops when this is dropped."""

    def __init__(self, maker: GroupMaker, steps: Iterator[Step], workers: Workers) -> None:
        self._maker, self._ahead, self._workers = maker, maker.read_ahead(steps), workers
        self._pending: deque[_Job] = deque()
        self._ready: deque[tuple[Step, Outcome]] = deque()
        self._last_taken = 0.0
        self._cancelled = threading.Event()
        weakref.finalize(self, _cancel, os.getpid(), self._cancelled)

    def next(self) -> tuple[Step, Outcome, float] | None:
        """None after the last. The number is how long the workers have just had nothing to do."""
        idle = 0.0
        if not self._ready:
            self._top_up()
            if not self._pending:
                return None
            busy_until = max(self._last_taken, *(job.finished_at for job in self._pending))
            idle = max(time.perf_counter() - busy_until, 0)
            job = self._pending.popleft()
            job.done.get()
            self._last_taken = time.perf_counter()
            self._ready.extend(zip(job.steps, job.outcomes, strict=True))
            self._top_up()
        return *self._ready.popleft(), idle

    def _top_up(self) -> None:
        while len(self._pending) < self._workers.count and (group := self._ahead.next_group()):
            self._pending.append(job := _Job(group))
            self._workers.post(partial(job.run, self._maker, self._ahead, self._cancelled))


def _cancel(process: int, cancelled: threading.Event) -> None:
    if os.getpid() == process:  # in a forked child its lock may be held for good
        cancelled.set()
