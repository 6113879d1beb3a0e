"""Checks images whole, and finds what the index and the records store about them."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ofpipe._backends.pillow import pillow_files
from ofpipe._backends.pillow.deep_images import is_deep
from ofpipe._backends.pillow.rgb_conversion import AS_STORED, RgbConversion
from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.host import thread_count
from ofpipe._base.ordered_map import OrderedMap
from ofpipe._base.threads import Workers
from ofpipe._pipeline.batches import Batch, load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import Spec
from ofpipe._records import index
from ofpipe._sources.image_list import list_of
from ofpipe._sources.interface import Source
from ofpipe._sources.samples import Integers

T = TypeVar("T")
R = TypeVar("R")

_COLOR_SPACES = {"1": "GRAY", "L": "GRAY", "I": "GRAY", "F": "GRAY", "P": "PALETTE"}
_MOST_CHUNKS_AT_ONCE = 8


class ImageKind(NamedTuple):
    format: str
    color_space: str
    channels: int
    is_baseline: bool  # a JPEG that can have seek points
    is_deep: bool = False  # it has more than 8 bits
    has_alpha: bool = False


class Checked(NamedTuple):
    """Each by the key of its file."""

    images: dict[int, EncodedImage]  # the good ones, with size, orientation and seek points
    errors: dict[int, DataError]
    blank: dict[int, str]  # why those of the good ones cannot be loaded without an argument


class ImageChecker:
    def __init__(self, num_threads: int | None, to_rgb: RgbConversion = AS_STORED) -> None:
        self._to_rgb = to_rgb
        self._runtime = Runtime(thread_count(num_threads)).checked()
        self.engine, self.workers = self._runtime.engine, self._runtime.workers
        self._chunk_workers = Workers(min(self.workers.count + 1, _MOST_CHUNKS_AT_ONCE))

    def check(
        self, files: Mapping[int, Buffer], name: Callable[[int, str], DataError], whole: bool = True
    ) -> Checked:
        """`name` makes the error for a key and a cause. A fault of the machine raises."""
        keys = list(files)
        source = list_of([*map(EncodedImage, files.values())], lambda i, why: name(keys[i], why))
        spec = Spec(apply_exif_orientation=True, headers_only=not whole, to_rgb=self._to_rgb)
        batch = self._checked(spec, source, np.arange(len(keys)))
        images = {
            key: batch.samples.encoded_image(i)._replace(data=files[key])
            for i, key in enumerate(keys)
            if batch.samples and i not in batch.errors
        }
        blank = sorted(batch.samples.blank.items()) if batch.samples else []
        return Checked(
            images,
            {keys[i]: error for i, error in batch.errors.items()},
            {keys[i]: cause for i, cause in blank if i not in batch.errors},
        )

    def check_samples(self, source: Source, numbers: Integers) -> Batch:
        """A source that keeps an index learns their seek points by it."""
        return self._checked(Spec(apply_exif_orientation=True), source, numbers)

    def _checked(self, spec: Spec, source: Source, numbers: Integers) -> Batch:
        batch = load_batch(self._runtime, spec, source, numbers)
        for error in batch.errors.values():
            if isinstance(error, MachineError):
                raise error
        return batch

    def check_records(
        self, records: Sequence[Any], files: Mapping[int, Buffer], whole: bool = True
    ) -> Checked:
        """For files by the position of their Record."""
        return self.check(files, lambda i, cause: records[i].error(cause), whole)

    def kind_of(self, image: EncodedImage) -> ImageKind:
        """Of an image that has passed the check."""
        if channels := image.components:
            return ImageKind("JPEG", "GRAY" if channels == 1 else "RGB", channels, True)
        with pillow_files.open_image(image.data) as opened:
            mode = opened.mode.partition(";")[0]
            name = "JPEG" if opened.format == "MPO" else str(opened.format)
            # Without the core, this is as near as Pillow can tell.
            is_plain = name == "JPEG" and mode != "CMYK" and not opened.info.get("progressive")
            is_baseline = is_plain and self.engine is None
            color_space, channels = _COLOR_SPACES.get(mode, mode), len(opened.getbands())
            odd = is_deep(opened, image.data), opened.has_transparency_data
            return ImageKind(name, color_space, channels, is_baseline, *odd)

    def overlapped(self, work: Callable[[T], R], chunks: Iterable[T]) -> Generator[R, None, None]:
        """The results in order. While one chunk is in Python, the core checks the others."""
        return OrderedMap(work, chunks, self._chunk_workers).results()


def index_entry(framed: bytes, place: tuple[int, int, int], image: EncodedImage | None) -> bytes:
    """`image` is None unless the record has one that passed the check."""
    if image is None or place == (0, 0, 0):
        return index.pack_entry(framed)
    size = image.width, image.height
    return index.pack_entry(framed, place, size, image.orientation, bytes(image.seek_points))
