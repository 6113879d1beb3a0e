"""Checks images whole, and finds what the index and the records store about them."""

import io
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple, TypeVar

from PIL import Image

from ofpipe import _core
from ofpipe._backends.choice import choose
from ofpipe._backends.interface import Failures
from ofpipe._backends.native import survey
from ofpipe._backends.pillow import PillowBackend
from ofpipe._base.host import thread_count
from ofpipe._base.threads import Workers
from ofpipe._records import index
from ofpipe._records.record import Buffer, EncodedImage

T = TypeVar("T")
R = TypeVar("R")

_COLOR_SPACES = {"1": "GRAY", "L": "GRAY", "I": "GRAY", "F": "GRAY", "P": "PALETTE"}
_MOST_CHUNKS_AT_ONCE = 8


class ImageKind(NamedTuple):
    format: str
    color_space: str
    channels: int
    is_baseline: bool  # a JPEG that the native core decodes


class ImageChecker:
    def __init__(self, num_threads: int | None) -> None:
        choice = choose("auto", thread_count(num_threads))
        self.engine: _core.Engine | None = choice.engine
        self.workers = choice.workers
        self._backend, self._pillow = choice.backend, PillowBackend(choice.workers)
        self._chunk_workers = Workers(min(self.workers.count + 1, _MOST_CHUNKS_AT_ONCE))

    def check(self, images: Sequence[EncodedImage]) -> Failures:
        """Fills in size, orientation and, for the native core's images, seek points."""
        failures = self._backend.inspect(images, with_orientation=True)
        unwalked = [
            i for i, image in enumerate(images) if not image.seek_points and i not in failures
        ]
        return failures | self._pillow.check_whole(images, unwalked)

    def read_headers(self, images: Sequence[EncodedImage]) -> Failures:
        """Fills in size and orientation, and looks no further."""
        return self._pillow.inspect(images, with_orientation=True)

    def kind_of(self, image: EncodedImage) -> ImageKind:
        """Of an image whose header is sound."""
        probe = EncodedImage(image.data)
        if self.engine and not image.seek_points:
            survey(self.engine, [probe], [0], bytes_per_point=0)
        if image.seek_points or probe.width:
            channels = _component_count(image.data)
            return ImageKind("JPEG", "GRAY" if channels == 1 else "RGB", channels, True)
        with Image.open(io.BytesIO(image.data)) as opened:
            mode = opened.mode.partition(";")[0]
            name = "JPEG" if opened.format == "MPO" else str(opened.format)
            # Without the core, this is as near as Pillow can tell.
            is_plain = name == "JPEG" and mode != "CMYK" and not opened.info.get("progressive")
            is_baseline = is_plain and self.engine is None
            return ImageKind(
                name, _COLOR_SPACES.get(mode, mode), len(opened.getbands()), is_baseline
            )

    def overlapped(self, work: Callable[[T], R], chunks: Iterable[T]) -> Generator[R, None, None]:
        """The results in order. While one chunk is in Python, the core checks the others."""
        running: deque[Future[R]] = deque()
        try:
            for chunk in chunks:
                running.append(self._chunk_workers.submit(partial(work, chunk)))
                if len(running) > self._chunk_workers.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            wait([future for future in running if not future.cancel()])


def _component_count(jpeg: Buffer) -> int:
    """Of a JPEG that the core accepts. Pillow is slower at this, and refuses some of them."""
    at = 2
    while jpeg[at + 1] not in (0xC0, 0xC1):
        at += 1 if jpeg[at + 1] == 0xFF else 2 + (jpeg[at + 2] << 8 | jpeg[at + 3])
    return jpeg[at + 9]


def index_entry(framed: bytes, place: tuple[int, int, int], image: EncodedImage | None) -> bytes:
    """`image` is None unless the record has one that passed the check."""
    if image is None or place == (0, 0, 0):
        return index.pack_entry(framed)
    size = image.width, image.height
    return index.pack_entry(framed, place, size, image.orientation, bytes(image.seek_points))
