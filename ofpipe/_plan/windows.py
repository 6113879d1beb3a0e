"""Random windows by OneFlow's rules, in its float32 arithmetic. docs/loader.md lists the steps."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import uniforms

Floats = NDArray[np.float32]

DEFAULT_AREA = (0.08, 1.0)
DEFAULT_ASPECT_RATIO = (0.75, 1.333333)


@dataclass(frozen=True)
class RandomWindows:
    area: tuple[float, float] = DEFAULT_AREA
    aspect_ratio: tuple[float, float] = DEFAULT_ASPECT_RATIO
    attempts: int = 10

    def draw(
        self, key: int, counters: NDArray[np.int64], sizes: NDArray[np.int32]
    ) -> NDArray[np.int32]:
        """Rows of (x, y, width, height) for `sizes`, which are rows of (width, height)."""
        draws = uniforms(key, counters, 2 + 2 * self.attempts)
        width, height = sizes.T.astype(np.float32)
        chosen = self._sides(draws[2::2], draws[3::2], width, height).astype(np.int32)
        corner = (draws[:2] * (sizes.T - chosen + 1)).astype(np.int32)
        return np.concatenate([corner, chosen]).T

    def _sides(
        self,
        area_draws: NDArray[np.float64],
        ratio_draws: NDArray[np.float64],
        width: Floats,
        height: Floats,
    ) -> Floats:
        least_area, most_area = np.float32(self.area[0]), np.float32(self.area[1])
        least_ratio, most_ratio = np.float32(self.aspect_ratio[0]), np.float32(self.aspect_ratio[1])
        whole = width * height

        fraction = (least_area + area_draws * (most_area - least_area)).astype(np.float32)
        # In float64, so that the last bit does not depend on the processor's exp.
        low, high = math.log(least_ratio), math.log(most_ratio)
        ratio = np.exp(low + ratio_draws * (high - low)).astype(np.float32)
        area = fraction * whole
        tried = _at_least_one(np.sqrt(np.stack([area * ratio, area / ratio])) + np.float32(0.5))
        rounded_ratio = tried[0] / tried[1]
        fits = (tried[0] <= width) & (tried[1] <= height)
        fits &= (rounded_ratio >= least_ratio) & (rounded_ratio <= most_ratio)
        sides = tried[:, fits.argmax(axis=0), np.arange(len(whole))]

        wide = np.stack([_at_least_one(height * most_ratio), height])
        tall = np.stack([width, _at_least_one(width * (1 / least_ratio))])
        shape = width / height
        full = np.stack([width, height])
        fallback = np.where(shape > most_ratio, wide, np.where(shape < least_ratio, tall, full))
        shrink = np.sqrt(np.minimum(most_area * whole / (fallback[0] * fallback[1]), np.float32(1)))
        sides = np.where(fits.any(axis=0), sides, _at_least_one(fallback * shrink))

        # An image too slim for any window of the least area gets its largest one.
        for slim in (tall, wide):
            sides = np.where(slim[0] * slim[1] < least_area * whole, slim, sides)
        return np.minimum(sides, full)


def _at_least_one(values: Floats) -> Floats:
    return np.maximum(np.floor(values), np.float32(1))
