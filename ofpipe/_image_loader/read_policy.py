"""Chooses how a loader reads ahead: in the order of need, or block by block."""

from typing import NamedTuple

import numpy as np

from ofpipe._base.errors import warn
from ofpipe._image_loader.sampling import Sampling
from ofpipe._image_loader.settings import OrderSettings
from ofpipe._plan.blocks import block_bounds
from ofpipe._plan.order import Integers
from ofpipe._sources.interface import StoredSource

# With the indexes that are kept, and what joined reads need for a moment, that is under 256 MB.
_MOST_AHEAD, _MOST_KEPT = 128 << 20, 64 << 20
_FITS_IN_MEMORY = 224 << 20
_WORTH_A_REQUEST = 200_000  # bytes of a sample; whole blocks of larger ones would take gigabytes


class ReadPolicy(NamedTuple):
    """Says how much of a source may be fetched ahead, and which samples together."""

    source: StoredSource
    most_bytes: int = _MOST_AHEAD
    bounds: Integers | None = None  # of blocks, all of whose samples are fetched together
    reach: int = 0  # how many samples after a block's first its last may come


def read_policy(source: StoredSource, sampling: Sampling, order: OrderSettings) -> ReadPolicy:
    is_remote = not source.is_local and not source.is_cached
    are_small = source.size < _WORTH_A_REQUEST * len(source)
    policy = ReadPolicy(source)
    if sampling.block_bounds is not None:
        counts = np.diff(sampling.block_bounds) * order.repeats
        # The blocks that are being mixed, and one more to replace what has been used.
        needed = int((order.mixed_blocks + 1) * counts.mean() * source.size / len(source))
        reach = order.mixed_blocks * int(counts.max())
        if needed <= _FITS_IN_MEMORY or are_small:
            least = _MOST_AHEAD if source.is_local else _MOST_AHEAD + _MOST_KEPT  # keeps no index
            bounds = block_bounds(source.first_samples, order.block_size)
            policy = ReadPolicy(source, max(least, needed), bounds, reach)
    elif is_remote and sampling.is_random and source.size <= _FITS_IN_MEMORY:
        bounds = block_bounds(source.first_samples, order.block_size)
        policy = ReadPolicy(source, _FITS_IN_MEMORY, bounds, len(source))
    elif is_remote and sampling.is_random and are_small:
        warn(
            "a global shuffle of remote data makes requests for every record: pass "
            "shuffle='block', or an OFRecordDataset with a cache_dir"
        )
    if source.is_local or policy.bounds is None:  # else entries come in bulk with their block
        source.keep_index(_MOST_KEPT)
    return policy
