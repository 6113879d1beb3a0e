"""Lets decoding overlap the training step where another loader asks for our batches one by one.

Accelerate deals the batch sampler's batches out to the ranks, and may skip or halve them. The
sampler tells what is coming, and the requests so far tell which of that this rank will want.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from ofpipe._augment.schedule import Course
from ofpipe._data_loader.batches import EVERY_POSITION, Made, Request
from ofpipe._data_loader.threads import Jobs


class _Share(NamedTuple):
    """Some neighbouring samples of a batch."""

    batch: int
    start: int
    length: int


class Lookahead:
    """One epoch's. It is used by one thread.

    Args:
        start_for: From the first batch, and whether batches were skipped, to the first position.
    """

    def __init__(
        self,
        batches: Iterator[list[Any]],
        batch_size: int,
        world_size: int,
        new_jobs: Callable[[], Jobs],
        start_for: Callable[[Sequence[Any], bool], int],
    ) -> None:
        self._batches, self._batch_size, self._world_size = batches, batch_size, world_size
        self._new_jobs, self._start_for = new_jobs, start_for
        self._first: Sequence[Any] = ()
        self._given = 0  # how many batches the other loader has had
        self._recent: deque[list[Any]] = deque(maxlen=world_size)
        self._coming: deque[list[Any]] = deque()
        self._begun: tuple[Jobs, int] | None = None
        self._started: dict[_Share, tuple[Request, Future[Made]]] = {}
        self._last: int | None = None

    def __iter__(self) -> Iterator[list[Any]]:
        while batch := self._ahead(1):
            self._first = self._first or tuple(batch)
            self._recent.append(self._coming.popleft())
            self._given += 1
            yield batch

    def _ahead(self, steps: int) -> list[Any] | None:
        while len(self._coming) < steps:
            if (batch := next(self._batches, None)) is None:
                return None
            self._coming.append(batch)
        return self._coming[steps - 1]

    def take(self, indices: Sequence[Any]) -> Made | None:
        """None for indices that the sampler has not just given."""
        if (share := self._share_of(list(indices))) is None:
            return None
        if self._begun is None:
            start = self._start_for(self._first, share.batch >= self._world_size)
            self._begun = self._new_jobs(), start
        is_alone = self._world_size == 1 or share.length < self._batch_size
        stride = 1 if is_alone else None if self._last is None else share.batch - self._last
        self._last = share.batch
        request, job = self._started.pop(share, (None, None))
        if request is None or job is None or request.indices != list(indices):
            request, job = self._start(share, indices, stride)
        self._start_ahead(share, stride)
        self._begun[0].wait(job)
        return job.result()

    def _share_of(self, indices: list[Any]) -> _Share | None:
        count, first = len(indices), self._given - len(self._recent)
        for number, batch in enumerate(self._recent if count else (), first):
            for start in range(0, len(batch), count):
                is_new = self._last is None or number > self._last
                if is_new and batch[start : start + count] == indices:
                    return _Share(number, start, count)
        return None

    def _start_ahead(self, share: _Share, stride: int | None) -> None:
        assert self._begun
        started, self._started = self._started, {}
        for step in range(1, self._begun[0].depth + 1) if stride else ():
            number = share.batch + step * (stride or 0)
            batch = self._ahead(number - self._given + 1) if number >= self._given else None
            if indices := (batch or [])[share.start : share.start + share.length]:
                key = _Share(number, share.start, len(indices))
                is_started = key in started
                self._started[key] = (
                    started.pop(key) if is_started else self._start(key, indices, stride)
                )
        for _, job in started.values():
            job.cancel()

    def _start(
        self, share: _Share, indices: Sequence[Any], stride: int | None
    ) -> tuple[Request, Future[Made]]:
        assert self._begun
        jobs, start = self._begun
        course = Course((stride or 1) * self._batch_size, EVERY_POSITION.end, share.length)
        request = Request(
            list(indices), start + share.batch * self._batch_size + share.start, course
        )
        return request, jobs.start(request)
