"""Shuffles in blocks, which is random enough for training and local enough for slow storage."""

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import derive_key
from ofpipe._plan.order import Integers, Order
from ofpipe._plan.permutation import permute


def block_bounds(first_records: Integers, block_size: int) -> Integers:
    """Cuts each part into equal blocks of at least `block_size` records, if it has that many."""
    starts = [
        np.linspace(first, end, max((end - first) // block_size, 1), endpoint=False, dtype=np.int64)
        for first, end in zip(first_records[:-1].tolist(), first_records[1:].tolist(), strict=True)
        if end > first
    ]
    return np.concatenate([*starts, first_records[-1:]])


def block_shuffled(bounds: Integers, key: int, mixed_blocks: int, streams: int) -> Order:
    """Lines the blocks up at random, then shuffles within each group of `mixed_blocks`.

    The line is cut into `streams` equal stretches, and positions go round them in turn. With as
    many ranks as streams, each rank therefore reads blocks of its own.
    """
    length, block_count = int(bounds[-1]), len(bounds) - 1
    blocks = permute(derive_key(key, "blocks"), block_count, np.arange(block_count))
    line = np.concatenate([[0], np.diff(bounds)[blocks].cumsum()])
    numbers = np.arange(streams)
    stream_starts = numbers * (length // streams) + np.minimum(numbers, length % streams)
    groups = np.unique(np.concatenate([line[::mixed_blocks], stream_starts, [length]]))

    def offsets_of(positions: Integers) -> Integers:
        """Returns the offsets in the line, before the groups are shuffled."""
        return np.asarray(stream_starts[positions % streams] + positions // streams)

    def records_in(offsets: Integers) -> Integers:
        group_of = groups.searchsorted(offsets, "right") - 1
        for group in np.unique(group_of).tolist():
            start, end = groups[group : group + 2].tolist()
            chosen = group_of == group
            offsets[chosen] = start + permute(
                derive_key(key, group), end - start, offsets[chosen] - start
            )
        in_line = line.searchsorted(offsets, "right") - 1
        return np.asarray(bounds[blocks[in_line]] + offsets - line[in_line], np.int64)

    def records_near(positions: Integers, draws: NDArray[np.uint64]) -> Integers:
        """Picks later records of the same group if it can, since earlier ones have been freed."""
        offsets = offsets_of(positions)
        group_of = groups.searchsorted(offsets, "right") - 1
        ends = groups[group_of + 1]
        starts = np.where(offsets + 1 < ends, offsets + 1, groups[group_of])
        return records_in(starts + (draws % (ends - starts).astype(np.uint64)).astype(np.int64))

    return Order(length, lambda positions: records_in(offsets_of(positions)), records_near)
