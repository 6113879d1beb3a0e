"""Checks images whole, and finds what the index and the records store about them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ofpipe._backends.image_files import pillow_files
from ofpipe._backends.image_files.deep_images import is_deep
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.host import thread_count
from ofpipe._base.threads import Workers
from ofpipe._pipeline.batches import Batch, load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import Spec
from ofpipe._records import index
from ofpipe._sources.image_list import list_of
from ofpipe._sources.interface import Source
from ofpipe._sources.samples import Integers

_COLOR_SPACES = {"1": "GRAY", "L": "GRAY", "I": "GRAY", "F": "GRAY", "P": "PALETTE"}
_MOST_CHUNKS_AT_ONCE = 8


class ImageKind(NamedTuple):
    format: str
    color_space: str
    channels: int
    is_baseline: bool  # it is a JPEG that can have seek points
    is_slow: bool = False  # it is neither that nor a PNG that the core decodes
    is_deep: bool = False  # it has more than 8 bits
    has_alpha: bool = False


class CheckResult(NamedTuple):
    """Holds the findings of a check, each under the key of its file."""

    images: dict[int, EncodedImage]  # the good ones, with size, orientation and seek points
    errors: dict[int, DataError]
    blank: dict[int, str]  # why a good image cannot be loaded without an argument
    core_pngs: set[int]  # the PNG files that the core decodes


class ImageChecker:
    """Runs the loader's pipeline without outputs. `colors` are the keywords of RgbConversion."""

    def __init__(self, num_threads: int | None, **colors: Any) -> None:
        self.to_rgb = RgbConversion(**colors)
        self._runtime = Runtime(thread_count(num_threads)).checked()
        self.engine, self.workers = self._runtime.engine, self._runtime.workers
        # These take a chunk each, so that the core checks the others while one is in Python.
        self.chunk_workers = Workers(min(self.workers.count + 1, _MOST_CHUNKS_AT_ONCE))

    def check_samples(self, source: Source, numbers: Integers, whole: bool = True) -> Batch:
        """Checks the images whole, or only their headers. A source's index keeps the findings."""
        spec = Spec(apply_exif_orientation=True, headers_only=not whole, to_rgb=self.to_rgb)
        batch = load_batch(self._runtime, spec, source, numbers)
        for error in batch.errors.values():
            if isinstance(error, MachineError):
                raise error
        return batch

    def check(
        self, files: Mapping[int, Buffer], name: Callable[[int, str], DataError], whole: bool = True
    ) -> CheckResult:
        """Checks files in memory. `name` makes the error for a file's key and a cause."""
        keys = list(files)
        source = list_of([*map(EncodedImage, files.values())], lambda i, why: name(keys[i], why))
        batch = self.check_samples(source, np.arange(len(keys)), whole)
        if not (samples := batch.samples):
            return CheckResult({}, {}, {}, set())
        good = {i: key for i, key in enumerate(keys) if i not in batch.errors}
        return CheckResult(
            {key: samples.encoded_image(i)._replace(data=files[key]) for i, key in good.items()},
            {keys[i]: error for i, error in batch.errors.items()},
            {good[i]: cause for i, cause in sorted(samples.blank.items()) if i in good},
            set(compress(keys, samples.is_png.tolist())),
        )

    def check_records(
        self, records: Sequence[Any], files: Mapping[int, Buffer], whole: bool = True
    ) -> CheckResult:
        """Checks files whose keys are the positions of their records in `records`."""
        return self.check(files, lambda i, cause: records[i].error(cause), whole)

    def kind_of(self, image: EncodedImage, is_core_png: bool) -> ImageKind:
        """Describes an image that has passed the check."""
        if channels := image.components:
            return ImageKind("JPEG", "GRAY" if channels == 1 else "RGB", channels, True)
        with pillow_files.open_image(image.data) as opened:
            mode = opened.mode.partition(";")[0]
            name = "JPEG" if opened.format == "MPO" else str(opened.format)
            # Without the core, this is as near as Pillow can tell.
            is_plain = name == "JPEG" and mode != "CMYK" and not opened.info.get("progressive")
            is_baseline = is_plain and self.engine is None
            color_space, channels = _COLOR_SPACES.get(mode, mode), len(opened.getbands())
            is_slow = not (is_baseline or is_core_png)
            odd = is_deep(opened, image.data), opened.has_transparency_data
            return ImageKind(name, color_space, channels, is_baseline, is_slow, *odd)


def index_entry(framed: bytes, offsets: tuple[int, int, int], image: EncodedImage | None) -> bytes:
    """Packs a record's entry, given its checked image and the offsets of `locate_image`."""
    if image is None or offsets == (0, 0, 0):
        return index.pack_entry(framed)
    size = image.width, image.height
    return index.pack_entry(framed, offsets, size, image.orientation, bytes(image.seek_points))
