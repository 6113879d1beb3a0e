"""Defines what a step is, and checks the settings that several steps share."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import WARP_INTERPOLATIONS, OperationKind

Fill = float | Sequence[float] | None

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic", "nearest-exact": "nearest"}


class ChangingSizeError(ValueError):
    """Says that a step gives each image a size of its own, so Python could not run it either."""


class Step(ABC):
    """Holds settings. A loader draws from it and does the work."""

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(
            f"ofpipe's {type(self).__name__} only holds settings for a loader's kernels, so it "
            "cannot be called, or stand within a step that runs in Python: take torchvision's there"
        )

    @abstractmethod
    def _draw(self, builder: ProgramBuilder) -> None:
        """Adds its operations for the builder's samples."""


class Sometimes(Step):
    """Adds one fixed operation with probability `p`."""

    p: float
    _kind: OperationKind

    def __post_init__(self) -> None:
        checks.probability("p", self.p)
        self._argument()

    def _argument(self) -> float:
        return 0

    def _draw(self, builder: ProgramBuilder) -> None:
        builder.where(builder.chance(self.p)).add(self._kind, self._argument())


def interpolation_number(value: Any) -> int:
    """Returns the core's number for a name, an InterpolationMode or a constant of Pillow's."""
    plain = getattr(value, "value", value)
    name = _PILLOW_FILTERS.get(plain, plain)
    return WARP_INTERPOLATIONS.index(checks.choice("interpolation", name, WARP_INTERPOLATIONS))


def packed_fill(fill: Any, name: str = "fill") -> int:
    levels = checks.finite_numbers(name, 0 if fill is None else fill, [1, 3])
    red, green, blue = np.broadcast_to(levels, 3).clip(0, 255).astype(int).tolist()
    return int(red | green << 8 | blue << 16)


def number(name: str, value: Any, least: float = -1e9) -> float:
    return interval(name, checks.finite_numbers(name, value, [1]), least)[0]


def interval(name: str, value: Any, least: float = -1e9, most: float = 1e9) -> tuple[float, float]:
    """Returns (low, high) from such a pair, or from one number that is both."""
    low, high = (checks.finite_numbers(name, value, [1, 2]) * 2)[:2]
    if not least <= low <= high <= most:
        raise ValueError(
            f"{name} must be (low, high) within {least:g} and {most:g}, not {value!r:.80}"
        )
    return low, high


def around(centre: float, value: Any, least: float = -np.inf) -> Any:
    """Turns one number into the range of that distance to either side, as torchvision does."""
    if not isinstance(value, numbers.Real):
        return value
    return max(centre - float(value), least), centre + float(value)
