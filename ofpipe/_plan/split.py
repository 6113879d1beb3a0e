"""One rank's batches out of the positions of an epoch.

Rank r takes the positions that leave r when divided by the number of ranks. So after any step the
ranks together have used up a prefix, and one integer resumes them, however many they are then.
An order that comes in whole batches is dealt in the same way, a batch at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ofpipe._plan.order import Batches, Integers, Order

_PLANNED_AT_ONCE = 8192


class Step(NamedTuple):
    positions: Integers
    records: Integers
    end: int  # the positions before it are used up once every rank has taken this step
    bucket: int | None = None


@dataclass(frozen=True)
class Split:
    batch_size: int
    rank: int
    world_size: int
    even: bool  # all ranks get equally many samples; the rest is left out
    drop_last: bool

    def sample_count(self, length: int, start: int = 0) -> int:
        if self.even or self.drop_last:
            count = (length - start) // self.world_size
            return count - count % self.batch_size if self.drop_last else count
        return len(range(self._first(start), length, self.world_size))

    def step_count(self, length: int) -> int:
        return -(-self.sample_count(length) // self.batch_size)

    def own_batches(self, batches: Batches, start: int = 0) -> range:
        first, end = int(batches.bounds.searchsorted(start)), len(batches.buckets)
        if self.even:
            end -= (end - first) % self.world_size
        return range(first + self.rank, end, self.world_size)

    def steps(self, order: Order, start: int) -> Iterator[Step]:
        if order.batches is None:
            return self._dealt_samples(order, start)
        return self._dealt_batches(order, order.batches, start)

    def _dealt_batches(self, order: Order, batches: Batches, start: int) -> Iterator[Step]:
        bounds, buckets = batches
        for batch in self.own_batches(batches, start):
            positions = np.arange(bounds[batch], bounds[batch + 1])
            end = bounds[min(batch - self.rank + self.world_size, len(buckets))]
            yield Step(positions, order.records_at(positions), int(end), int(buckets[batch]))

    def _dealt_samples(self, order: Order, start: int) -> Iterator[Step]:
        count = self.sample_count(order.length, start)
        stretch = self.batch_size * max(1, _PLANNED_AT_ONCE // self.batch_size)
        for done in range(0, count, stretch):
            samples = np.arange(done, min(done + stretch, count), dtype=np.int64)
            positions = self._first(start) + samples * self.world_size
            records = order.records_at(positions)
            for low in range(0, len(samples), self.batch_size):
                high = low + self.batch_size
                end = min(start + (done + high) * self.world_size, order.length)
                yield Step(positions[low:high], records[low:high], end)

    def _first(self, start: int) -> int:
        return start + (self.rank - start) % self.world_size
