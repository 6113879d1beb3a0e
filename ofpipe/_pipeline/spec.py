"""Describes what to make of each sample."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ofpipe._augment.program_cache import ProgramCache
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import AS_STORED, RgbConversion
from ofpipe._base import checks
from ofpipe._pipeline.fields import Field
from ofpipe._pipeline.mixing import Mixing
from ofpipe._pipeline.typed_fields import Boxes, Mask
from ofpipe._plan import crops as planning
from ofpipe._plan.crops import FLIP, OFFSET, OUTPUT, Crops, Sizes
from ofpipe._plan.following import without_turns
from ofpipe._plan.geometry import Padding
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats, Programs, Size
from ofpipe._sources.samples import SampleTable


def _whole_images(counters: Integers, sizes: Sizes) -> Crops:
    return planning.window_crops(planning.whole_windows(sizes))


@dataclass(frozen=True)
class OutputSpec:
    """Asks for `count` images of each sample. Copy c at position p draws by p * count + c."""

    # It gets each image's counter for its draws and its upright size, and returns the crops.
    plan: Callable[[Integers, Sizes], Crops] = _whole_images
    size: tuple[int, int] | None = None  # (height, width), if the plan always gives the same
    count: int = 1
    format: PixelFormat = field(default_factory=PixelFormat)
    resampling: Resampling = field(default_factory=Resampling)
    program_cache: ProgramCache | None = None  # of the augmentation that follows the plan
    padding: Padding = None  # with it, each program starts by padding the image

    @property
    def final_size(self) -> Size:
        """Returns the images' (height, width) after augmentation."""
        assert self.size
        return self.program_cache.dry_run.size if self.program_cache else self.size

    def margins(self, crops: Crops) -> Sizes:
        """Returns the padding to the left of each image and above it."""
        assert self.size
        spare = np.asarray(self.size[::-1] - crops[:, OUTPUT], np.int32)
        return spare // 2 if self.padding == "around" else 0 * spare

    def shown_windows(self, crops: Crops) -> Floats:
        """Returns the window that each output shows, which with padding reaches past the image."""
        assert self.size
        left, top = self.margins(crops).T
        right = self.size[1] - crops[:, OUTPUT.start] - left
        padded = crops.copy()
        padded[:, OFFSET] -= np.column_stack([np.where(crops[:, FLIP], right, left), top])
        padded[:, OUTPUT] = self.size[::-1]
        return planning.visible_windows(padded)


class OutputGeometry(NamedTuple):
    """Holds the crop and the program of each image of one output, which its targets follow."""

    crops: Crops
    programs: Programs | None
    size: Size

    def sizes_and_crops(self, samples: SampleTable, upright: bool) -> tuple[Any, Crops]:
        """Returns the size of the image that each sample's target was drawn on, and its crop."""
        stored = samples.size, self.crops[samples.row]
        return without_turns(*stored) if upright else stored


@dataclass(frozen=True)
class Spec:
    """Says what a batch holds. With no output the images are only checked."""

    outputs: tuple[OutputSpec, ...] = ()
    fields: tuple[Field, ...] = ()
    apply_exif_orientation: bool = False
    headers_only: bool = False  # the images are only measured
    needs_whole_samples: bool = False  # since a field is the image file itself
    mixing: Mixing | None = None  # for one output, which has programs
    targets: tuple[Mask | Boxes, ...] = ()
    to_rgb: RgbConversion = AS_STORED

    def __post_init__(self) -> None:
        checks.flag("apply_exif_orientation", self.apply_exif_orientation)
