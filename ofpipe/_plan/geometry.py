"""Chooses the crop of each image, from its size and a counter for its draws."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ofpipe import _core
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import uniforms
from ofpipe._plan.order import Integers
from ofpipe._plan.windows import RandomWindows

# Where a crop that is smaller than its output is padded: on all sides, or right and below.
Padding = Literal["around", "after"] | None


@dataclass(frozen=True)
class RandomCrops:
    """Takes a random window of each image, and resizes it."""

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
        """Returns the same crops without the core."""
        crops = plan.window_crops(self.windows.draw(self.window_key, counters, sizes), self.size)
        return _flipped(crops, self.flip_chance, self.flip_key, counters)


@dataclass(frozen=True)
class FittedCrops:
    """Resizes each whole image to `frame`, and keeps as much of `size` as it then has."""

    size: tuple[int, int]  # (height, width), as is the frame
    frame: tuple[int, int]
    fit: str  # as ImageLoader's argument, or "jitter" for torchvision's ScaleJitter
    key: int | None  # for a random part; None keeps the centre
    flip_chance: float
    flip_key: int
    scales: tuple[float, float] = (1, 1)  # the range of the jitter

    def __call__(self, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        draws = None
        if self.key is not None:  # the jitter's scale if there is one, and then x and y
            draws = uniforms(self.key, counters, 3 if self.fit == "jitter" else 2).T
        crops = plan.window_crops(plan.whole_windows(sizes))
        crops[:, plan.RESIZED] = self._resized(sizes, draws).clip(1, 2**31 - 1)
        crops[:, plan.OUTPUT] = np.minimum(crops[:, plan.RESIZED], self.size[::-1])
        spare = crops[:, plan.RESIZED] - crops[:, plan.OUTPUT]
        offsets = plan.centre_offsets(spare) if draws is None else draws[:, -2:] * (spare + 1.0)
        crops[:, plan.OFFSET] = offsets
        return _flipped(crops, self.flip_chance, self.flip_key, counters)

    def _resized(self, sizes: plan.Sizes, draws: Any) -> Any:
        frame = np.array(self.frame[::-1], np.int64)
        if self.fit == "squash":
            return frame
        if self.fit == "crop":  # rounds the longer side down, as torchvision's Resize does
            return np.maximum(frame[::-1] * sizes.astype(np.int64) // sizes[:, ::-1], frame)
        if self.fit == "cover":
            return (sizes / (sizes / frame).min(axis=1, keepdims=True)).round()
        scales = (frame / sizes).min(axis=1, keepdims=True)
        if self.fit == "pad":
            return (sizes * scales).round()
        least, most = self.scales
        scales *= least + (most - least) * draws[:, :1]
        return sizes * scales + 1e-9  # a side that fits exactly must not lose a pixel to rounding

    @property
    def padding(self) -> Padding:
        if self.fit == "jitter":
            return "after"
        is_small = self.frame[0] < self.size[0] or self.frame[1] < self.size[1]
        return "around" if self.fit == "pad" or is_small else None


def _flipped(crops: plan.Crops, chance: float, key: int, counters: Integers) -> plan.Crops:
    if chance:
        crops[:, plan.FLIP] = uniforms(key, counters, 1)[0] < chance
    return crops
