"""The Pillow back end: every format, no compiler needed, and the reference for the others."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends import pillow_files
from ofpipe._backends.canvas import Canvas
from ofpipe._backends.interface import Backend, Failures, Outcome, Resampling
from ofpipe._backends.pillow_files import BadImageError
from ofpipe._backends.pillow_resize import apply_crop
from ofpipe._base.threads import Workers
from ofpipe._plan.crops import Crops
from ofpipe._records.record import EncodedImage


class PillowBackend(Backend):
    """The methods that take `chosen` work on those positions only, for other back ends."""

    name = "pillow"

    def __init__(self, workers: Workers, device: str = "cpu") -> None:
        super().__init__(device)
        self._workers = workers

    def _inspect(self, images: Sequence[EncodedImage], with_orientation: bool) -> Failures:
        return self.inspect_some(images, range(len(images)), with_orientation)

    def inspect_some(
        self, images: Sequence[EncodedImage], chosen: Sequence[int], with_orientation: bool
    ) -> Failures:
        failures = {}
        for i in chosen:  # header parsing is Python code, which threads would not speed up
            image = images[i]
            if not image.width or (with_orientation and not image.orientation):
                try:
                    header = pillow_files.read_header(image.data, with_orientation)
                    image.width, image.height, image.orientation = header
                except BadImageError as error:
                    failures[i] = str(error)
        return failures

    def decode(
        self,
        images: Sequence[EncodedImage],
        crops: Crops,
        resampling: Resampling,
        canvas: Canvas,
        rows: NDArray[np.int64],
    ) -> Outcome:
        everything = range(len(images))
        return Outcome(self.decode_some(images, everything, crops, resampling, canvas, rows))

    def decode_some(
        self,
        images: Sequence[EncodedImage],
        chosen: Sequence[int],
        crops: Crops,
        resampling: Resampling,
        canvas: Canvas,
        rows: NDArray[np.int64],
    ) -> Failures:
        # Several crops of one image share its decoding.
        crops_of: dict[int, list[int]] = {}
        for i in chosen:
            crops_of.setdefault(id(images[i]), []).append(i)

        def work(first: int) -> None:
            image = images[first]
            decoded = pillow_files.decode(image.data, gray=canvas.format.color == "GRAY")
            if decoded.size != (image.width, image.height):
                expected = f"{image.width} x {image.height}"
                raise BadImageError(f"corrupt: the image is not {expected}, as its header says")
            for i in crops_of[id(image)]:
                canvas.put(int(rows[i]), apply_crop(decoded, crops[i].tolist(), resampling))

        failures = self._attempt(work, [shared[0] for shared in crops_of.values()])
        return {i: cause for first, cause in failures.items() for i in crops_of[id(images[first])]}

    def check_whole(self, images: Sequence[EncodedImage], chosen: Sequence[int]) -> Failures:
        """Decodes them for nothing but the failures."""
        return self._attempt(lambda i: pillow_files.decode(images[i].data), chosen)

    def _attempt(self, work: Callable[[int], object], chosen: Sequence[int]) -> Failures:
        failures = {}

        def attempt(i: int) -> None:
            try:
                work(i)
            except BadImageError as error:
                failures[i] = str(error)

        self._workers.map(attempt, chosen)
        return failures
