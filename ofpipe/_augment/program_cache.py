"""Draws a step's programs ahead, for many positions of an epoch at a time."""

import threading
from collections import deque
from typing import NamedTuple

import numpy as np

from ofpipe._augment.step import Step
from ofpipe._plan.order import Integers
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import Programs, Size

# A policy takes hundreds of NumPy calls however few it draws for, so it draws for many batches.
_DRAWN_AT_ONCE = 8192


def dry_run(step: Step, size: Size) -> ProgramBuilder:
    """Shows what the step may do to an image of that size, and raises if it cannot."""
    builder = ProgramBuilder(0, np.empty(0, np.int64), size)
    step._draw(builder)
    return builder


class PositionRange(NamedTuple):
    """Describes the positions that a rank will ask for. It only guides the drawing ahead."""

    stride: int
    end: int


class ProgramCache:
    """Gives the programs of `count` copies of the image at each position, which has `size`.

    Copy c at position p draws with the counter p * count + c.
    """

    def __init__(self, step: Step, size: Size, key: int, count: int, ahead: PositionRange) -> None:
        self._step, self._size, self._key, self._count, self._ahead = step, size, key, count, ahead
        self.dry_run = dry_run(step, size)
        # The last two draws are kept, since batches come slightly out of order.
        self._drawn: deque[tuple[Integers, Programs]] = deque(maxlen=2)
        self._lock = threading.Lock()

    def programs(self, positions: Integers) -> list[Programs]:
        """Returns the programs at those positions, for each copy."""
        with self._lock:
            rows, programs = self._find(positions) or self._draw(positions)
        return [programs.take(rows * self._count + copy) for copy in range(self._count)]

    def _find(self, positions: Integers) -> tuple[Integers, Programs] | None:
        for drawn, programs in self._drawn:
            rows = drawn.searchsorted(positions)
            if np.array_equal(drawn.take(rows, mode="clip"), positions):
                return rows, programs
        return None

    def _draw(self, positions: Integers) -> tuple[Integers, Programs]:
        # The first batch should come soon, and may be the only one.
        more = _DRAWN_AT_ONCE // self._count // (1 if self._drawn else 8)
        ahead = positions[0] + np.arange(len(positions), len(positions) + more) * self._ahead.stride
        drawn = np.union1d(positions, ahead[ahead < self._ahead.end])
        counters = (drawn[:, None] * self._count + np.arange(self._count)).ravel()
        builder = ProgramBuilder(self._key, counters, self._size)
        self._step._draw(builder)
        programs = builder.programs()
        self._drawn.append((drawn, programs))
        return drawn.searchsorted(positions), programs
