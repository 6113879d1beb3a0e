"""What the loader and the modules know of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.canvas import Canvas, HostCanvas, PixelFormat
from ofpipe._base import checks
from ofpipe._base.limits import limits
from ofpipe._base.memory import BufferPool
from ofpipe._plan.crops import Crops, Sizes
from ofpipe._records.record import EncodedImage

Failures = dict[int, str]  # the cause, by the image's position in the call

INTERPOLATIONS = ("nearest", "bilinear", "bicubic")


@dataclass(frozen=True)
class Resampling:
    """With `antialias` as Pillow resizes; without, as torch's interpolate does."""

    interpolation: str = "bilinear"
    antialias: bool = True
    reducing_gap: float | None = None  # a back end may decode smaller, down to this many outputs


def checked_resampling(
    interpolation: str, antialias: bool, reducing_gap: float | None
) -> Resampling:
    checks.choice("interpolation", interpolation, INTERPOLATIONS)
    antialias = checks.flag("antialias", antialias)
    if reducing_gap is not None:
        (reducing_gap,) = checks.finite_numbers("reducing_gap", reducing_gap, [1])
        if reducing_gap < 1:
            raise ValueError(f"reducing_gap must be None or at least 1, not {reducing_gap}")
        if interpolation == "nearest" or not antialias:
            raise ValueError(
                "reducing_gap smooths, so it needs antialias=True, and bilinear or bicubic"
            )
    return Resampling(interpolation, antialias, reducing_gap)


@dataclass
class Outcome:
    failures: Failures = field(default_factory=dict)
    fallbacks: list[int] = field(default_factory=list)  # the images that went to Pillow


class Backend(ABC):
    """Draws no random number, and may be called from several threads at once."""

    name: str

    def __init__(self, device: str = "cpu") -> None:
        self._upload_to = None if device == "cpu" else device
        self._buffers = BufferPool(kept=16)

    def inspect(self, images: Sequence[EncodedImage], with_orientation: bool) -> Failures:
        """Fills in each image's size, and whatever else `decode` needs. Must come before it."""
        failures = self._inspect(images, with_orientation)
        most = limits.max_image_pixels
        for i, image in enumerate(images):
            if image.width * image.height > most:
                subject = f"the image has {image.width:,} x {image.height:,} pixels"
                failures[i] = limits.refusal("max_image_pixels", subject)
        return failures

    @abstractmethod
    def _inspect(self, images: Sequence[EncodedImage], with_orientation: bool) -> Failures: ...

    def canvas(self, sizes: Sizes, pixel_format: PixelFormat) -> Canvas:
        """Room for one output image per row of (width, height)."""
        if self._upload_to:
            from ofpipe._backends.device_canvas import UploadCanvas  # imports torch

            return UploadCanvas(sizes, pixel_format, self._upload_to)
        return HostCanvas(sizes, pixel_format, self._buffers.take)

    @abstractmethod
    def decode(
        self,
        images: Sequence[EncodedImage],
        crops: Crops,
        resampling: Resampling,
        canvas: Canvas,
        rows: NDArray[np.int64],
    ) -> Outcome:
        """Writes crops[i] of images[i] to rows[i] of a canvas that this back end made."""


def upright_sizes(
    images: Sequence[EncodedImage], with_orientation: bool
) -> tuple[Sizes, NDArray[np.int32]]:
    """Each inspected image's (width, height) once it is turned, and the orientation to apply."""
    facts = [
        (image.width, image.height, image.orientation if with_orientation else 1)
        for image in images
    ]
    table = np.array(facts, np.int32).reshape(-1, 3)
    return turn_sizes(table[:, :2], table[:, 2]), table[:, 2]


def turn_sizes(sizes: Sizes, orientations: NDArray[np.int32]) -> Sizes:
    return np.where(orientations[:, None] >= 5, sizes[:, ::-1], sizes)
