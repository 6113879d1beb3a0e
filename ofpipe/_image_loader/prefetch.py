"""Keeps a few groups in the making, and hands their batches over in order."""

import time
import weakref
from collections import deque
from collections.abc import Iterator
from functools import partial

from ofpipe._base.threads import Task, Workers
from ofpipe._image_loader.groups import GroupMaker, ReadyBatch
from ofpipe._plan.split import BatchPlan

Outcome = ReadyBatch | BaseException


class Prefetcher:
    """Each worker sees one group through at a time. Work stops when this is dropped."""

    def __init__(self, maker: GroupMaker, steps: Iterator[BatchPlan], workers: Workers) -> None:
        self._maker, self._ahead, self._workers = maker, maker.read_ahead(steps), workers
        self._buffers = maker.enlarge_pool()  # only held, so that they go with this
        self._pending: deque[tuple[list[BatchPlan], Task[list[ReadyBatch | Exception]]]] = deque()
        self._ready: deque[tuple[BatchPlan, Outcome]] = deque()
        self._last_taken = 0.0
        # A finalizer would swallow a Ctrl-C that landed in it.
        alive = weakref.ref(self)
        self._is_cancelled = lambda: alive() is None

    def next(self) -> tuple[BatchPlan, Outcome, float] | None:
        """None after the last. The number is how long the workers have just had nothing to do."""
        idle = 0.0
        if not self._ready:
            self._top_up()
            if not self._pending:
                return None
            busy_until = max(self._last_taken, *(task.done_at for _, task in self._pending))
            idle = max(time.perf_counter() - busy_until, 0)
            steps, task = self._pending.popleft()
            task.wait()
            self._last_taken = time.perf_counter()
            outcomes = [task.error] * len(steps) if task.error else task.result()
            self._ready.extend(zip(steps, outcomes, strict=True))
            self._top_up()
        return *self._ready.popleft(), idle

    def _top_up(self) -> None:
        while len(self._pending) < self._workers.count and (group := self._ahead.next_group()):
            work = partial(self._maker.make, group, self._ahead, self._is_cancelled)
            self._pending.append((group.steps, self._workers.start(work)))
