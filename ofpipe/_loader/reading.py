"""Chooses how a loader reads: record by record, or in blocks that are fetched ahead."""

from typing import NamedTuple

from ofpipe._base.errors import warn
from ofpipe._loader.samplers import SamplerSampling
from ofpipe._loader.sampling import Blocks, Sampling
from ofpipe._plan.split import Split
from ofpipe._sources.interface import StoredSource

_FITS_IN_MEMORY = 256 << 20


class Reading(NamedTuple):
    source: StoredSource
    lead: int  # how many positions ahead to start fetching; 0 for not at all


def choose_reading(
    source: StoredSource,
    sampling: Sampling | SamplerSampling,
    blocks: Blocks,
    split: Split,
    prefetch: int,
) -> Reading:
    in_blocks = isinstance(sampling, Sampling) and sampling.in_blocks
    if not source.is_local and not in_blocks:
        if source.size <= _FITS_IN_MEMORY:
            return Reading(source.in_blocks(blocks.bounds, len(blocks.bounds)), 0)
        in_blocks = isinstance(sampling, Sampling) and sampling.is_plain and split.world_size == 1
        if sampling.is_random and not source.is_cached:
            warn(
                "a global shuffle of remote data makes requests for every record: pass "
                "shuffle='block', or an OFRecordDataset with a cache_dir"
            )
    if not in_blocks or not isinstance(sampling, Sampling):
        return Reading(source, 0)
    per_block = min(blocks.size, len(sampling) // (len(sampling.block_bounds) - 1))
    samples_ahead = max(per_block * blocks.mixed, split.batch_size * (prefetch + 1))
    # The group in use, the one before it for batches still under way, and all that lies ahead.
    capacity = 2 * blocks.mixed + 2 * -(-samples_ahead // per_block)
    return Reading(source.in_blocks(blocks.bounds, capacity), samples_ahead * split.world_size)
