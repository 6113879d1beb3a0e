"""Sorts images into aspect buckets, so that each batch has images of about one shape."""

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.crops import Sizes
from ofpipe._plan.order import Batches, Integers, Order
from ofpipe._plan.programs import Size

_BY_AREA = 1e-7  # so small that it only decides between buckets of one shape


def nearest_buckets(sizes: Sizes, buckets: tuple[Size, ...]) -> NDArray[np.int16]:
    """Returns each image's bucket. It compares logarithms, so that tall and wide count alike."""
    width, height = np.log(sizes.T.clip(min=1)[:, :, None])
    down, across = np.log(np.transpose(buckets))
    distances = abs(width - height - across + down) + _BY_AREA * abs(width + height - across - down)
    return np.asarray(distances.argmin(axis=1), np.int16)


def filled_buckets(
    sizes: Sizes, nearest: NDArray[np.int16], buckets: tuple[Size, ...], batch_size: int
) -> NDArray[np.int16]:
    """Moves the images of buckets that cannot fill a batch to the nearest one that can."""
    counts = np.bincount(nearest)
    kept = np.union1d(np.flatnonzero(counts >= batch_size), counts.argmax())
    moved, are_lost = nearest.copy(), ~np.isin(nearest, kept)
    moved[are_lost] = kept[nearest_buckets(sizes[are_lost], tuple(buckets[i] for i in kept))]
    return moved


def in_batches(
    order: Order, bucket_of: NDArray[np.int16], batch_size: int, drop_last: bool
) -> Order:
    """Rearranges an order into batches of one bucket, in the same way for any number of ranks.

    Each sample joins its bucket's open batch. Batches come in the order of their first samples.
    """
    records = order.records_at(np.arange(order.length))
    buckets = bucket_of[records]
    by_bucket, counts = buckets.argsort(kind="stable"), np.bincount(buckets)
    ends = counts.cumsum()
    firsts = np.concatenate(list(map(np.arange, ends - counts, ends, [batch_size] * len(ends))))
    firsts = firsts[by_bucket[firsts].argsort()]
    of_batch = buckets[by_bucket[firsts]]
    lengths = np.minimum(ends[of_batch] - firsts, batch_size)
    if drop_last:
        firsts, of_batch, lengths = (a[lengths == batch_size] for a in (firsts, of_batch, lengths))
    bounds = np.concatenate([[0], lengths.cumsum()])
    arranged = records[by_bucket[(firsts - bounds[:-1]).repeat(lengths) + np.arange(bounds[-1])]]
    members = records[by_bucket]

    def of_same_bucket(positions: Integers, draws: NDArray[np.uint64]) -> Integers:
        bucket = bucket_of[arranged[positions]]
        offsets = (draws % counts[bucket].astype(np.uint64)).astype(np.int64)
        return np.asarray(members[ends[bucket] - 1 - offsets])

    return Order(len(arranged), arranged.__getitem__, of_same_bucket, Batches(bounds, of_batch))
