"""Pairs the samples of a batch for MixUp and CutMix, and mixes their labels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._augment.mixes import MixRules
from ofpipe._augment.program_cache import ProgramCache
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats
from ofpipe._sources.samples import SampleTable, indices_of

# The columns of a mixture: the partner's row, and then the arguments of OperationKind.MIX.
_OTHER, _LABEL_SHARE = 0, 6
_UNMIXED = np.array([0, 1, 0, 0, 0, 0, 1], np.float64)


@dataclass(frozen=True)
class Mixing:
    """Says how to mix. The labels are the first field: class numbers, or a value for each class."""

    program_cache: ProgramCache
    rules: MixRules
    classes: int

    def check(self, labels: Any, samples: SampleTable) -> None:
        """Fails the samples whose class number is out of range."""
        if labels.ndim > 1:
            return
        for i in indices_of(((labels < 0) | (labels >= self.classes)) & samples.have_fields()):
            samples.fail(i, f"its label is {labels[i]}, but mix has num_classes={self.classes}")

    def mixtures(self, positions: Integers, bounds: tuple[int, ...], good: Integers) -> Floats:
        """Returns each row's mixture. Only `good` rows take part, each within its own batch."""
        (programs,) = self.program_cache.programs(positions)
        mixtures = _UNMIXED[None].repeat(len(positions), axis=0)
        for low, high in pairwise(good.searchsorted(bounds).tolist()):
            rows = good[low:high]
            others = rows[::-1] if self.rules.reverses else np.roll(rows, 1)
            # A whole batch or a pair shares the draws of its first row.
            leaders = {"batch": rows[:1].repeat(len(rows)), "pair": np.minimum(rows, others)}
            start, _, end = programs.bounds[leaders.get(self.rules.mode, rows)].T
            mixtures[rows[end > start], 1:] = programs.operations[start[end > start], 1:7]
            mixtures[rows, _OTHER] = others
        return mixtures

    def labels(self, labels: Any, mixtures: Floats, rows: Integers | slice) -> NDArray[np.float32]:
        """Returns the mixed and smoothed labels of those rows, in the shape (rows, classes)."""
        own, others = labels[rows], labels[mixtures[rows, _OTHER].astype(np.int64)]
        shares, kept = mixtures[rows, _LABEL_SHARE], 1 - self.rules.smoothing
        floor = self.rules.smoothing / (2 if self.rules.is_multi_label else self.classes)
        if labels.ndim > 1:
            blended = own * shares[:, None] + others * (1 - shares[:, None])
            return np.asarray(blended * kept + floor, np.float32)
        result, each = np.full((len(own), self.classes), floor, np.float32), np.arange(len(own))
        result[each, own] += shares * kept
        result[each, others] += (1 - shares) * kept
        return result
