"""How an output's pixels are resampled and stored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ofpipe._base import checks

COLORS = ("RGB", "BGR", "GRAY")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos", "box")
# NumPy has no bfloat16, so those bits travel as integers.
STORED_AS = {"uint8": "u1", "float32": "f4", "float16": "f2", "bfloat16": "i2"}


@dataclass(frozen=True)
class Resampling:
    """With `antialias` as Pillow resizes; without, as torch's interpolate does."""

    interpolation: str = "bilinear"
    antialias: bool = True
    reducing_gap: float | None = None  # a back end may decode smaller, down to this many outputs

    def __post_init__(self) -> None:
        checks.choice("interpolation", self.interpolation, INTERPOLATIONS)
        checks.settle(self, antialias=checks.flag("antialias", self.antialias))
        if self.interpolation in ("lanczos", "box") and not self.antialias:
            raise ValueError(f"{self.interpolation} is Pillow's, so it needs antialias=True")
        if self.reducing_gap is None:
            return
        (gap,) = checks.finite_numbers("reducing_gap", self.reducing_gap, [1])
        if gap < 1:
            raise ValueError(f"reducing_gap must be None or at least 1, not {gap}")
        if self.interpolation == "nearest" or not self.antialias:
            raise ValueError(
                "reducing_gap smooths, so it needs antialias=True, and cannot be nearest"
            )
        checks.settle(self, reducing_gap=gap)


@dataclass(frozen=True)
class PixelFormat:
    """Float values are sample * scale + bias, in float32; uint8 ones are the samples."""

    color: str = "RGB"
    dtype: str = "uint8"
    channels_last: bool = True
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    bias: tuple[float, ...] = (0.0, 0.0, 0.0)
    # Every channel holds Pillow's convert("L") of the RGB image. Else GRAY is a JPEG's own luma.
    gray_from_rgb: bool = False
    clips_16_bit: bool = False  # as Pillow's convert("RGB") does; else the high byte is kept

    @property
    def channels(self) -> int:
        return 1 if self.color == "GRAY" else 3

    def normalized(self, mean: Sequence[float], std: Sequence[float]) -> "PixelFormat":
        """For (sample / 255 - mean) / std, with one value for all channels or one for each."""
        means, stds = np.broadcast_to(mean, 3), np.broadcast_to(std, 3)
        with np.errstate(all="ignore"):
            scale, bias = np.array([1 / (255 * stds), -means / stds], np.float32).tolist()
        if min(std) <= 0 or not all(map(math.isfinite, scale + bias)):
            raise ValueError(f"std must be above 0, not {tuple(std)}")
        return replace(self, scale=tuple(scale), bias=tuple(bias))

    def shape(self, width: int, height: int) -> tuple[int, int, int]:
        return (
            (height, width, self.channels) if self.channels_last else (self.channels, height, width)
        )
