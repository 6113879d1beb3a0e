"""From the loader's sampling arguments to the order of an epoch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ofpipe._base.checksums import checksum
from ofpipe._image_loader.settings import OrderSettings
from ofpipe._plan import order
from ofpipe._plan.blocks import block_bounds, block_shuffled
from ofpipe._plan.draws import derive_key
from ofpipe._plan.order import Integers, Order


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

    def __init__(self, blocks: Blocks, settings: OrderSettings, train: bool) -> None:
        record_count, subset, weights = (
            int(blocks.first_records[-1]),
            settings.subset,
            settings.weights,
        )
        shuffle = train if settings.shuffle is None else settings.shuffle
        self._blocks, self._shuffle = blocks, bool(shuffle)
        self._subset = None if subset is None else record_numbers("subset", subset, record_count)
        self._length = record_count if self._subset is None else len(self._subset)
        if self._length == 0:
            raise ValueError("subset is empty")
        self._weights = None if weights is None else _cumulative(weights, self._length)
        self._train, self._repeats = train, settings.repeats
        self.in_blocks = shuffle == "block"
        self.is_random = self._shuffle or weights is not None
        self.needs_one_seed = self._shuffle and weights is None  # on all ranks
        self.is_plain = not self.is_random and subset is None
        self._description = "in sequence for training" if train else "in sequence"
        if self._shuffle:
            self._description = "shuffled"
        if self.in_blocks:
            self._description = f"shuffled in blocks of {blocks.size}, {blocks.mixed} at a time"
            self._subset = None if self._subset is None else np.sort(self._subset)
        if self._weights is not None:
            self._description = f"weighted ({digest(self._weights)})"
        if self._subset is not None:
            self._description += f", subset of {self._length} ({digest(self._subset)})"
        if self._repeats > 1:
            self._description += f", {self._repeats} repeats"
            if not self.is_random:
                raise ValueError(
                    "repeats needs a shuffled order: in sequence, every epoch would show only the "
                    f"first 1/{self._repeats} of the samples"
                )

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

    def describe_as_saved(self, seed: int, epoch: int, saved: str) -> str:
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
        if self._repeats > 1:  # in blocks, each rank should keep to its own
            chosen = chosen.repeated(self._repeats, streams if self.in_blocks else 1)
        return chosen.within(self._subset)


def record_numbers(name: str, values: Any, record_count: int) -> Integers:
    array = np.array(values.cpu().numpy() if isinstance(values, torch.Tensor) else values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        found = f"{array.dtype} of shape {array.shape}"
        raise TypeError(f"{name} must give single record numbers, not {found}")
    if (outside := array[(array < 0) | (array >= record_count)]).size:
        raise ValueError(f"{name} has record {outside[0]}, but the dataset has {record_count}")
    return array.astype(np.int64, copy=False)


def _cumulative(weights: Any, count: int) -> Any:
    try:
        array = np.asarray(weights.cpu() if torch.is_tensor(weights) else weights, np.float64)
    except ValueError:  # whose message may quote all of them
        raise ValueError(f"weights must be numbers, not {weights!r:.80}") from None
    if array.shape != (count,):
        raise ValueError(f"weights must have one number for each of {count} samples: {array.shape}")
    if (bad := array[~np.isfinite(array) | (array < 0)]).size:
        raise ValueError(f"weights must be finite and not negative, but one is {bad[0]}")
    if not array.any():
        raise ValueError("weights are all 0")
    sums = (array / array.max()).cumsum()
    return sums / sums[-1]


def digest(array: Any) -> str:
    return f"{checksum(array.tobytes()):08x}"
