"""Chooses how a loader reads ahead: in the order of need, or block by block."""

from typing import NamedTuple

import numpy as np

from ofpipe._base.errors import warn
from ofpipe._image_loader.samplers import SamplerSampling
from ofpipe._image_loader.sampling import Blocks, Sampling
from ofpipe._plan.order import Integers
from ofpipe._sources.interface import StoredSource

# With the indexes that are kept, and what joined reads need for a moment, that is under 256 MB.
_MOST_AHEAD, _MOST_KEPT = 128 << 20, 64 << 20
_FITS_IN_MEMORY = 224 << 20
_WORTH_A_REQUEST = 200_000  # bytes of a sample; whole blocks of larger ones would take gigabytes


class Reading(NamedTuple):
    source: StoredSource
    most_bytes: int = _MOST_AHEAD
    bounds: Integers | None = None  # of blocks, all of whose samples are fetched together
    reach: int = 0  # how many samples after a block's first its last may come


def choose_reading(
    source: StoredSource, sampling: Sampling | SamplerSampling, blocks: Blocks, repeats: int
) -> Reading:
    is_remote = not source.is_local and not source.is_cached
    are_small = source.size < _WORTH_A_REQUEST * len(source)
    reading = Reading(source, _MOST_AHEAD)
    if isinstance(sampling, Sampling) and sampling.in_blocks:
        counts = np.diff(sampling.block_bounds) * repeats
        # The blocks that are being mixed, and one more to take the place of what has been used.
        needed = int((blocks.mixed + 1) * counts.mean() * source.size / len(source))
        reach = blocks.mixed * int(counts.max())
        if needed <= _FITS_IN_MEMORY or are_small:
            least = _MOST_AHEAD if source.is_local else _MOST_AHEAD + _MOST_KEPT  # keeps no index
            reading = Reading(source, max(least, needed), blocks.bounds, reach)
    elif is_remote and sampling.is_random and source.size <= _FITS_IN_MEMORY:
        reading = Reading(source, _FITS_IN_MEMORY, blocks.bounds, len(source))
    elif is_remote and sampling.is_random and are_small:
        warn(
            "a global shuffle of remote data makes requests for every record: pass "
            "shuffle='block', or an OFRecordDataset with a cache_dir"
        )
    if source.is_local or reading.bounds is None:  # else entries come in bulk with their block
        source.keep_index(_MOST_KEPT)
    return reading
