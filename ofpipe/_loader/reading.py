"""Chooses how a loader reads: record by record, or in blocks that are fetched ahead."""

import warnings
from typing import NamedTuple

from ofpipe import _core
from ofpipe._loader.sampling import Blocks, SamplerSampling, Sampling
from ofpipe._plan.split import Split
from ofpipe._records.dataset import OFRecordDataset
from ofpipe._records.reader import RecordReader

_FITS_IN_MEMORY = 256 << 20


class Reading(NamedTuple):
    reader: RecordReader
    lead: int  # how many positions ahead to start fetching; 0 for not at all


def choose_reading(
    dataset: OFRecordDataset,
    sampling: Sampling | SamplerSampling,
    blocks: Blocks,
    split: Split,
    prefetch: int,
    engine: _core.Engine | None,
) -> Reading:
    in_blocks = isinstance(sampling, Sampling) and sampling.in_blocks
    if not dataset._is_local and not in_blocks:
        if dataset._catalog.size <= _FITS_IN_MEMORY:
            return Reading(dataset._new_block_reader(blocks.bounds, len(blocks.bounds)), 0)
        in_blocks = isinstance(sampling, Sampling) and sampling.is_plain and split.world_size == 1
        if sampling.is_random and not dataset._is_cached:
            warnings.warn(
                "a global shuffle of remote data makes requests for every record: pass "
                "shuffle='block', or an OFRecordDataset with a cache_dir",
                stacklevel=3,
            )
    if not in_blocks or not isinstance(sampling, Sampling):
        return Reading(dataset._new_reader(engine), 0)
    per_block = min(blocks.size, len(sampling) // (len(sampling.block_bounds) - 1))
    samples_ahead = max(per_block * blocks.mixed, split.batch_size * (prefetch + 1))
    # The group in use, the one before it for batches still under way, and all that lies ahead.
    capacity = 2 * blocks.mixed + 2 * -(-samples_ahead // per_block)
    reader = dataset._new_block_reader(blocks.bounds, capacity)
    return Reading(reader, samples_ahead * split.world_size)
