"""The native back end: baseline JPEG in our core, every other image through Pillow."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._backends.canvas import Canvas, HostCanvas, PixelFormat
from ofpipe._backends.interface import Backend, Failures, Outcome, Resampling
from ofpipe._backends.pillow import PillowBackend
from ofpipe._backends.pillow_files import TRUNCATED_SCAN
from ofpipe._backends.pillow_resize import RESIZES_TALL_FIRST
from ofpipe._base.threads import exit_flag
from ofpipe._plan.crops import Crops
from ofpipe._records.index import REBUILD
from ofpipe._records.record import EncodedImage

# A point takes 8 bytes, so they cost 3.1% of the scan at the most, whatever its quality.
_SCAN_BYTES_PER_POINT = 256

# Status in ofpipe/_core/status.h
_UNSUPPORTED = 1
_CAUSES = {
    2: TRUNCATED_SCAN,
    3: "corrupt: the JPEG's scan data is invalid",
    4: f"corrupt: the seek points in the index do not belong to this image; {REBUILD}",
    5: f"corrupt: the size in the index does not belong to this image; {REBUILD}",
    6: "there is not enough memory to decode the image",
}


class NativeBackend(Backend):
    name = "native"

    def __init__(self, engine: _core.Engine, fallback: PillowBackend, device: str = "cpu") -> None:
        super().__init__(device)
        self._engine = engine
        self._fallback = fallback

    def _inspect(self, images: Sequence[EncodedImage], with_orientation: bool) -> Failures:
        # Without an index the whole scan is walked, so a file cut below the window fails too.
        unknown = [i for i, image in enumerate(images) if not image.seek_points]
        failures = survey(self._engine, images, unknown, _SCAN_BYTES_PER_POINT)
        rest = [
            i for i in (range(len(images)) if with_orientation else unknown) if i not in failures
        ]
        return failures | self._fallback.inspect_some(images, rest, with_orientation)

    def decode(
        self,
        images: Sequence[EncodedImage],
        crops: Crops,
        resampling: Resampling,
        canvas: Canvas,
        rows: NDArray[np.int64],
    ) -> Outcome:
        assert isinstance(canvas, HostCanvas)
        ours = [i for i, image in enumerate(images) if image.seek_points]
        others = [] if len(ours) == len(images) else sorted(set(range(len(images))) - set(ours))
        statuses = np.empty(len(ours), np.int32)
        self._engine.get().decode(
            [images[i].data for i in ours],
            [images[i].seek_points for i in ours],
            _target(crops[ours], resampling, canvas, canvas.offsets[rows[ours]]),
            statuses,
        )
        failures = {}
        for position in statuses.nonzero()[0].tolist():
            if statuses[position] == _UNSUPPORTED:
                others.append(ours[position])
            else:
                failures[ours[position]] = _CAUSES[int(statuses[position])]
        if others:
            failures |= self._fallback.decode_some(images, others, crops, resampling, canvas, rows)
        return Outcome(failures, others)

    def read_and_decode(
        self,
        files: "_core.native.FileSet",
        table: NDArray[np.int64],
        entries: NDArray[np.uint8],
        resampling: Resampling,
        outputs: Sequence[tuple[Crops, Canvas, slice]],
    ) -> list[int]:
        """Takes rows of a StoredImages table, and returns those that it has not decoded.

        An output's crops have shape (copies, rows, columns). Its canvas holds one copy after the
        other, and its slice says where in each the rows go.
        """
        targets = []
        for crops, canvas, places in outputs:
            assert isinstance(canvas, HostCanvas)
            offsets = canvas.offsets[:-1].reshape(len(crops), -1)[:, places].ravel()
            targets.append(_target(crops.reshape(len(offsets), -1), resampling, canvas, offsets))
        return self._engine.get().read_and_decode(files, table, entries, targets, exit_flag)


def _target(
    crops: Crops, resampling: Resampling, canvas: HostCanvas, offsets: NDArray[np.int64]
) -> "_core.native.Target":
    how = _native_settings(resampling, canvas.format)
    return _core.native.Target(np.ascontiguousarray(crops), *how, canvas.memory, offsets)


@lru_cache(maxsize=16)
def _native_settings(
    resampling: Resampling, form: PixelFormat
) -> "tuple[_core.native.Resampling, _core.native.PixelFormat]":
    native = _core.native
    interpolation, antialias = native.Interpolation[resampling.interpolation], resampling.antialias
    color, element = native.Color[form.color], native.Element[form.dtype]
    return (
        native.Resampling(
            interpolation, antialias, antialias and RESIZES_TALL_FIRST, resampling.reducing_gap or 0
        ),
        native.PixelFormat(color, element, form.channels_last, form.scale, form.bias),
    )


def survey(
    engine: _core.Engine, images: Sequence[EncodedImage], chosen: list[int], bytes_per_point: int
) -> Failures:
    """Fills in what the core can tell of the chosen images; see Engine.survey."""
    if not chosen:
        return {}
    results = np.empty((len(chosen), 4), np.int32)
    points = engine.get().survey([images[i].data for i in chosen], bytes_per_point, results)
    failures = {}
    for i, seek_points, facts in zip(chosen, points, results.tolist(), strict=True):
        status, width, height, may_be_turned = facts
        if status != _UNSUPPORTED:
            image = images[i]
            image.width, image.height, image.seek_points = width, height, seek_points
            image.orientation = image.orientation if may_be_turned else 1
            if status:
                failures[i] = _CAUSES[status]
    return failures
