"""Computes OFRecordReader's endless order from a position, so that one integer resumes it."""

from array import array
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ofpipe._plan.draws import derive_key, words
from ofpipe._plan.order import Integers
from ofpipe._plan.permutation import permute

# A phase ends when the number of readers changes. It is stored as (readers, position, key, keys),
# where `keys` is 0 if all readers had that key, and else one of the two values below.
ReaderPhase = tuple[int, ...]
_KEYS_BY_RANK, UNKNOWN_KEYS = 1, 2

_NONE = np.empty(0, np.int64)
_LONGEST_STAY = 20  # in buffer sizes: two records in a billion stay in the buffer for longer


def share(total: int, rank: int, world_size: int) -> slice:
    """Returns a rank's contiguous share. The first ones are longer if not all can be equal."""
    least, longer = divmod(total, world_size)
    return slice(rank * least + min(rank, longer), (rank + 1) * least + min(rank + 1, longer))


class EndlessOrder:
    """Lays one rank's epochs end to end. Every part and every rank must have a record.

    Args:
        counts: Gives the number of records in each part.
        reorder: Gives each epoch after the first another order of parts.
        unread: Lists the records that earlier readers have left. A share of them comes first.
    """

    def __init__(
        self, counts: Sequence[int], reorder: bool, rank: int, world_size: int, unread: Integers
    ) -> None:
        self._leftovers = unread[rank::world_size].copy()
        self._counts = np.array(counts, np.int64)
        self._part_ends = self._counts.cumsum()
        self._reorder = reorder and len(counts) > 1
        self._rank, self._world_size = rank, world_size
        self._layout = lru_cache(maxsize=64)(self._lay_out)  # a buffer can span many epochs
        # Whole parts of different sizes move between ranks, so a rank's epochs differ in length.
        self._is_uneven = reorder and 1 < world_size <= len(counts)
        self._epoch_starts = array("q", [0, self._length(0)])

    def records_at(self, positions: Integers) -> Integers:
        epochs, offsets = self._epochs_at(np.maximum(positions - len(self._leftovers), 0))
        epochs = epochs if self._reorder else np.zeros_like(epochs)
        records = np.empty_like(positions)
        for epoch in set(epochs.tolist()):
            order, ends, own = self._layout(epoch)
            in_epoch = offsets[epochs == epoch] + own.start
            slots = ends.searchsorted(in_epoch, "right")
            records[epochs == epoch] = self._part_ends[order[slots]] - (ends[slots] - in_epoch)
        is_leftover = positions < len(self._leftovers)
        records[is_leftover] = self._leftovers[positions[is_leftover]]
        return records

    def end_of_epoch(self, position: int) -> int:
        """Returns the first position, from this one on, that lies between two epochs."""
        if position <= len(self._leftovers):
            return len(self._leftovers)
        (epoch,), (offset,) = self._epochs_at(np.array([position - len(self._leftovers) - 1]))
        return position - int(offset) - 1 + self._length(int(epoch) if self._is_uneven else 0)

    def _epochs_at(self, positions: Integers) -> tuple[Integers, Integers]:
        """Returns each position's epoch, and its offset in that."""
        known = self._epoch_starts
        if not self._is_uneven:
            return np.divmod(positions, known[1])
        while known[-1] <= positions.max():
            known.append(known[-1] + self._length(len(known) - 1))
        starts = np.frombuffer(known, np.int64)
        epochs = starts.searchsorted(positions, "right") - 1
        return epochs, positions - starts[epochs]

    def _length(self, epoch: int) -> int:
        return len(self._layout(epoch)[2])

    def _lay_out(self, epoch: int) -> tuple[Integers, Integers, range]:
        """Returns an epoch's order of parts, where each ends, and the offsets of this rank."""
        order = np.arange(len(self._counts), dtype=np.int64)
        if epoch:  # the key has no seed in it, since all ranks must agree
            order = permute(derive_key("parts", epoch), len(order), order)
        ends = self._counts[order].cumsum()
        if len(order) < self._world_size:
            return order, ends, range(ends[-1])[share(ends[-1], self._rank, self._world_size)]
        own = share(len(order), self._rank, self._world_size)
        return order, ends, range(ends[own.start - 1] if own.start else 0, ends[own.stop - 1])


def unread_after(
    phases: Sequence[ReaderPhase], counts: Sequence[int], reorder: bool, buffer_size: int
) -> Integers:
    """Returns the records in the last phase's buffers, and the rest of its readers' epochs."""
    unread = _NONE
    for readers, position, key, keys in phases:
        rests, read = [_NONE], position + buffer_size
        for rank in range(readers):
            order = EndlessOrder(counts, reorder, rank, readers, unread)
            if keys == UNKNOWN_KEYS:  # all that it may hold, since a repeat is better than a loss
                held = np.arange(max(position - _LONGEST_STAY * buffer_size, 0), read)
            else:
                own_key = derive_key(key, "rank", rank) if keys == _KEYS_BY_RANK else key
                held = ShuffleBuffer(buffer_size, own_key).contents_before(position)
            positions = np.r_[np.sort(held), read : order.end_of_epoch(read)]
            if len(positions):
                rests.append(order.records_at(positions))
        unread = np.concatenate(rests)
    return unread


class ShuffleBuffer:
    """Shuffles a stream: step s empties a random slot, and fills it with position `size + s`.

    It holds positions and no records, and what it holds at any step follows from the key.
    """

    def __init__(self, size: int, key: int) -> None:
        self._size, self._key = size, key
        self._slots: list[int] = []
        self._step = -1

    def take(self, steps: Integers) -> Integers:
        """Returns the positions that come out at these steps, which are consecutive."""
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
        """Returns what the slots hold before a step, by looking back about size * ln(size)."""
        contents = np.arange(self._size, dtype=np.int64)
        while end > 0 and (contents < self._size).any():
            steps = np.arange(max(end - 2 * self._size, 0), end, dtype=np.int64)
            np.maximum.at(contents, self._slots_at(steps), self._size + steps)
            end = int(steps[0])
        return contents
