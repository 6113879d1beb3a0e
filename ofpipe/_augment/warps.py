"""Holds rotation and affine warps. As in Pillow, a matrix leads from the output to the source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ofpipe._augment.step import (
    ChangingSizeError,
    Fill,
    Step,
    around,
    interpolation_number,
    interval,
    packed_fill,
)
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import OperationKind, Size

Matrix = tuple[Any, Any, Any, Any, Any, Any]  # numbers, or arrays with one for each sample


def centre_of(size: Size) -> tuple[float, float]:
    return size[1] / 2, size[0] / 2


def rotation(degrees: Any, centre: Sequence[float]) -> Matrix:
    """Turns counter-clockwise. It rounds as Pillow does, so that quarter turns are exact."""
    angle = -np.radians(degrees % 360)
    cos, sin = np.cos(angle).round(15), np.sin(angle).round(15)
    return _about(centre, (0, 0), cos, sin, -sin, cos)


def affine(degrees: Any, shift: Any, scale: Any, shear: Any, centre: Sequence[float]) -> Matrix:
    """Shears by degrees, turns clockwise and scales about the centre, and then shifts."""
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


class _Warp(Step):
    degrees: Any
    interpolation: Any
    center: Sequence[float] | None
    fill: Fill

    def __post_init__(self) -> None:
        interpolation_number(self.interpolation)
        packed_fill(self.fill)
        checks.settle(self, degrees=interval("degrees", around(0, self.degrees)))
        if self.center is not None:
            for value in checks.finite_numbers("center", self.center, [2]):
                interval("center", value)

    def _matrix(self, builder: ProgramBuilder, degrees: Any, centre: Sequence[float]) -> Matrix:
        return rotation(degrees, centre)

    def _draw(self, builder: ProgramBuilder) -> None:
        centre = centre_of(builder.size) if self.center is None else self.center
        matrix = self._matrix(builder, _drawn(builder, self.degrees), centre)
        how = interpolation_number(self.interpolation), packed_fill(self.fill)
        builder.add(OperationKind.WARP, *matrix, *how)


def _drawn(builder: ProgramBuilder, bounds: Sequence[float]) -> Any:
    """Draws in float32, as torchvision does: at a fixed angle, the last bits decide ties."""
    return builder.uniform(*bounds).astype(np.float32).astype(np.float64)


@dataclass(frozen=True)
class RandomRotation(_Warp):
    """Rotates counter-clockwise by a random angle.

    `degrees`, `interpolation`, `center` and `fill` are as for RandomAffine. `expand` must be
    False, since all images of a batch have one size.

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
        super().__post_init__()
        if self.expand:
            raise ChangingSizeError("a rotation with expand gives each image a size of its own")


@dataclass(frozen=True)
class RandomAffine(_Warp):
    """Rotates clockwise, shifts, scales and shears in one warp.

    Args:
        degrees: The angle lies in this (low, high), or up to one number either way.
        translate: These are the largest shifts, as shares of (width, height).
        scale: The factor lies in this (low, high).
        shear: It gives the degrees along x, as `degrees` does. Two more numbers are for y.
        interpolation: It is "nearest", "bilinear" or "bicubic".
        fill: What the warp leaves uncovered gets this level, or these three, from 0 to 255.
        center: This point stays fixed, as (x, y) in pixels. By default it is the centre.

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
        super().__post_init__()
        shares = checks.finite_numbers("translate", self.translate or (0, 0), [2])
        shear = (*checks.finite_numbers("shear", around(0, self.shear or 0), [2, 4]), 0, 0)
        checks.settle(
            self,
            translate=tuple(checks.probability("translate", share) for share in shares),
            scale=interval("scale", self.scale or 1, 1e-3),
            shear=(*interval("shear", shear[:2], -89, 89), *interval("shear", shear[2:4], -89, 89)),
        )

    def _matrix(self, builder: ProgramBuilder, degrees: Any, centre: Sequence[float]) -> Matrix:
        assert self.translate is not None and self.scale is not None
        reaches = np.multiply(self.translate, builder.size[::-1])
        shift = [builder.uniform(-reach, reach).round() for reach in reaches]
        scale = _drawn(builder, self.scale)
        shear = _drawn(builder, self.shear[:2]), _drawn(builder, self.shear[2:])
        return affine(degrees, shift, scale, shear, centre)
