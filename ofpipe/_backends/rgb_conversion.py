"""How images with more than 8 bits, or with alpha, become 8-bit RGB."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RgbConversion:
    """Holds the arguments `bit_depth`, `value_range` and `background`."""

    bit_depth: int | None = None
    value_range: tuple[float, float] | None = None
    background: Any = None
