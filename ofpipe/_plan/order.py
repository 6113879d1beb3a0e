"""Says which record stands at each position of an epoch, before any split over ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import uniforms
from ofpipe._plan.permutation import permute
from ofpipe._storage.interface import Integers as Integers


class Batches(NamedTuple):
    """Describes the batches of an order that comes in whole batches."""

    bounds: Integers  # the first position of each, then the end
    buckets: NDArray[np.int16]


@dataclass(frozen=True)
class Order:
    """Maps the positions of an epoch to records."""

    length: int
    records_at: Callable[[Integers], Integers]
    # Picks a replacement sample for each position by a random word: one that is in memory at the
    # same time, or of the same bucket.
    records_near: Callable[[Integers, NDArray[np.uint64]], Integers] | None = None
    batches: Batches | None = None

    def within(self, subset: Integers | None) -> "Order":
        """Returns the same order over the records of `subset`."""
        if subset is None:
            return self
        near = self.records_near
        return Order(
            self.length,
            lambda positions: subset[self.records_at(positions)],
            near and (lambda positions, draws: subset[near(positions, draws)]),
        )

    def repeated(self, times: int, streams: int = 1) -> "Order":
        """Returns an order of this length that has each record `times` in a row of its stream.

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


def in_sequence(length: int, spare: int = 0, epoch: int = 0) -> Order:
    """Returns the stored order, with `spare` records, other ones each epoch, moved to the end."""
    if not spare:
        return Order(length, lambda positions: positions)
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
    """Returns an order that is drawn with replacement. The weights must sum to exactly 1."""
    return Order(
        length,
        lambda positions: cumulative_weights.searchsorted(uniforms(key, positions, 1)[0], "right"),
    )
