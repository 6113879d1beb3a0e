"""The iterators of a DataLoader: over our own batches, and over those of torch's loader."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from ofpipe._base.errors import MachineError
from ofpipe._data_loader.batches import Made, Request
from ofpipe._data_loader.order import Order, State
from ofpipe._data_loader.threads import Jobs


class Progress:
    """What `state_dict` tells: a state that was loaded, until an epoch has gone past it."""

    def __init__(self) -> None:
        self.loaded: State | None = None
        self.order: Order | None = None  # None between epochs

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), {"loaded": self.loaded}

    def note(self, order: Order, is_over: bool = False) -> None:
        if order is self.order:
            self.loaded, self.order = None, None if is_over else order


class Iteration:
    """One epoch. After an error of a batch's own, the next call goes on with the next batch.

    Args:
        begin: Called at once, as torch draws its seeds, or `is_lazy` at the first `next`.
    """

    def __init__(self, begin: Callable[[], Iterator[Any]], sized: Any, is_lazy: bool) -> None:
        self._begin, self._sized, self._lock = begin, sized, threading.Lock()
        self._batches = None if is_lazy else begin()

    def __iter__(self) -> "Iteration":
        return self

    def __len__(self) -> int:
        return len(self._sized)

    def __next__(self) -> Any:
        with self._lock:
            if self._batches is None:
                self._batches = self._begin()
            return next(self._batches)


class OwnBatches(Iterator[Any]):
    """After a fault of the machine or an interrupt, it gives the same batch at the next call."""

    def __init__(self, order: Order, progress: Progress, jobs: Jobs, start: int) -> None:
        self._order, self._progress, self._jobs, self._start = order, progress, jobs, start
        self._indices, self._count = iter(order), 0
        self._pending: deque[tuple[Request, Future[Made] | None]] = deque()
        self._top_up(jobs.depth)

    def _top_up(self, depth: int) -> None:
        while len(self._pending) < depth and (indices := next(self._indices, None)) is not None:
            request = Request(indices, self._start + self._order.skipped_samples + self._count)
            self._count += len(indices)
            self._pending.append((request, self._jobs.start(request) if self._jobs.depth else None))

    def __next__(self) -> Any:
        self._top_up(1)
        if not self._pending:
            self._progress.note(self._order, is_over=True)
            raise StopIteration
        request, job = self._pending[0]
        self._jobs.wait(job := job or self._jobs.start(request))
        error = job.exception()
        if isinstance(error, MachineError | MemoryError | KeyboardInterrupt):
            self._pending[0] = request, None
        else:
            self._pending.popleft()
            self._order.hand_over()
            self._progress.note(self._order)
            self._top_up(self._jobs.depth)
        try:
            collated = job.result().collated
        finally:
            del job, error  # the error's traceback holds this frame
        assert collated
        return collated[1]


class TorchBatches(Iterator[Any]):
    """`batches` takes its indices from `order`, or is that."""

    def __init__(self, order: Order, progress: Progress, batches: Iterator[Any]) -> None:
        self._order, self._progress, self._batches = order, progress, batches

    def __next__(self) -> Any:
        try:
            batch = next(self._batches)
        except StopIteration:
            self._progress.note(self._order, is_over=True)
            raise
        except Exception:
            self._order.hand_over()
            raise
        self._order.hand_over()
        self._progress.note(self._order)
        return batch
