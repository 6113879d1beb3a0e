"""Takes the order of an epoch from a torch sampler."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ofpipe._base import ranks
from ofpipe._image_loader.sampling import Sampling, digest, record_numbers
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


class SamplerSampling(Sampling):
    """Lets a sampler give this rank's samples, as it does in torch's loader."""

    is_per_rank = True

    def __init__(self, record_count: int, sampler: Any, rank: int, world_size: int) -> None:
        self._record_count, self._sampler = record_count, sampler
        self._rank, self._world_size = rank, world_size
        # The sampler's `epoch` as we left it. Any other value is the user's.
        self._epoch_we_set = None if getattr(sampler, "epoch", None) is None else 0
        self._described: dict[Any, str] = {}  # the last order, by all that it follows from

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
        self._rank, self._world_size, self._described = rank, world_size, {}

    def describe(self, seed: int, epoch: int) -> str:
        if (seed, epoch, self._old_epoch) not in self._described:
            self.order(seed, epoch)
        return self._described[seed, epoch, self._old_epoch]

    def describe_as_saved(self, seed: int, epoch: int, saved: str) -> str:
        self._described = {}  # the user may have changed the sampler to fit the state
        return super().describe_as_saved(seed, epoch, saved)

    def order(self, seed: int, epoch: int, streams: int = 1) -> Order:
        sampler, key = self._sampler, derive_key(seed, "sampler", epoch)
        # Once users call the sampler's set_epoch themselves, it is left to them.
        if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", None) == self._epoch_we_set:
            sampler.set_epoch(epoch)
            self._epoch_we_set = getattr(sampler, "epoch", None)
        if isinstance(own := getattr(sampler, "generator", None), torch.Generator):
            # Ranks whose own generators agree must still agree: they may share out one order.
            records, _ = self._draw(own, derive_key(key, own.initial_seed()))
        else:
            records, has_drawn = self._draw(torch.default_generator, derive_key(key, self._rank))
            # An earlier release left every such sampler on the seed of its rank.
            if has_drawn and self._world_size > 1 and self._old_epoch != (seed, epoch):
                records = self._agreed_among_ranks(records, key)
        description = f"a sampler's {len(records)} ({digest(records)})"
        self._described = {(seed, epoch, self._old_epoch): description}
        return order.in_sequence(len(records)).within(records)

    def _agreed_among_ranks(self, records: Integers, key: int) -> Integers:
        """Gives rank 0's seed to a sampler that takes its share of one random order."""
        sampler = self._sampler
        if type(sampler).__iter__ in _INDEPENDENT:
            return records
        own_ranks = [getattr(sampler, name) for name in _RANK_ATTRIBUTES if hasattr(sampler, name)]
        if own_ranks and self._rank == 0:
            if not self._is_another_ranks(records, key):
                return records
        else:
            other_seed = derive_key(key, 0 if self._rank else 1)
            other, _ = self._draw(torch.default_generator, other_seed)
            # Neither a fixed share that is only shuffled nor draws with replacement need one seed.
            distinct = np.unique(other)
            if len(distinct) < len(other) or np.array_equal(np.sort(records), distinct):
                return records
            if any(own_ranks) and self._is_own_share(other, other_seed, key):
                return other
        raise ValueError(
            f"the sampler {type(sampler).__name__} draws from torch's global generator, and ofpipe "
            "cannot tell whether the ranks share out one order or each draw their own. Let it "
            "draw from an attribute `generator`, with the same seed on all ranks for one order, "
            "and otherwise with another seed on each"
        )

    def _is_own_share(self, records: Integers, seed: int, key: int) -> bool:
        """Tells whether rank 0's seed surely gives this rank other records than it gives rank 0."""
        counts = self._record_count, len(records) * self._world_size
        fitting = [count for count in counts if len(records) and records.max() < count]
        for whole in (each for count in fitting for each in _usual_shuffles(count, seed)):
            positions = whole.numpy().argsort()[records]
            steps = np.diff(positions[:-1])  # the last may be padding
            if (steps == steps[:1]).all():  # it is a slice of that order
                # Rank 0 still needs to hear of it, in case it has the same.
                return bool(positions[0]) and not self._is_another_ranks(records, key)
        can_ask = ranks.can_announce(self._rank, self._world_size)
        return can_ask and not self._is_another_ranks(records, key)

    def _is_another_ranks(self, records: Integers, key: int) -> bool:
        """Tells whether the next rank has drawn these records. The last rank to ask finds out."""
        if not ranks.can_announce(self._rank, self._world_size):
            return False
        return bool(ranks.announce_seed(f"sampler {key} {digest(records)}", self._rank))

    def _draw(self, generator: torch.Generator, seed: int) -> tuple[Integers, bool]:
        """Returns the sampler's records for a seed, and whether it has used the generator."""
        before = generator.get_state()
        try:
            seeded = generator.manual_seed(seed).get_state()
            records = record_numbers("sampler", list(self._sampler), self._record_count)
            return records, not generator.get_state().equal(seeded)
        except StopIteration as error:  # it would end the epoch in silence
            raise RuntimeError("the sampler raised StopIteration") from error
        finally:
            generator.set_state(before)


def _usual_shuffles(count: int, seed: int) -> Iterator[torch.Tensor]:
    """Yields the orders that `randperm`, `rand().argsort()` and RandomSampler draw from a seed."""
    seeded = torch.Generator().manual_seed
    yield torch.randperm(count, generator=seeded(seed), device="cpu")
    yield torch.rand(count, generator=seeded(seed), device="cpu").argsort()
    own_seed = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=seeded(seed))
    yield torch.randperm(count, generator=seeded(int(own_seed)), device="cpu")
