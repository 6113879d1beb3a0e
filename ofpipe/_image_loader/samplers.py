"""The order of an epoch from a torch sampler."""

import copy
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ofpipe._image_loader.sampling import digest, record_numbers
from ofpipe._plan import order
from ofpipe._plan.draws import derive_key
from ofpipe._plan.order import Integers, Order

_RANK_ATTRIBUTES = ("rank", "_rank", "global_rank", "process_index", "shard_id")
_SIZE_ATTRIBUTES = ("num_replicas", "world_size", "_world_size", "num_processes", "num_shards")
# On each rank these mean to draw anew from all of their samples.
_INDEPENDENT = (
    data.RandomSampler.__iter__,
    data.SubsetRandomSampler.__iter__,
    data.WeightedRandomSampler.__iter__,
)


class SamplerSampling:
    """As with a DataLoader, the sampler gives this rank's samples."""

    is_per_rank = True
    is_random = True
    needs_one_seed = False

    def __init__(self, record_count: int, sampler: Any, rank: int, world_size: int) -> None:
        self._record_count, self._sampler = record_count, sampler
        self._rank, self._world_size = rank, world_size
        self._epoch_we_set = None if getattr(sampler, "epoch", None) is None else 0
        self._drawn: tuple[tuple[int, int], str] | None = None
        self._seeded_by_rank: tuple[int, int] | None = None  # the seed and epoch of an old state

    def __len__(self) -> int:
        return len(self._sampler)

    def set_ranks(self, rank: int, world_size: int) -> None:
        """Follows a process group that has come up after the sampler was built."""
        true = dict.fromkeys(_RANK_ATTRIBUTES, rank) | dict.fromkeys(_SIZE_ATTRIBUTES, world_size)
        known = [name for name in true if hasattr(self._sampler, name)]
        if not known or any(getattr(self._sampler, name) != true[name] for name in known):
            raise ValueError(
                f"this ImageLoader and its sampler were built before the process group of "
                f"{world_size} ranks, so each rank would get all of the sampler's samples. Build "
                "them later, as in Lightning's train_dataloader, or pass subset or weights in "
                "place of the sampler. If each rank is to get all, pass world_size=1"
            )
        self._rank, self._world_size, self._drawn = rank, world_size, None

    def describe(self, seed: int, epoch: int) -> str:
        if self._drawn is None or self._drawn[0] != (seed, epoch):
            self.order(seed, epoch)
        assert self._drawn is not None
        return self._drawn[1]

    def describe_as_saved(self, seed: int, epoch: int, saved: str) -> str:
        """An earlier release seeded every sampler by rank, and its states end their epoch so."""
        self._seeded_by_rank, self._drawn = (seed, epoch), None
        if self.describe(seed, epoch) != saved:
            self._seeded_by_rank = self._drawn = None
        return self.describe(seed, epoch)

    def order(self, seed: int, epoch: int, streams: int = 1) -> Order:
        sampler, key = self._sampler, derive_key(seed, "sampler", epoch)
        # Once users call the sampler's set_epoch themselves, it is left to them.
        if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", None) == self._epoch_we_set:
            sampler.set_epoch(epoch)
            self._epoch_we_set = getattr(sampler, "epoch", None)
        if isinstance(own := getattr(sampler, "generator", None), torch.Generator):
            # Ranks whose own generators agree must still agree: they may share out one order.
            records, _ = self._draw(sampler, own, derive_key(key, own.initial_seed()))
        else:
            records, has_drawn = self._draw(
                sampler, torch.default_generator, derive_key(key, self._rank)
            )
            if has_drawn and self._world_size > 1 and self._seeded_by_rank != (seed, epoch):
                records = self._agreed_among_ranks(records, key)
        self._drawn = (seed, epoch), f"a sampler's {len(records)} ({digest(records)})"
        return order.in_sequence(len(records)).within(records)

    def _agreed_among_ranks(self, records: Integers, key: int) -> Integers:
        """A sampler that takes its share of one random order needs the same seed on all ranks."""
        sampler = self._sampler
        names = [name for name in _RANK_ATTRIBUTES if hasattr(sampler, name)]
        if type(sampler).__iter__ in _INDEPENDENT or (names and not self._rank):
            return records
        other_key = derive_key(key, 0 if self._rank else 1)
        other, _ = self._draw(sampler, torch.default_generator, other_key)
        # Neither a fixed share that is only shuffled nor draws with replacement need one seed.
        distinct = np.unique(other)
        if len(distinct) < len(other) or np.array_equal(np.sort(records), distinct):
            return records
        if names and not self._ignores(names, other, other_key):
            return other
        raise ValueError(
            f"the sampler {type(sampler).__name__} draws from torch's global generator, and ofpipe "
            "cannot tell whether the ranks share out one order or each draw their own. Let it "
            "draw from an attribute `generator`, with the same seed on all ranks for one order, "
            "and otherwise with another seed on each"
        )

    def _ignores(self, names: list[str], shared: Integers, seed: int) -> bool:
        """Whether rank 0 would get the same samples from that seed."""
        first = copy.copy(self._sampler)
        stored = [name for name in names if name in getattr(first, "__dict__", ())]
        for name in stored:
            vars(first)[name] = 0
        return bool(stored) and np.array_equal(
            self._draw(first, torch.default_generator, seed)[0], shared
        )

    def _draw(self, sampler: Any, generator: torch.Generator, seed: int) -> tuple[Integers, bool]:
        """As a function of the seed, so that it resumes. Also tells if the generator was used."""
        before = generator.get_state()
        try:
            seeded = generator.manual_seed(seed).get_state()
            records = record_numbers("sampler", list(sampler), self._record_count)
            return records, not generator.get_state().equal(seeded)
        except StopIteration as error:  # it would end the epoch in silence
            raise RuntimeError("the sampler raised StopIteration") from error
        finally:
            generator.set_state(before)
