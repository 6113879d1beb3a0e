"""Works ahead in other threads, and keeps the order of the results."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

from ofpipe._base.threads import Task, Workers

T = TypeVar("T")
R = TypeVar("R")


class OrderedMap(Generic[T, R]):
    """Maps `function` over the items in order, and keeps one call under way for each worker.

    It is no generator, since a Ctrl-C that landed in one would end it for good.
    """

    def __init__(self, function: Callable[[T], R], items: Iterable[T], workers: Workers) -> None:
        self._function, self._items, self._workers = function, iter(items), workers
        self.pending: deque[tuple[T, Task[R]]] = deque()
        self.idle_seconds = 0.0  # how long all workers had been done when `take` was last called
        self._last_taken = 0.0

    def take(self) -> tuple[T, Task[R]] | None:
        """Waits for the next item, and returns it with its finished task, or None at the end."""
        if self.pending:
            busy_until = max(self._last_taken, *(task.done_at for _, task in self.pending))
            self.idle_seconds = max(time.perf_counter() - busy_until, 0)
        self._top_up(max(self._workers.count, 1))
        if not self.pending:
            return None
        self.pending[0][1].wait()
        taken, self._last_taken = self.pending.popleft(), time.perf_counter()
        self._top_up(self._workers.count)
        return taken

    def results(self) -> Generator[R, None, None]:
        """Yields the results. No call is under way once the generator has ended or is closed."""
        try:
            while taken := self.take():
                yield taken[1].result()
        finally:
            for task in [task for _, task in self.pending if not task.cancel()]:
                task.wait()

    def _top_up(self, count: int) -> None:
        for item in islice(self._items, count - len(self.pending)):
            self.pending.append((item, self._workers.start(partial(self._function, item))))
