"""Spec: what to make of each sample."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ofpipe._augment.schedule import ProgramCache
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.pillow.rgb_conversion import AS_STORED, RgbConversion
from ofpipe._base import checks
from ofpipe._pipeline.fields import Field
from ofpipe._pipeline.mixing import Mixing
from ofpipe._pipeline.typed_fields import Boxes, Mask
from ofpipe._plan.crops import (
    FLIP,
    OFFSET,
    OUTPUT,
    Crops,
    Sizes,
    visible_windows,
    whole_windows,
    window_crops,
)
from ofpipe._plan.geometry import Padding
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats, Size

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
    schedule: ProgramCache | None = None  # of the augmentation that follows the plan
    padding: Padding = None  # then the schedule's step begins with Margins

    @property
    def final_size(self) -> Size:
        assert self.size
        return self.schedule.dry_run.size if self.schedule else self.size

    def margins(self, crops: Crops) -> Sizes:
        """The padding to the left and above."""
        assert self.size
        spare = np.asarray(self.size[::-1] - crops[:, OUTPUT], np.int32)
        return spare // 2 if self.padding == "around" else 0 * spare

    def shown_windows(self, crops: Crops) -> Floats:
        """With padding a window reaches past its image."""
        assert self.size
        left, top = self.margins(crops).T
        right = self.size[1] - crops[:, OUTPUT.start] - left
        padded = crops.copy()
        padded[:, OFFSET] -= np.column_stack([np.where(crops[:, FLIP], right, left), top])
        padded[:, OUTPUT] = self.size[::-1]
        return visible_windows(padded)


@dataclass(frozen=True)
class Spec:
    """With no output the images are checked whole, or with `headers_only` just measured."""

    outputs: tuple[OutputSpec, ...] = ()
    fields: tuple[Field, ...] = ()
    apply_exif_orientation: bool = False
    headers_only: bool = False
    needs_whole_samples: bool = False  # since a field is the image file itself
    mixing: Mixing | None = None  # for one output, which has a schedule
    targets: tuple[Mask | Boxes, ...] = ()
    to_rgb: RgbConversion = AS_STORED

    def __post_init__(self) -> None:
        checks.flag("apply_exif_orientation", self.apply_exif_orientation)
