"""The crops of one view, in training and in evaluation: a function of counters and image sizes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import uniforms
from ofpipe._plan.order import Integers
from ofpipe._plan.windows import RandomWindows

# Where a crop that is smaller than its output is padded: on all sides, or right and below.
Padding = Literal["around", "after"] | None


@dataclass(frozen=True)
class RandomCrops:
    windows: RandomWindows
    size: tuple[int, int] | None  # (height, width); None keeps each window's own
    window_key: int
    flip_chance: float = 0.0
    flip_key: int = 0
    padding: Padding = None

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
class FittedCrops:
    """Each whole image is resized to a frame: to just cover it, to fill it, or to lie within it."""

    size: tuple[int, int]
    frame: tuple[int, int]
    fit: str  # "crop", "cover" (which rounds the longer side, and not down), "squash" or "pad"
    offset_key: int | None  # None keeps the centre
    flip_chance: float
    flip_key: int

    def __call__(self, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        resized: NDArray[Any] = np.broadcast_to(self.frame[::-1], sizes.shape)
        if self.fit == "crop":
            resized = plan.covering_sizes(sizes, self.frame)
        elif self.fit == "cover":
            resized = (sizes / (sizes / self.frame[::-1]).min(axis=1, keepdims=True)).round()
        elif self.fit == "pad":
            resized = (sizes * plan.fitting_scales(sizes, self.frame)).round()
        shares = None if self.offset_key is None else uniforms(self.offset_key, counters, 2).T
        crops = plan.resized_crops(sizes, resized, self.size, shares)
        return _flipped(crops, self.flip_chance, self.flip_key, counters)

    @property
    def padding(self) -> Padding:
        is_small = self.frame[0] < self.size[0] or self.frame[1] < self.size[1]
        return "around" if self.fit == "pad" or is_small else None


@dataclass(frozen=True)
class JitteredCrops:
    """Large-scale jitter: torchvision's ScaleJitter, and then a random crop or padding."""

    size: tuple[int, int]
    scales: tuple[float, float]
    key: int
    flip_chance: float
    flip_key: int
    padding: Padding = "after"

    def __call__(self, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        draws, (least, most) = uniforms(self.key, counters, 3).T, self.scales
        scales = plan.fitting_scales(sizes, self.size) * (least + (most - least) * draws[:, :1])
        # A side that fits exactly must not lose a pixel to rounding.
        crops = plan.resized_crops(sizes, sizes * scales + 1e-9, self.size, draws[:, 1:])
        return _flipped(crops, self.flip_chance, self.flip_key, counters)


def _flipped(crops: plan.Crops, chance: float, key: int, counters: Integers) -> plan.Crops:
    if chance:
        crops[:, plan.FLIP] = uniforms(key, counters, 1)[0] < chance
    return crops
