"""The crops of one view, in training and in evaluation: a function of counters and image sizes."""

from dataclasses import dataclass

import numpy as np

from ofpipe import _core
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import uniforms
from ofpipe._plan.order import Integers
from ofpipe._plan.windows import RandomWindows


@dataclass(frozen=True)
class RandomCrops:
    windows: RandomWindows
    size: tuple[int, int] | None  # (height, width); None keeps each window's own
    window_key: int
    flip_chance: float = 0.0
    flip_key: int = 0

    def __call__(self, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        if _core.missing_reason:
            return self.in_numpy(counters, sizes)
        crops, rules = np.empty((len(counters), plan.COLUMNS), np.int32), self.windows
        draws = self.window_key, self.flip_key, self.flip_chance, self.size or (0, 0)
        _core.native.random_crops(
            rules.area, rules.aspect_ratio, rules.attempts, *draws, counters, sizes, crops
        )
        return crops

    def in_numpy(self, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        """The reference."""
        crops = plan.window_crops(self.windows.draw(self.window_key, counters, sizes), self.size)
        return _flipped(crops, self.flip_chance, self.flip_key, counters)


@dataclass(frozen=True)
class CentreCrops:
    size: tuple[int, int]
    cover: tuple[int, int]  # each image is resized to just cover this
    flip_chance: float
    flip_key: int

    def __call__(self, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        crops = plan.centre_crops(sizes, self.size, self.cover)
        return _flipped(crops, self.flip_chance, self.flip_key, counters)


def _flipped(crops: plan.Crops, chance: float, key: int, counters: Integers) -> plan.Crops:
    if chance:
        crops[:, plan.FLIP] = uniforms(key, counters, 1)[0] < chance
    return crops
