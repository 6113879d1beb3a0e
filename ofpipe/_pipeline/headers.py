"""Finds out what no index has told of the images: their size, orientation and seek points."""

import time

from ofpipe import _core
from ofpipe._backends import pillow_files
from ofpipe._backends.pillow import failure_noted
from ofpipe._base.limits import limits
from ofpipe._sources.samples import Samples, indices_of

# A point takes 8 bytes, so they cost 3.1% of the scan at the most, whatever its quality.
_SCAN_BYTES_PER_POINT = 256


def complete(samples: Samples, engine: _core.Engine | None, walk: bool, orient: bool) -> None:
    """The `walk` is of the whole scan, so a file that is cut below the window fails too."""
    if not (in_memory := samples.open_in_memory()).any():
        return
    if engine and not samples.seek_points[:, 2].all():
        spacing = _SCAN_BYTES_PER_POINT if walk else 0
        samples.seconds["decode"] += engine.get().survey(samples.table, samples.buffers, spacing)
    unknown = (samples.size[:, 0] == 0) | ((samples.orientation == 0) & orient)
    began = time.perf_counter()
    for i in indices_of(samples.open_in_memory() & unknown):  # threads would not speed Python up
        with failure_noted(samples, i):
            header = pillow_files.read_header(samples.bytes_of(samples.image[i]), orient)
            samples.size[i], samples.orientation[i] = header[:2], header[2]
    samples.seconds["decode"] += time.perf_counter() - began
    width, height = samples.size.T
    for i in indices_of(in_memory & (width.astype(float) * height > limits.max_image_pixels)):
        subject = f"the image has {width[i]:,} x {height[i]:,} pixels"
        samples.fail(i, limits.refusal("max_image_pixels", subject))
