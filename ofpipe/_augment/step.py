"""Step, and the checks of the settings that several steps share."""

import numbers
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import WARP_INTERPOLATIONS

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic", "nearest-exact": "nearest"}


class ChangingSizeError(ValueError):
    """A step gives each image a size of its own, so Python could not run it either."""


class Step(ABC):
    """Holds settings. A loader draws from it and does the work."""

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(
            f"ofpipe's {type(self).__name__} only holds settings for a loader's kernels, so it "
            "cannot be called, or stand within a step that runs in Python: take torchvision's there"
        )

    @abstractmethod
    def _draw(self, draft: ProgramBuilder) -> None:
        """Adds its operations for the draft's samples."""


def interpolation_number(value: Any) -> int:
    """From a name, torchvision's InterpolationMode or Pillow's constant."""
    plain = getattr(value, "value", value)
    name = _PILLOW_FILTERS.get(plain, plain)
    return WARP_INTERPOLATIONS.index(checks.choice("interpolation", name, WARP_INTERPOLATIONS))


def packed_fill(fill: Any, name: str = "fill") -> int:
    levels = checks.finite_numbers(name, 0 if fill is None else fill, [1, 3])
    red, green, blue = np.broadcast_to(levels, 3).clip(0, 255).astype(int).tolist()
    return int(red | green << 8 | blue << 16)


def interval(name: str, value: Any, least: float = -1e9, most: float = 1e9) -> tuple[float, float]:
    """From (low, high), or from one number that is both."""
    low, high = (checks.finite_numbers(name, value, [1, 2]) * 2)[:2]
    if not least <= low <= high <= most:
        raise ValueError(
            f"{name} must be (low, high) within {least:g} and {most:g}, not {value!r:.80}"
        )
    return low, high


def around(centre: float, value: Any, least: float = -np.inf) -> Any:
    """As in torchvision, one number is the distance to either side."""
    if not isinstance(value, numbers.Real):
        return value
    return max(centre - float(value), least), centre + float(value)
