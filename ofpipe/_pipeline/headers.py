"""Finds out what no index has told of the images: their size, orientation and seek points."""

import time

import numpy as np

from ofpipe import _core
from ofpipe._backends.image_files import pillow_files
from ofpipe._backends.image_files.jpeg_markers import is_whole_baseline
from ofpipe._backends.image_files.rgb_conversion import AS_STORED
from ofpipe._backends.pillow.backend import failure_noted
from ofpipe._base.errors import MachineError
from ofpipe._base.limits import limits
from ofpipe._plan import crops
from ofpipe._sources.interface import Needs, Source
from ofpipe._sources.samples import OPEN, Integers, SampleTable, indices_of


def upright_sizes(
    source: Source, numbers: Integers, engine: _core.Engine | None, orient: bool
) -> crops.Sizes:
    """Returns each image's (width, height), from the index if it can. A bad sample has (0, 0)."""
    sizes, needs = np.empty((len(numbers), 2), np.int32), Needs(whole=False, orientation=orient)
    for chunk in source.chunks(numbers):
        samples = source.locate(numbers[chunk], needs)
        read_headers(samples, engine, needs, orient)
        source.remember(samples)
        raise_machine_faults(source, samples)
        stored = samples.size.astype(np.int32)
        sizes[chunk] = crops.upright_sizes(stored, samples.orientation) if orient else stored
    return sizes


def raise_machine_faults(source: Source, samples: SampleTable) -> None:
    """Raises if a sample has failed for another reason than bad data."""
    for i in samples.failed():
        if isinstance(error := source.error(samples, i), MachineError):
            raise error


def read_headers(
    samples: SampleTable, engine: _core.Engine | None, needs: Needs, orient: bool
) -> None:
    """Fills in the table. Seek points take a walk of the whole scan, so any cut file fails here."""
    if engine:
        left, seconds = engine.get().find_seek_points(
            samples.table, samples.buffers, needs.seek_point_search(), orient
        )
    else:
        left, seconds = indices_of(samples.open_in_memory()), 0.0
    began = time.perf_counter()
    for i in left:  # header parsing is Python code, which threads would not speed up
        data, width, height, orientation, *_ = samples.encoded_image(i)
        # A back end that needs seek points relies on a check. Without the core, Pillow makes it.
        is_unchecked = needs.seek_points and not engine and not width
        if not width or (orient and not orientation):
            with failure_noted(samples, i):
                width, height, samples.orientation[i] = pillow_files.read_header(data, orient)
                samples.size[i] = width, height
        if cause := limits.refusal_of_size(width, height):
            samples.fail(i, cause)
        elif is_unchecked and samples.status[i] == OPEN and is_whole_baseline(bytes(data)):
            with failure_noted(samples, i):
                AS_STORED.decode(data)
    samples.seconds["decode"] += seconds + time.perf_counter() - began
