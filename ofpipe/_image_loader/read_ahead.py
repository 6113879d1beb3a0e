"""Fetches the samples of the groups to come, for as long as their storage is slow."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ofpipe._base.threads import stop_if_exiting
from ofpipe._image_loader.read_policy import ReadPolicy
from ofpipe._plan.order import Integers
from ofpipe._plan.split import BatchPlan
from ofpipe._storage.interface import Hold, Storage

_FIRST_DEPTH = 32 << 20
# Without blocks, a unit is this many bytes of the order. Neighbours within a unit are joined.
_UNIT_BYTES = 8 << 20
_LEAST_BYTES = 4096  # that a sample counts for, which bounds their number too


@dataclass(eq=False)
class _HeldChunk:
    """Holds samples that are released together."""

    rows: slice  # in its group
    hold: Hold | None
    units: list[int]
    size: int  # in bytes


@dataclass(eq=False)
class BatchGroup:
    """Names the batches that go through the pipeline together."""

    plans: list[BatchPlan]
    numbers: Integers
    chunks: list[_HeldChunk]  # none if the storage was fast when it was planned
    waited: float = 0.0  # seconds, for storage


@dataclass
class _FetchUnit:
    """Lists samples that are fetched together."""

    complete_at: int  # once this many samples have been planned
    numbers: list[Integers]
    size: int = 0


class ReadAhead:
    """Fetches for one iteration. Dropping it frees all that it has, and calls off the rest."""

    def __init__(
        self,
        policy: ReadPolicy,
        groups: Iterator[list[BatchPlan]],
        chunks_of: Callable[[Integers], Iterable[slice]],
    ) -> None:
        self._policy, self._groups, self._chunks_of = policy, groups, chunks_of
        self._lock = threading.Lock()
        self._coming: deque[BatchGroup] = deque()
        self._units: dict[int, _FetchUnit] = {}  # not yet fetched, in the order of need
        self._planned = self._planned_bytes = self._fetched_bytes = 0
        self._depth = _FIRST_DEPTH if policy.bounds is None else policy.most_bytes

    def next_group(self) -> BatchGroup | None:
        with self._lock:
            return self._coming.popleft() if self._coming or self._plan_group() else None

    @contextmanager
    def chunks(
        self, group: BatchGroup, is_cancelled: Callable[[], bool]
    ) -> Iterator[Iterable[slice] | None]:
        """Gives runs of the group's rows, each once it has arrived. The last stays until the end.

        It gives None for a group that is not read ahead.
        """
        storage = self._policy.source.storage
        if storage is None or not group.chunks:
            yield None
            return
        try:
            yield self._arrivals(storage, group, is_cancelled)
        finally:
            with self._lock:
                for chunk in group.chunks:
                    self._release(chunk)
        with self._lock:
            self._top_up(storage)

    def _arrivals(
        self, storage: Storage, group: BatchGroup, is_cancelled: Callable[[], bool]
    ) -> Iterator[slice]:
        previous = None
        for chunk in group.chunks:
            with self._lock:
                self._release(previous)
                for unit in chunk.units:
                    self._complete(unit)
                    self._fetch(storage, unit)
                self._top_up(storage)
            # A request that failed long before its turn is made again.
            storage.fetch(self._policy.source.spans(group.numbers[chunk.rows]))
            group.waited += self._wait(chunk, is_cancelled)
            yield chunk.rows
            previous = chunk

    def _wait(self, chunk: _HeldChunk, is_cancelled: Callable[[], bool]) -> float:
        assert chunk.hold
        if chunk.hold.wait(0):
            return 0.0
        began, self._depth = perf_counter(), min(2 * self._depth, self._policy.most_bytes)
        while not chunk.hold.wait(0.1):
            stop_if_exiting()
            if is_cancelled():
                raise CancelledError
        return perf_counter() - began

    def _release(self, chunk: _HeldChunk | None) -> None:
        if chunk and chunk.hold:
            chunk.hold = None
            self._fetched_bytes -= chunk.size

    def _top_up(self, storage: Storage) -> None:
        while storage.is_slow and (self._units or self._plan_group()):
            if (first := next(iter(self._units), None)) is None:
                return
            self._complete(first)
            if self._fetched_bytes + self._units[first].size > self._depth:
                return
            self._fetch(storage, first)

    def _complete(self, key: int) -> None:
        while key in self._units and self._planned < self._units[key].complete_at:
            if not self._plan_group():
                return

    def _fetch(self, storage: Storage, key: int) -> None:
        if unit := self._units.pop(key, None):
            self._fetched_bytes += unit.size
            storage.fetch(self._policy.source.spans(np.concatenate(unit.numbers)))

    def _plan_group(self) -> bool:
        """Plans one more group, and tells whether the epoch still had one."""
        if (plans := next(self._groups, None)) is None:
            return False
        group = BatchGroup(plans, np.concatenate([plan.records for plan in plans]), [])
        storage = self._policy.source.storage
        self._planned += len(group.numbers)
        if storage is not None and storage.is_slow:
            runs = self._chunks_of(group.numbers)
            group.chunks = [self._plan_chunk(storage, group.numbers, rows) for rows in runs]
        self._coming.append(group)
        return True

    def _plan_chunk(self, storage: Storage, all_numbers: Integers, rows: slice) -> _HeldChunk:
        source, _, bounds, reach = self._policy
        numbers = all_numbers[rows]
        sizes = np.maximum(source.lengths(numbers), _LEAST_BYTES)
        if bounds is None:
            keys = (self._planned_bytes + sizes.cumsum()) // _UNIT_BYTES
            reach = _UNIT_BYTES // int(sizes.mean())
        else:
            keys = bounds.searchsorted(numbers, "right")
        self._planned_bytes += int(sizes.sum())
        members = defaultdict(list)
        for i, key in enumerate(keys.tolist()):
            members[key].append(i)
        for key, chosen in members.items():
            unit = self._units.setdefault(key, _FetchUnit(self._planned + reach, []))
            unit.numbers.append(numbers[chosen])
            unit.size += int(sizes[chosen].sum())
        return _HeldChunk(rows, storage.hold(source.spans(numbers)), [*members], int(sizes.sum()))
