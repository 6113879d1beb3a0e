"""Deals the positions of an epoch to the ranks, in batches.

Rank r takes the positions that leave r when divided by the number of ranks. So after any step the
ranks together have used up a prefix, and one integer resumes them, however many they are then.
An order that comes in whole batches is dealt in the same way, a batch at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ofpipe._plan.order import Batches, Integers, Order

_PLANNED_AT_ONCE = 8192


class BatchPlan(NamedTuple):
    """Names the samples of one batch."""

    positions: Integers
    records: Integers
    end: int  # the positions before it are used up once every rank has taken this step
    bucket: int = 0


@dataclass(frozen=True)
class Split:
    """Plans the batches of one rank."""

    batch_size: int
    rank: int
    world_size: int
    even: bool  # all ranks get equally many samples; the rest is left out
    drop_last: bool

    def _sample_count(self, length: int, start: int = 0) -> int:
        if self.even or self.drop_last:
            count = (length - start) // self.world_size
            return count - count % self.batch_size if self.drop_last else count
        return len(range(self._first(start), length, self.world_size))

    def step_count(self, length: int, start: int = 0) -> int:
        if (shortened := self._shortened_step(length, start)) is not None:
            return shortened + 2
        return -(-self._sample_count(length, start) // self.batch_size)

    def _shortened_step(self, length: int, start: int) -> int | None:
        """Finds the step after which only some ranks would go on, if it has a sample to spare.

        All ranks then keep one sample back from it, so that each takes part in the step after.
        """
        steps, rest = divmod(length - start, self.batch_size * self.world_size)
        is_uneven = 0 < rest < self.world_size and not (self.even or self.drop_last)
        return steps - 1 if is_uneven and steps and self.batch_size > 1 else None

    def own_batches(self, batches: Batches, start: int = 0) -> tuple[Integers, range]:
        """Returns the bounds of all ranks' batches from `start` on, and which are this rank's."""
        bounds = np.concatenate([[start], batches.bounds[batches.bounds > start]])
        count = len(bounds) - 1
        if self.even or self.drop_last:
            count -= count % self.world_size
        elif missing := -count % self.world_size:  # the last batches give up a sample each
            cuts = np.setdiff1d(np.arange(start, bounds[-1]), bounds)[-missing:]
            if len(cuts) == missing:
                bounds, count = np.union1d(bounds, cuts), count + missing
        return bounds, range(self.rank, count, self.world_size)

    def plans(self, order: Order, start: int) -> Iterator[BatchPlan]:
        if order.batches is None:
            return self._dealt_samples(order, start)
        return self._dealt_batches(order, order.batches, start)

    def _dealt_batches(self, order: Order, batches: Batches, start: int) -> Iterator[BatchPlan]:
        bounds, own = self.own_batches(batches, start)
        for batch in own:
            positions = np.arange(bounds[batch], bounds[batch + 1])
            end = bounds[min(batch - self.rank + self.world_size, len(bounds) - 1)]
            bucket = batches.buckets[batches.bounds.searchsorted(bounds[batch], "right") - 1]
            yield BatchPlan(positions, order.records_at(positions), int(end), int(bucket))

    def _dealt_samples(self, order: Order, start: int) -> Iterator[BatchPlan]:
        count, size = self._sample_count(order.length, start), self.batch_size
        steps, at_once = self.step_count(order.length, start), max(1, _PLANNED_AT_ONCE // size)
        shortened = self._shortened_step(order.length, start)
        for first in range(0, steps, at_once):
            some = range(first - 1, min(first + at_once, steps))
            done, *ends = ((step + 1) * size - (step == shortened) for step in some)
            samples = np.arange(done, min(ends[-1], count), dtype=np.int64)
            positions = self._first(start) + samples * self.world_size
            records = order.records_at(positions)
            for low, high in pairwise([done, *ends]):
                rows = slice(low - done, high - done)
                end = min(start + high * self.world_size, order.length)
                yield BatchPlan(positions[rows], records[rows], end)

    def _first(self, start: int) -> int:
        return start + (self.rank - start) % self.world_size
