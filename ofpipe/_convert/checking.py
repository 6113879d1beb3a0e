"""Checks images whole, and finds what the index stores about them."""

from collections.abc import Sequence

from ofpipe import _checks, _core
from ofpipe._backends.choice import choose
from ofpipe._backends.interface import Failures
from ofpipe._backends.pillow import PillowBackend
from ofpipe._host import default_thread_count
from ofpipe._records import index
from ofpipe._records.record import EncodedImage


class ImageChecker:
    def __init__(self, num_threads: int | None) -> None:
        threads = default_thread_count() if num_threads is None else num_threads
        choice = choose("auto", _checks.integer("num_threads", threads, 1, 1024))
        self.engine: _core.Engine | None = choice.engine
        self.workers = choice.workers
        self._backend, self._pillow = choice.backend, PillowBackend(choice.workers)

    def check(self, images: Sequence[EncodedImage]) -> Failures:
        """Fills in size, orientation and, for the native core's images, seek points."""
        failures = self._backend.inspect(images, with_orientation=True)
        unwalked = [
            i for i, image in enumerate(images) if not image.seek_points and i not in failures
        ]
        return failures | self._pillow.check_whole(images, unwalked)


def index_entry(framed: bytes, place: tuple[int, int, int], image: EncodedImage | None) -> bytes:
    """`image` is None unless the record has one that passed the check."""
    if image is None or place == (0, 0, 0):
        return index.pack_entry(framed)
    size = image.width, image.height
    return index.pack_entry(framed, place, size, image.orientation, bytes(image.seek_points))
