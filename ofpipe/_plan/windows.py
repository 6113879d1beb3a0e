"""Draws random windows by OneFlow's rules, in its float32 arithmetic.

docs/loader.md lists the steps. The core has a twin of this, in plan/windows.cpp.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.crops import Sizes
from ofpipe._plan.draws import uniforms
from ofpipe._plan.order import Integers

Singles = NDArray[np.float32]

DEFAULT_AREA = (0.08, 1.0)
DEFAULT_ASPECT_RATIO = (0.75, 1.333333)


@dataclass(frozen=True)
class RandomWindows:
    area: tuple[float, float] = DEFAULT_AREA
    aspect_ratio: tuple[float, float] = DEFAULT_ASPECT_RATIO
    attempts: int = 10

    def draw(self, key: int, counters: Integers, sizes: Sizes) -> NDArray[np.int32]:
        """Returns rows of (x, y, width, height) for `sizes`, which are rows of (width, height)."""
        draws = uniforms(key, counters, 2 + 2 * self.attempts)
        full = sizes.T.astype(np.float32)
        sides, found = self._try(draws[2:], *full)
        if (rest := np.flatnonzero(~found)).size:
            sides[:, rest] = self._fallback(*full[:, rest])
        # An image too slim for any window of the least area gets its largest one.
        least = np.float32(self.area[0]) * (full[0] * full[1])
        for slim in self._tall_and_wide(*full):
            sides = np.where(slim[0] * slim[1] < least, slim, sides)
        chosen = np.minimum(sides, full).astype(np.int32)
        corner = (draws[:2] * (sizes.T - chosen + 1)).astype(np.int32)
        return np.concatenate([corner, chosen]).T

    def _try(
        self, draws: NDArray[np.float64], width: Singles, height: Singles
    ) -> tuple[Singles, NDArray[np.bool_]]:
        """Returns the sides of the first attempt that fits, and whether one did."""
        least_area, most_area = np.float32(self.area[0]), np.float32(self.area[1])
        least_ratio, most_ratio = np.float32(self.aspect_ratio[0]), np.float32(self.aspect_ratio[1])
        fraction = (least_area + draws[::2] * (most_area - least_area)).astype(np.float32)
        # In float64, so that the last bit does not depend on the processor's exp.
        low, high = math.log(least_ratio), math.log(most_ratio)
        ratio = np.exp(low + draws[1::2] * (high - low)).astype(np.float32)
        area = fraction * (width * height)
        tried = _at_least_one(np.sqrt(np.stack([area * ratio, area / ratio])) + np.float32(0.5))
        rounded_ratio = tried[0] / tried[1]
        fits = (tried[0] <= width) & (tried[1] <= height)
        fits &= (rounded_ratio >= least_ratio) & (rounded_ratio <= most_ratio)
        return tried[:, fits.argmax(axis=0), np.arange(len(width))], fits.any(axis=0)

    def _tall_and_wide(self, width: Singles, height: Singles) -> tuple[Singles, Singles]:
        least_ratio, most_ratio = np.float32(self.aspect_ratio[0]), np.float32(self.aspect_ratio[1])
        return (
            np.stack([width, _at_least_one(width * (1 / least_ratio))]),
            np.stack([_at_least_one(height * most_ratio), height]),
        )

    def _fallback(self, width: Singles, height: Singles) -> Singles:
        least_ratio, most_ratio = np.float32(self.aspect_ratio[0]), np.float32(self.aspect_ratio[1])
        tall, wide = self._tall_and_wide(width, height)
        shape, full = width / height, np.stack([width, height])
        sides = np.where(shape > most_ratio, wide, np.where(shape < least_ratio, tall, full))
        most = np.float32(self.area[1]) * (width * height)
        share = np.minimum(most / (sides[0] * sides[1]), np.float32(1))
        return _at_least_one(sides * np.sqrt(share))


def _at_least_one(values: Singles) -> Singles:
    return np.maximum(np.floor(values), np.float32(1))
