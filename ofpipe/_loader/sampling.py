"""From the loader's sampling arguments to the order of an epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ofpipe._plan import order
from ofpipe._plan.blocks import block_bounds, block_shuffled
from ofpipe._plan.draws import derive_key
from ofpipe._plan.order import Integers, Order
from ofpipe._records.index import checksum


@dataclass
class Blocks:
    first_records: Integers  # of the parts
    size: int
    mixed: int

    @cached_property
    def bounds(self) -> Integers:
        return block_bounds(self.first_records, self.size)


class Sampling:
    """An order that is a pure function of seed and epoch, for all ranks together."""

    is_per_rank = False

    def __init__(
        self, blocks: Blocks, shuffle: bool | str, subset: Any, weights: Any, train: bool
    ) -> None:
        record_count = int(blocks.first_records[-1])
        self._blocks, self._shuffle = blocks, bool(shuffle)
        self._subset = None if subset is None else record_numbers("subset", subset, record_count)
        self._length = record_count if self._subset is None else len(self._subset)
        if self._length == 0:
            raise ValueError("subset is empty")
        self._weights = None if weights is None else _cumulative(weights, self._length)
        self._train = train
        self.in_blocks = shuffle == "block"
        self.is_random = self._shuffle or weights is not None
        self.is_plain = not self.is_random and subset is None
        self._description = "shuffled" if shuffle else f"in sequence{' for training' * train}"
        if self.in_blocks:
            if weights is not None:
                raise ValueError(
                    "weights draw from the whole dataset, which shuffle='block' cannot"
                )
            self._description = f"shuffled in blocks of {blocks.size}, {blocks.mixed} at a time"
            self._subset = None if self._subset is None else np.sort(self._subset)
        if self._weights is not None:
            self._description = f"weighted ({_digest(self._weights)})"
        if self._subset is not None:
            self._description += f", subset of {self._length} ({_digest(self._subset)})"

    def __len__(self) -> int:
        return self._length

    @cached_property
    def block_bounds(self) -> Integers:
        """Of the blocks that hold samples, counted in samples."""
        if self._subset is None:
            return self._blocks.bounds
        return np.unique(self._subset.searchsorted(self._blocks.bounds))

    def describe(self, seed: int, epoch: int) -> str:
        """Equal for two loaders only if a position means the same to both."""
        return self._description

    def order(self, seed: int, epoch: int, streams: int) -> Order:
        """`streams` is the number of ranks that the epoch began on."""
        key = derive_key(seed, "order", epoch)
        if self._weights is not None:
            chosen = order.weighted(self._length, key, self._weights)
        elif self.in_blocks:
            chosen = block_shuffled(self.block_bounds, key, self._blocks.mixed, streams)
        elif self._shuffle:
            chosen = order.shuffled(self._length, key)
        elif self._train:  # the ranks leave the last few out
            chosen = order.in_sequence_less(self._length, self._length % streams, epoch)
        else:
            chosen = order.in_sequence(self._length)
        return chosen.within(self._subset)


class SamplerSampling:
    """A torch sampler. As with a DataLoader, it gives this rank's samples."""

    is_per_rank = True
    is_random = True

    def __init__(self, record_count: int, sampler: Any, rank: int) -> None:
        if not hasattr(sampler, "__iter__") or not hasattr(sampler, "__len__"):
            raise TypeError(f"sampler must be iterable and have a length, not {sampler!r:.80}")
        self._record_count, self._sampler, self._rank = record_count, sampler, rank
        self._epoch_we_set = getattr(sampler, "epoch", None) and 0
        self._drawn: tuple[tuple[int, int], str] | None = None

    def __len__(self) -> int:
        return len(self._sampler)

    def describe(self, seed: int, epoch: int) -> str:
        if self._drawn is None or self._drawn[0] != (seed, epoch):
            self.order(seed, epoch)
        assert self._drawn is not None
        return self._drawn[1]

    def order(self, seed: int, epoch: int, streams: int = 1) -> Order:
        sampler = self._sampler
        # Once users call the sampler's set_epoch themselves, it is left to them.
        if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", None) == self._epoch_we_set:
            sampler.set_epoch(epoch)
            self._epoch_we_set = getattr(sampler, "epoch", None)
        with _seeded(sampler, derive_key(seed, "sampler", epoch), self._rank):
            records = record_numbers("sampler", list(sampler), self._record_count)
        self._drawn = (seed, epoch), f"a sampler's {len(records)} ({_digest(records)})"
        return order.in_sequence(len(records)).within(records)


@contextmanager
def _seeded(sampler: Any, key: int, rank: int) -> Iterator[None]:
    """Makes torch's random samplers a function of the epoch, so that they resume."""
    own = getattr(sampler, "generator", None)
    generator = own if isinstance(own, torch.Generator) else torch.default_generator
    state = generator.get_state()
    # Ranks whose own generators agree must still agree: they may be sharing out one order.
    generator.manual_seed(derive_key(key, generator.initial_seed() if generator is own else rank))
    try:
        yield
    finally:
        generator.set_state(state)


def record_numbers(name: str, values: Any, record_count: int) -> Integers:
    array = np.array(values.cpu().numpy() if isinstance(values, torch.Tensor) else values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        found = f"{array.dtype} of shape {array.shape}"
        raise TypeError(f"{name} must give single record numbers, not {found}")
    if (outside := array[(array < 0) | (array >= record_count)]).size:
        raise ValueError(f"{name} has record {outside[0]}, but the dataset has {record_count}")
    return array.astype(np.int64, copy=False)


def _cumulative(weights: Any, count: int) -> Any:
    array = np.asarray(weights.cpu() if isinstance(weights, torch.Tensor) else weights, np.float64)
    if array.shape != (count,):
        raise ValueError(f"weights must have one number for each of {count} samples: {array.shape}")
    if (bad := array[~np.isfinite(array) | (array < 0)]).size:
        raise ValueError(f"weights must be finite and not negative, but one is {bad[0]}")
    if not array.any():
        raise ValueError("weights are all 0")
    sums = (array / array.max()).cumsum()
    return sums / sums[-1]


def _digest(array: Any) -> str:
    return f"{checksum(array.tobytes()):08x}"
