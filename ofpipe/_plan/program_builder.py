"""Collects the programs of many samples while the steps of augmentation draw them."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import nth_uniforms, words
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import ARGUMENTS, Floats, OperationKind, Programs, Size, set_rounding


class ProgramBuilder:
    """Gives a step random numbers for its samples, and takes the operations that it adds.

    Each sample has a stream of its own, so its draws do not depend on which others are here.
    Steps also run on empty subsets, so a builder without samples shows all that may ever happen.
    """

    def __init__(self, key: int, counters: Integers, size: Size) -> None:
        self._rows = np.arange(len(counters))
        self.size = size  # after the steps so far
        self.may_have_erased = False
        # The rest is changed in place, and so is shared with every subset.
        self._streams, self._draw_counts = words(key, counters), np.zeros(len(counters), np.uint64)
        self._entries: list[tuple[Integers, OperationKind, tuple[Any, ...]]] = []
        self.callables: list[Any] = []  # the steps that run in Python
        self.kinds: set[OperationKind] = set()
        self.paddings: set[str] = set()

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, chosen: NDArray[np.bool_]) -> "ProgramBuilder":
        """Returns a builder for a subset of the samples, which adds to the same programs."""
        subset = copy.copy(self)
        subset._rows = self._rows[chosen]
        return subset

    def join(self, subsets: list["ProgramBuilder"], name: str) -> None:
        """Takes over the size that the alternative branches of the step `name` have left."""
        if len(sizes := {subset.size for subset in subsets}) > 1:
            found = " or ".join(f"{height} x {width}" for height, width in sorted(sizes))
            raise ValueError(f"a batch has one size, but the steps in {name} can leave {found}")
        self.size = sizes.pop()
        self.may_have_erased = any(subset.may_have_erased for subset in subsets)

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Floats:
        counts = self._draw_counts[self._rows] = self._draw_counts[self._rows] + np.uint64(1)
        return np.asarray(low + (high - low) * nth_uniforms(self._streams[self._rows], counts))

    def integers(self, count: Any) -> Integers:
        """Draws integers from 0 to count - 1."""
        return self.uniform(0, count).astype(np.int64)

    def corner(self, width: Any, height: Any) -> tuple[Integers, Integers]:
        """Draws x and y for a window of that size, uniformly within the image."""
        return self.integers(self.size[1] - width + 1), self.integers(self.size[0] - height + 1)

    def chance(self, probability: float) -> NDArray[np.bool_]:
        return self.uniform() < probability

    def signs(self) -> Floats:
        return np.where(self.chance(0.5), -1.0, 1.0)

    def exponential(self) -> Floats:
        return -np.log1p(-self.uniform())

    def normal(self) -> Floats:
        return np.asarray(np.sqrt(2 * self.exponential()) * np.cos(self.uniform(0, 2 * np.pi)))

    def beta(self, alpha: float) -> Floats:
        """Draws from Beta(alpha, alpha), in logarithms since a small alpha gives tiny gammas."""
        first, second = self._log_gamma(alpha), self._log_gamma(alpha)
        return np.asarray(np.exp(first - np.logaddexp(first, second)))

    def _log_gamma(self, shape: float) -> Floats:
        """Draws by Marsaglia and Tsang's method for shape + 1, and scales that down to shape."""
        mode, result, left = shape + 2 / 3, np.empty(len(self)), np.ones(len(self), bool)
        while left.any():
            subset = self.where(left)
            normal = subset.normal()
            cube = np.maximum(1 + normal / np.sqrt(9 * mode), 1e-100) ** 3
            result[left] = np.log(mode * cube)
            left[left] = -subset.exponential() >= normal**2 / 2 + mode * (1 - cube + np.log(cube))
        return result - self.exponential() / shape

    def seeds(self) -> Floats:
        return self.uniform(0, 2.0**53)

    def add(self, kind: OperationKind, *arguments: Any) -> None:
        """Appends an operation. Each argument is one number, or one for each sample."""
        if self.may_have_erased and kind != OperationKind.ERASE:
            raise ValueError(
                "erasing follows normalizing, so no other step can come after it: put it last in "
                "augment, outside any RandomOrder, and move a transform into that list before it"
            )
        self.may_have_erased |= kind == OperationKind.ERASE
        self.kinds.add(kind)
        if len(self):
            self._entries.append((self._rows, kind, arguments))

    def programs(self) -> Programs:
        count, entries = len(self._streams), self._entries
        lengths = np.zeros((count, 2), np.int64)  # before the erasures, and of those
        for rows, kind, _ in entries:
            lengths[rows, int(kind == OperationKind.ERASE)] += 1
        ends = lengths.cumsum().reshape(count, 2)
        starts = ends - lengths
        bounds = np.column_stack([starts, ends[:, 1]])
        operations = np.zeros((lengths.sum(), 1 + ARGUMENTS))
        for rows, kind, arguments in entries:
            free = starts[:, int(kind == OperationKind.ERASE)]
            taken = free[rows]
            free[rows] = taken + 1
            for column, values in enumerate([int(kind), *arguments]):
                operations[taken, column] = values
        return Programs(set_rounding(operations), bounds)
