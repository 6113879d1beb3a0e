"""Describes how an output's pixels are resampled and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ofpipe._base import checks

COLORS = ("RGB", "BGR", "GRAY")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos", "box")
# NumPy has no bfloat16, so those bits travel as integers.
STORED_AS = {"uint8": "u1", "float32": "f4", "float16": "f2", "bfloat16": "i2"}

_LEVELS = np.arange(256, dtype=np.float32)


@dataclass(frozen=True)
class Resampling:
    """Says how to resize: as Pillow does with `antialias`, and else as torch's interpolate does."""

    interpolation: str = "bilinear"
    antialias: bool = True
    reducing_gap: float | None = None  # allows decoding smaller, down to this times the output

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
    """Says how pixels are stored. In a float dtype, each level becomes its value in `table`."""

    color: str = "RGB"
    dtype: str = "uint8"
    channels_last: bool = True
    # Bytes, so that a format can be compared and hashed.
    table_bytes: bytes = field(default=_LEVELS.tobytes() * 3, repr=False)
    # Every channel holds Pillow's convert("L") of the RGB image. Else GRAY is a JPEG's own luma.
    gray_from_rgb: bool = False

    @property
    def channels(self) -> int:
        return 1 if self.color == "GRAY" else 3

    @property
    def table(self) -> NDArray[np.float32]:
        """Returns the value of each level by output channel, in the shape (3, 256)."""
        return np.frombuffer(self.table_bytes, np.float32).reshape(3, 256)

    def with_table(self, table: ArrayLike) -> "PixelFormat":
        """Returns this format with 256 other finite values, for all channels or for each."""
        values = np.broadcast_to(np.asarray(table, np.float32), (3, 256))
        return replace(self, table_bytes=values.tobytes())

    def normalized(self, mean: Sequence[float], std: Sequence[float]) -> "PixelFormat":
        """Returns this format with the very values of torchvision's ToTensor and Normalize."""
        with np.errstate(all="ignore"):
            means, stds = (np.array(each, np.float32).reshape(-1, 1) for each in (mean, std))
            table = (_LEVELS / np.float32(255) - means) / stds
        if min(std) <= 0 or not np.isfinite(table).all():
            raise ValueError(f"std must be above 0, not {tuple(std)}")
        return self.with_table(table)

    def scale_and_bias(self) -> NDArray[np.float32]:
        """Returns the line through the ends of each channel's table, in the shape (2, channels)."""
        first, last = self.table[: self.channels, [0, 255]].T
        return np.stack([(last - first) / np.float32(255), first])

    def shape(self, width: int, height: int) -> tuple[int, int, int]:
        if self.channels_last:
            return height, width, self.channels
        return self.channels, height, width
