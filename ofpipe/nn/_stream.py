"""The endless order of OFRecordReader: a function of position, so one integer resumes it."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ofpipe._plan.draws import derive_key, words
from ofpipe._plan.order import Integers
from ofpipe._plan.permutation import permute

_NONE = np.empty(0, np.int64)
_BY_RANK, UNKNOWN = 1, 2
_LONGEST_STAY = 20  # in buffer sizes: two records in a billion stay longer


class Run(NamedTuple):
    """How far the readers had come when their number changed."""

    readers: int
    position: int
    key: int
    keys: int  # 0 if all had that key, else _BY_RANK or UNKNOWN


def share(total: int, rank: int, world_size: int) -> slice:
    """One contiguous run per rank; the first ones are longer where they cannot all be equal."""
    least, longer = divmod(total, world_size)
    return slice(rank * least + min(rank, longer), (rank + 1) * least + min(rank + 1, longer))


class EndlessOrder:
    """One rank's epochs over the parts, end to end. Every part and every rank has a record.

    Args:
        unread: What other ranks have left of their epochs. This rank's share of it comes first.
    """

    def __init__(
        self,
        counts: Sequence[int],
        reorder: bool,
        rank: int,
        world_size: int,
        unread: Integers = _NONE,
    ) -> None:
        self._first = unread[rank::world_size].copy()
        self._counts = np.array(counts, np.int64)
        self._firsts = self._counts.cumsum() - self._counts
        self._reorder = reorder and len(counts) > 1
        self._rank, self._world_size = rank, world_size
        self._layout = lru_cache(maxsize=64)(self._lay_out)  # a buffer can span many epochs
        # Whole parts of different sizes move between ranks, so a rank's epochs differ in length.
        self._is_uneven = reorder and 1 < world_size <= len(counts)
        self._starts = array("q", [0, len(self._layout(0)[2])])

    def records_at(self, positions: Integers) -> Integers:
        is_first = positions < len(self._first)
        records = self._in_epochs(np.maximum(positions - len(self._first), 0))
        records[is_first] = self._first[positions[is_first]]
        return records

    def end_of_epoch(self, position: int) -> int:
        """Gives the first position, from this one on, that lies between two epochs."""
        if position <= len(self._first):
            return len(self._first)
        (number,), (offset,) = self._epochs_at(np.array([position - len(self._first) - 1]))
        return position - int(offset) - 1 + len(self._layout(int(number) * self._is_uneven)[2])

    def _epochs_at(self, positions: Integers) -> tuple[Integers, Integers]:
        """Gives each position's epoch, and its offset in that."""
        if not self._is_uneven:
            return np.divmod(positions, self._starts[1])
        while self._starts[-1] <= positions.max():
            self._starts.append(self._starts[-1] + len(self._layout(len(self._starts) - 1)[2]))
        starts = np.frombuffer(self._starts, np.int64)
        numbers = starts.searchsorted(positions, "right") - 1
        return numbers, positions - starts[numbers]

    def _in_epochs(self, positions: Integers) -> Integers:
        numbers, offsets = self._epochs_at(positions)
        numbers = numbers if self._reorder else np.zeros_like(numbers)
        records = np.empty_like(positions)
        for number in set(numbers.tolist()):
            order, ends, mine = self._layout(number)
            places = offsets[numbers == number] + mine.start
            run = ends.searchsorted(places, "right")
            part = order[run]
            records[numbers == number] = (
                self._firsts[part] + self._counts[part] - ends[run] + places
            )
        return records

    def _lay_out(self, number: int) -> tuple[Integers, Integers, range]:
        """An epoch's order of parts, where each ends, and the places that are this rank's."""
        order = _part_order(len(self._counts), number)
        ends = self._counts[order].cumsum()
        if len(order) < self._world_size:
            return order, ends, range(ends[-1])[share(ends[-1], self._rank, self._world_size)]
        run = share(len(order), self._rank, self._world_size)
        return order, ends, range(ends[run.start - 1] if run.start else 0, ends[run.stop - 1])


def unread_after(
    runs: Sequence[Run], counts: Sequence[int], reorder: bool, buffer_size: int
) -> Integers:
    """Gives the records in the last run's buffers, and the rest of each of its readers' epochs."""
    unread = _NONE
    for run in runs:
        rests = [_NONE]
        for rank in range(run.readers):
            order = EndlessOrder(counts, reorder, rank, run.readers, unread)
            key = derive_key(run.key, "rank", rank) if run.keys == _BY_RANK else run.key
            read = run.position + buffer_size
            if run.keys == UNKNOWN:  # all that it may hold, since a repeat is better than a loss
                held = np.arange(max(run.position - _LONGEST_STAY * buffer_size, 0), read)
            else:
                held = ShuffleBuffer(buffer_size, key).contents_before(run.position)
            positions = np.r_[np.sort(held), read : order.end_of_epoch(read)]
            if len(positions):
                rests.append(order.records_at(positions))
        unread = np.concatenate(rests)
    return unread


def _part_order(count: int, epoch: int) -> Integers:
    """Takes no seed, since all ranks must agree."""
    in_order = np.arange(count, dtype=np.int64)
    return permute(derive_key("parts", epoch), count, in_order) if epoch else in_order


class ShuffleBuffer:
    """Step s empties a random slot, and puts position `size + s` of the stream into it.

    It holds positions and no records, and what it holds at any step follows from the key.
    """

    def __init__(self, size: int, key: int) -> None:
        self._size, self._key = size, key
        self._slots: list[int] = []
        self._step = -1

    def take(self, steps: Integers) -> Integers:
        """The positions that come out at these steps, which are consecutive."""
        if steps[0] != self._step:
            self._slots = self.contents_before(int(steps[0])).tolist()
        self._step, taken = -1, []  # an interrupt must not leave half a batch applied
        for slot, step in zip(self._slots_at(steps).tolist(), steps.tolist(), strict=True):
            taken.append(self._slots[slot])
            self._slots[slot] = self._size + step
        self._step = int(steps[-1]) + 1
        return np.array(taken, np.int64)

    def _slots_at(self, steps: Integers) -> Integers:
        return (words(self._key, steps) % np.uint64(self._size)).astype(np.int64)

    def contents_before(self, end: int) -> Integers:
        """Looks back until each slot's last filling is found: about size * ln(size) steps."""
        contents = np.arange(self._size, dtype=np.int64)
        while end > 0 and (contents < self._size).any():
            steps = np.arange(max(end - 2 * self._size, 0), end, dtype=np.int64)
            np.maximum.at(contents, self._slots_at(steps), self._size + steps)
            end = int(steps[0])
        return contents
