"""ProgramBuilder: the programs of many samples while steps draw them, in arrays."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import Words, nth_uniforms, words
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import ARGUMENTS, Floats, OperationKind, Programs, Size, set_rounding


@dataclass
class _Sheet:
    """What a draft shares with its parts."""

    streams: Words
    draw_counts: Words
    entries: list[tuple[Integers, OperationKind, tuple[Any, ...]]] = field(default_factory=list)
    callables: list[Any] = field(default_factory=list)
    kinds: set[OperationKind] = field(default_factory=set)
    paddings: set[str] = field(default_factory=set)


class ProgramBuilder:
    """Each sample has a stream of its own, so its draws do not depend on which others are here.

    Steps run on parts without samples too. So an empty draft shows all that may ever happen.
    """

    def __init__(self, key: int, counters: Integers, size: Size) -> None:
        self._sheet = _Sheet(words(key, counters), np.zeros(len(counters), np.uint64))
        self._rows = np.arange(len(counters))
        self.size = size  # after the steps so far
        self.may_have_erased = False

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def callables(self) -> list[Any]:
        return self._sheet.callables

    @property
    def kinds(self) -> set[OperationKind]:
        return self._sheet.kinds

    @property
    def paddings(self) -> set[str]:
        return self._sheet.paddings

    def where(self, chosen: NDArray[np.bool_]) -> "ProgramBuilder":
        part = copy.copy(self)
        part._rows = self._rows[chosen]
        return part

    def join(self, parts: list["ProgramBuilder"], name: str) -> None:
        """Goes on after alternatives."""
        if len(sizes := {part.size for part in parts}) > 1:
            found = " or ".join(f"{height} x {width}" for height, width in sorted(sizes))
            raise ValueError(f"a batch has one size, but the steps in {name} can leave {found}")
        self.size = sizes.pop()
        self.may_have_erased = any(part.may_have_erased for part in parts)

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Floats:
        sheet = self._sheet
        counts = sheet.draw_counts[self._rows] = sheet.draw_counts[self._rows] + np.uint64(1)
        return np.asarray(low + (high - low) * nth_uniforms(sheet.streams[self._rows], counts))

    def integers(self, count: Any) -> Integers:
        """From 0 to count - 1."""
        return self.uniform(0, count).astype(np.int64)

    def chance(self, probability: float) -> NDArray[np.bool_]:
        return self.uniform() < probability

    def signs(self) -> Floats:
        return np.where(self.chance(0.5), -1.0, 1.0)

    def exponential(self) -> Floats:
        return -np.log1p(-self.uniform())

    def normal(self) -> Floats:
        return np.asarray(np.sqrt(2 * self.exponential()) * np.cos(self.uniform(0, 2 * np.pi)))

    def beta(self, alpha: float) -> Floats:
        """With both parameters equal. In logarithms, since a small alpha gives tiny gammas."""
        first, second = self._log_gamma(alpha), self._log_gamma(alpha)
        return np.asarray(np.exp(first - np.logaddexp(first, second)))

    def _log_gamma(self, shape: float) -> Floats:
        """Marsaglia and Tsang's method for shape + 1, and then the step down to shape."""
        mode, result, left = shape + 2 / 3, np.empty(len(self)), np.ones(len(self), bool)
        while left.any():
            part = self.where(left)
            normal = part.normal()
            cube = np.maximum(1 + normal / np.sqrt(9 * mode), 1e-100) ** 3
            result[left] = np.log(mode * cube)
            left[left] = -part.exponential() >= normal**2 / 2 + mode * (1 - cube + np.log(cube))
        return result - self.exponential() / shape

    def seeds(self) -> Floats:
        return self.uniform(0, 2.0**53)

    def add(self, kind: OperationKind, *arguments: Any) -> None:
        """Each argument is one number, or one for each sample."""
        if self.may_have_erased and kind != OperationKind.ERASE:
            raise ValueError(
                "erasing follows normalizing, so no other step can come after it: put it last in "
                "augment, outside any RandomOrder, and move a transform into that list before it"
            )
        self.may_have_erased |= kind == OperationKind.ERASE
        self._sheet.kinds.add(kind)
        if len(self):
            self._sheet.entries.append((self._rows, kind, arguments))

    def programs(self) -> Programs:
        count, entries = len(self._sheet.streams), self._sheet.entries
        lengths = np.zeros((count, 2), np.int64)  # before the erasures, and of those
        for rows, kind, _ in entries:
            lengths[rows, int(kind == OperationKind.ERASE)] += 1
        ends = lengths.cumsum().reshape(count, 2)
        places = ends - lengths
        bounds = np.column_stack([places, ends[:, 1]])
        operations = np.zeros((lengths.sum(), 1 + ARGUMENTS))
        for rows, kind, arguments in entries:
            free = places[:, int(kind == OperationKind.ERASE)]
            taken = free[rows]
            free[rows] = taken + 1
            for column, values in enumerate([int(kind), *arguments]):
                operations[taken, column] = values
        return Programs(set_rounding(operations), bounds)
