"""Rotation and affine warps. A matrix leads from the output back to the source, as in Pillow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ofpipe._augment.step import (
    ChangingSizeError,
    Step,
    around,
    interpolation_number,
    interval,
    packed_fill,
)
from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import OperationKind, Size

Matrix = tuple[Any, Any, Any, Any, Any, Any]  # numbers, or arrays with one for each sample
Fill = float | Sequence[float] | None


def centre_of(size: Size) -> tuple[float, float]:
    return size[1] / 2, size[0] / 2


def rotation(degrees: Any, centre: Sequence[float]) -> Matrix:
    """Counter-clockwise. Rounded as by Pillow, so that quarter turns are exact."""
    angle = -np.radians(degrees % 360)
    cos, sin = np.cos(angle).round(15), np.sin(angle).round(15)
    return _about(centre, (0, 0), cos, sin, -sin, cos)


def affine(degrees: Any, shift: Any, scale: Any, shear: Any, centre: Sequence[float]) -> Matrix:
    """torchvision's: shear (in degrees), turn clockwise and scale about the centre, then shift."""
    angle, slant_x, slant_y = np.radians(degrees), np.radians(shear[0]), np.radians(shear[1])
    cos, sin = np.cos(angle - slant_y), np.sin(angle - slant_y)
    slope, squeeze = np.tan(slant_x), np.cos(slant_y)
    # The inverse of a matrix whose determinant is 1 has the same four numbers.
    top = np.cos(angle) - sin * slope / squeeze, cos * slope / squeeze + np.sin(angle)
    bottom = -sin / squeeze, cos / squeeze
    return _about(centre, shift, *(value / scale for value in (*top, *bottom)))


def _about(centre: Sequence[float], shift: Any, a: Any, b: Any, d: Any, e: Any) -> Matrix:
    x, y = -centre[0] - shift[0], -centre[1] - shift[1]
    return a, b, a * x + b * y + centre[0], d, e, d * x + e * y + centre[1]


def _settle_warp(step: Any) -> None:
    interpolation_number(step.interpolation)
    packed_fill(step.fill)
    checks.settle(step, degrees=interval("degrees", around(0, step.degrees)))
    if step.center is not None:
        for value in checks.finite_numbers("center", step.center, [2]):
            interval("center", value)


def _drawn(draft: ProgramBuilder, bounds: Sequence[float]) -> Any:
    """In float32, as torchvision draws: at a fixed angle, the last bits decide ties."""
    return draft.uniform(*bounds).astype(np.float32).astype(np.float64)


def _add_warp(step: Any, draft: ProgramBuilder, matrix: Matrix) -> None:
    draft.add(
        OperationKind.WARP,
        *matrix,
        interpolation_number(step.interpolation),
        packed_fill(step.fill),
    )


@dataclass(frozen=True)
class RandomRotation(Step):
    """By (low, high) degrees counter-clockwise, or up to one number either way.

    `center` is (x, y) in pixels. `fill` is one level or three, from 0 to 255.

    Args:
        interpolation: "nearest", "bilinear" or "bicubic".
        expand: Must be False, since all images of a batch have one size.

    Example:
        steps = [ofpipe.augment.RandomRotation(15, interpolation="bilinear")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def __post_init__(self) -> None:
        _settle_warp(self)
        if self.expand:
            raise ChangingSizeError("a rotation with expand gives each image a size of its own")

    def _draw(self, draft: ProgramBuilder) -> None:
        centre = centre_of(draft.size) if self.center is None else self.center
        _add_warp(self, draft, rotation(_drawn(draft, self.degrees), centre))


@dataclass(frozen=True)
class RandomAffine(Step):
    """Rotates, shifts, scales and shears in one warp.

    Args:
        degrees: (low, high) clockwise, or up to one number either way.
        translate: The largest shifts, as shares of (width, height).
        scale: (low, high).
        shear: Degrees along x, given as `degrees` is; two more numbers are for y.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What the warp leaves uncovered: one level or three, from 0 to 255.
        center: The fixed point, as (x, y) in pixels. By default the middle.

    Example:
        steps = [ofpipe.augment.RandomAffine(10, translate=(0.1, 0.1))]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    degrees: Any
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Any = None
    interpolation: Any = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        _settle_warp(self)
        shares = checks.finite_numbers("translate", self.translate or (0, 0), [2])
        shear = (*checks.finite_numbers("shear", around(0, self.shear or 0), [2, 4]), 0, 0)
        checks.settle(
            self,
            translate=tuple(checks.probability("translate", share) for share in shares),
            scale=interval("scale", self.scale or 1, 1e-3),
            shear=(*interval("shear", shear[:2], -89, 89), *interval("shear", shear[2:4], -89, 89)),
        )

    def _draw(self, draft: ProgramBuilder) -> None:
        assert self.translate is not None and self.scale is not None
        degrees = _drawn(draft, self.degrees)
        reaches = np.multiply(self.translate, draft.size[::-1])
        shift = [draft.uniform(-reach, reach).round() for reach in reaches]
        scale = _drawn(draft, self.scale)
        shear = _drawn(draft, self.shear[:2]), _drawn(draft, self.shear[2:])
        centre = centre_of(draft.size) if self.center is None else self.center
        _add_warp(self, draft, affine(degrees, shift, scale, shear, centre))
