"""Computes which source pixels make each resized one, with OpenCV's weights and roundings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
TapWeights = NDArray[np.float32]
# A rule takes the source's length, the outputs' numbers, and the new over the old length.
# It returns each output's first source pixel and its weights.
TapRule = Callable[[int, Doubles, float], tuple[Doubles, Doubles | TapWeights]]

_FIXED_ONE = 2048
_LEAST_SHARE = 1e-3  # of a pixel, for "area" to count it


@dataclass(frozen=True, eq=False)
class ResizeTaps:
    """Makes output i the sum of weights[i, t] * source[first[i] + t], with edges repeated."""

    length: int  # of the source
    first: NDArray[np.int32]
    weights: TapWeights

    @property
    def outputs(self) -> int:
        return len(self.first)

    @property
    def count(self) -> int:
        """Tells how many taps each output has."""
        return int(self.weights.shape[1])

    @cached_property
    def sources(self) -> NDArray[np.int64]:
        """Returns the source pixel of each tap and output."""
        return (self.first + np.arange(self.count)[:, None]).clip(0, self.length - 1)

    @cached_property
    def packed(self) -> bytes:
        """Returns the taps in the layout of TapTable in ofpipe/_core/pixels/resampler.h."""
        return np.column_stack([self.first, self.weights.view(np.int32)]).tobytes()


class Rounding(NamedTuple):
    """Says how sums become pixels, as its twin does in ofpipe/_core/kernels/kernels.h."""

    fixed_point: bool = False
    scale: float = 1.0
    bias: float = 0.0


class ResizeSteps(NamedTuple):
    across: ResizeTaps
    down: ResizeTaps
    rounding: Rounding


_PLAIN, _FIXED = Rounding(), Rounding(fixed_point=True)


def resize_steps(
    method: str, old: tuple[int, int], new: tuple[int, int], is_uint8: bool
) -> ResizeSteps:
    """Returns the taps and rounding that OpenCV takes from one (width, height) to another."""
    (width, height), (new_width, new_height) = old, new
    if method == "auto":
        method = "bilinear" if new_width * new_height >= width * height else "area"
    is_half = (width, height) == (2 * new_width, 2 * new_height)
    rule: TapRule
    rounding = _PLAIN
    if old == new or method == "nearest":
        rule = _nearest
    elif method == "bicubic":
        rule = _cubic
    elif is_half:  # ties go up
        rule, rounding = _box, Rounding(scale=0.25, bias=0.125 if is_uint8 else 0)
    elif method == "bilinear" or new_width > width or new_height > height:
        rule = _linear if method == "bilinear" else _growing_area
        rounding = _FIXED if is_uint8 else _PLAIN
    elif width % new_width == 0 and height % new_height == 0:
        rule, rounding = _box, Rounding(scale=new_width * new_height / (width * height))
    else:
        rule = _area
    fixed = rounding.fixed_point
    return ResizeSteps(
        _taps(rule, width, new_width, fixed, fixed),
        _taps(rule, height, new_height, fixed, False),
        rounding,
    )


@lru_cache(maxsize=2048)  # a dataset's windows have some hundreds of lengths
def _taps(rule: TapRule, old: int, new: int, fixed_point: bool, merge_edges: bool) -> ResizeTaps:
    first, exact = rule(old, np.arange(new, dtype=np.float64), new / old)
    weights = exact.astype(np.float32, order="C")
    if merge_edges:  # two weights for one pixel can round to another sum than a single one
        weights[(first < 0) | (first >= old - 1)] = 1, 0
    if fixed_point:
        weights = np.rint(weights * _FIXED_ONE)
    return ResizeTaps(old, first.astype(np.int32), weights)


def _nearest(length: int, outputs: Doubles, growth: float) -> tuple[Doubles, Doubles]:
    return np.floor(outputs * (1 / growth)), np.ones((len(outputs), 1))


def _box(length: int, outputs: Doubles, growth: float) -> tuple[Doubles, Doubles]:
    side = length // len(outputs)
    return outputs * side, np.ones((len(outputs), side))


def _left_of_centres(outputs: Doubles, growth: float) -> tuple[Doubles, TapWeights]:
    """Returns the source pixel at or before each output's centre, and how far before it is."""
    centres = ((outputs + 0.5) * (1 / growth) - 0.5).astype(np.float32)
    return np.floor(centres).astype(np.float64), centres - np.floor(centres)


def _linear(length: int, outputs: Doubles, growth: float) -> tuple[Doubles, TapWeights]:
    left, past = _left_of_centres(outputs, growth)
    return left, np.column_stack([1 - past, past])


def _cubic(length: int, outputs: Doubles, growth: float) -> tuple[Doubles, Doubles]:
    left, past = _left_of_centres(outputs, growth)
    distance = np.abs(past[:, None] - np.arange(-1.0, 3.0))
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = -0.75 * (distance - 1) * (distance - 2) ** 2
    return left - 1, np.where(distance < 1, near, far)


def _growing_area(length: int, outputs: Doubles, growth: float) -> tuple[Doubles, TapWeights]:
    left = np.floor(outputs * (1 / growth))
    past = np.maximum(outputs + 1 - (left + 1) * growth, 0).astype(np.float32) % np.float32(1)
    return left, np.column_stack([1 - past, past])


def _area(length: int, outputs: Doubles, growth: float) -> tuple[Doubles, Doubles]:
    step = 1 / growth
    starts = outputs[:, None] * step
    first = np.ceil(starts)
    first -= first - starts > _LEAST_SHARE
    pixels = first + np.arange(int(step) + 2)
    shares = np.minimum(starts + step - pixels, np.minimum(pixels + 1 - starts, 1))
    shares[(shares <= _LEAST_SHARE) | (pixels >= length)] = 0
    used = np.flatnonzero(shares.any(axis=0))[-1] + 1
    return first[:, 0], shares[:, :used] / np.minimum(step, length - starts)
