"""Spec: what to make of each sample."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ofpipe._augment.schedule import Schedule
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._base import checks
from ofpipe._pipeline.fields import Field
from ofpipe._pipeline.mixing import Mixing
from ofpipe._plan.crops import Crops, Sizes, whole_windows, window_crops
from ofpipe._plan.order import Integers

# From a counter for its draws and the upright size of each image, to its crop.
Plan = Callable[[Integers, Sizes], Crops]


def whole_images(counters: Integers, sizes: Sizes) -> Crops:
    return window_crops(whole_windows(sizes))


@dataclass(frozen=True)
class OutputSpec:
    """`count` images of each sample. Copy c at position p draws with the counter p * count + c."""

    plan: Plan = whole_images
    size: tuple[int, int] | None = None  # (height, width), if the plan always gives the same
    count: int = 1
    format: PixelFormat = field(default_factory=PixelFormat)
    resampling: Resampling = field(default_factory=Resampling)
    schedule: Schedule | None = None  # of the augmentation that follows the plan


@dataclass(frozen=True)
class Spec:
    """With no output the images are checked whole, or with `headers_only` just measured."""

    outputs: tuple[OutputSpec, ...] = ()
    fields: tuple[Field, ...] = ()
    apply_exif_orientation: bool = False
    headers_only: bool = False
    needs_whole_samples: bool = False  # since a field is the image file itself
    mixing: Mixing | None = None  # for one output, which has a schedule

    def __post_init__(self) -> None:
        checks.flag("apply_exif_orientation", self.apply_exif_orientation)
