"""ProgramCache: a step's programs at each position of an epoch."""

import threading
from collections import deque
from typing import NamedTuple

import numpy as np

from ofpipe._augment.step import Step
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Programs, Size

# A policy takes hundreds of NumPy calls however few it draws for, so it draws for many batches.
_DRAWN_AT_ONCE = 8192


def dry_run(step: Step, size: Size) -> ProgramBuilder:
    """Shows what the step may do to an image of that size, and raises if it cannot."""
    draft = ProgramBuilder(0, np.empty(0, np.int64), size)
    step._draw(draft)
    return draft


class PositionRange(NamedTuple):
    """The positions that a rank will ask for. It only guides the drawing ahead."""

    stride: int
    end: int
    run: int = 1  # how many neighbours stand at each stride


class _Stretch(NamedTuple):
    positions: Integers
    programs: Programs


class ProgramCache:
    """Copy c of `count` at position p draws with the counter p * count + c.

    `size` is that of the images that the step gets.
    """

    def __init__(self, step: Step, size: Size, key: int, count: int, course: PositionRange) -> None:
        self._step, self._size, self._key = step, size, key
        self._count, self._course = count, course
        self.dry_run = dry_run(step, size)
        self._stretches: deque[_Stretch] = deque(maxlen=2)  # batches come slightly out of order
        self._lock = threading.Lock()

    def programs(self, positions: Integers) -> list[Programs]:
        """For each copy."""
        with self._lock:
            rows, programs = self._find(positions) or self._draw(positions)
        return [programs.take(rows * self._count + copy) for copy in range(self._count)]

    def _find(self, positions: Integers) -> tuple[Integers, Programs] | None:
        for drawn, programs in self._stretches:
            rows = drawn.searchsorted(positions)
            if np.array_equal(drawn.take(rows, mode="clip"), positions):
                return rows, programs
        return None

    def _draw(self, positions: Integers) -> tuple[Integers, Programs]:
        course = self._course
        # The first batch should come soon, and may be the only one.
        more = _DRAWN_AT_ONCE // self._count // (1 if self._stretches else 8)
        runs, within = np.divmod(np.arange(len(positions), len(positions) + more), course.run)
        ahead = positions[0] + runs * course.stride + within
        drawn = np.union1d(positions, ahead[ahead < course.end])
        counters = (drawn[:, None] * self._count + np.arange(self._count)).ravel()
        draft = ProgramBuilder(self._key, counters, self._size)
        self._step._draw(draft)
        self._stretches.append(stretch := _Stretch(drawn, draft.programs()))
        return drawn.searchsorted(positions), stretch.programs
