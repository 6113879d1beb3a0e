"""The order of an epoch: which record stands at each position, before any split over ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import uniforms
from ofpipe._plan.permutation import permute

Integers = NDArray[np.int64]


class Batches(NamedTuple):
    """Of an order that comes in whole batches."""

    bounds: Integers  # the first position of each, then the end
    buckets: NDArray[np.int16]


@dataclass(frozen=True)
class Order:
    length: int
    records_at: Callable[[Integers], Integers]
    # From positions and a draw for each, to records that can best stand in for those: they are in
    # memory at the same time, or of the same bucket.
    records_near: Callable[[Integers, NDArray[np.uint64]], Integers] | None = None
    batches: Batches | None = None

    def within(self, subset: Integers | None) -> "Order":
        """The same order over the records of `subset`."""
        if subset is None:
            return self
        near = self.records_near
        return Order(
            self.length,
            lambda positions: subset[self.records_at(positions)],
            near and (lambda positions, draws: subset[near(positions, draws)]),
        )

    def repeated(self, times: int, streams: int = 1) -> "Order":
        """Each record `times` in a row of its stream, for as long as this order is.

        Stream s has the positions that leave s when divided by `streams`.
        """
        near = self.records_near

        def once(positions: Integers) -> Integers:
            return positions // (times * streams) * streams + positions % streams

        return Order(
            self.length,
            lambda positions: self.records_at(once(positions)),
            near and (lambda positions, draws: near(once(positions), draws)),
        )


def in_sequence(length: int) -> Order:
    return Order(length, lambda positions: positions)


def in_sequence_less(length: int, spare: int, epoch: int) -> Order:
    """In sequence, but with `spare` records, other ones each epoch, moved to the end."""
    kept = length - spare
    gap = epoch * spare % (kept + 1)

    def records_at(positions: Integers) -> Integers:
        return np.where(
            positions < kept, positions + spare * (positions >= gap), positions - kept + gap
        )

    return Order(length, records_at)


def shuffled(length: int, key: int) -> Order:
    return Order(length, lambda positions: permute(key, length, positions))


def weighted(length: int, key: int, cumulative_weights: NDArray[np.float64]) -> Order:
    """Drawn with replacement. The weights sum to exactly 1."""
    return Order(
        length,
        lambda positions: cumulative_weights.searchsorted(uniforms(key, positions, 1)[0], "right"),
    )
