"""Turns a loader's arguments for sampling into the order of each epoch."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from ofpipe._base.checksums import checksum
from ofpipe._image_loader.settings import EpochSettings, ImageSettings, OrderSettings
from ofpipe._pipeline.headers import upright_sizes
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan import order
from ofpipe._plan.blocks import block_bounds, block_shuffled
from ofpipe._plan.buckets import filled_buckets, in_batches, nearest_buckets
from ofpipe._plan.draws import derive_key
from ofpipe._plan.order import Integers, Order
from ofpipe._sources.interface import StoredSource

_MEASURED_AT_ONCE = 4096


class Sampling(ABC):
    """Gives the order of each epoch, and a description by which a saved state knows it."""

    is_per_rank = False  # else there is one order, which the ranks share out
    is_random = True
    needs_one_seed = False  # on all ranks
    block_bounds: Integers | None = None  # with a block shuffle, counted in samples
    _old_epoch: tuple[int, int] | None = None  # the seed and epoch of an earlier release's state

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def order(self, seed: int, epoch: int, streams: int) -> Order:
        """Returns the order of an epoch that began on `streams` ranks."""

    @abstractmethod
    def describe(self, seed: int, epoch: int) -> str:
        """Returns a text that is equal for two loaders only if a position means the same."""

    def describe_as_saved(self, seed: int, epoch: int, saved: str) -> str:
        """Describes the epoch of a state, and lets it end in an earlier release's order."""
        self._old_epoch = seed, epoch
        if self.describe(seed, epoch) != saved:
            self._old_epoch = None
        return self.describe(seed, epoch)


class SeededSampling(Sampling):
    """Has an order that is a pure function of seed and epoch, for all ranks together."""

    def __init__(self, source: StoredSource, settings: OrderSettings, train: bool) -> None:
        record_count, subset, weights = len(source), settings.subset, settings.weights
        self._settings, self._train = settings, train
        self._shuffle = train if settings.shuffle is None else settings.shuffle
        self._subset = None if subset is None else record_numbers("subset", subset, record_count)
        self._length = record_count if self._subset is None else len(self._subset)
        if self._length == 0:
            raise ValueError("subset is empty")
        self._weights = None if weights is None else _cumulative(weights, self._length)
        self.is_random = bool(self._shuffle) or weights is not None
        self.needs_one_seed = bool(self._shuffle) and weights is None
        if settings.repeats > 1 and not self.is_random:
            raise ValueError(
                "repeats needs a shuffled order: in sequence, every epoch would show only the "
                f"first 1/{settings.repeats} of the samples"
            )
        if self._shuffle == "block":
            self.block_bounds = block_bounds(source.first_samples, settings.block_size)
            if self._subset is not None:
                self._subset.sort()
                self.block_bounds = np.unique(self._subset.searchsorted(self.block_bounds))
        self._description = self._new_description()  # once, since a state may be saved often

    def _new_description(self) -> str:
        settings = self._settings
        if self._weights is not None:
            text = f"weighted ({digest(self._weights)})"
        elif self._shuffle == "block":
            text = f"shuffled in blocks of {settings.block_size}, {settings.mixed_blocks} at a time"
        elif self._shuffle:
            text = "shuffled"
        else:
            text = "in sequence for training" if self._train else "in sequence"
        if self._subset is not None:
            text += f", subset of {self._length} ({digest(self._subset)})"
        return f"{text}, {settings.repeats} repeats" if settings.repeats > 1 else text

    def __len__(self) -> int:
        return self._length

    def describe(self, seed: int, epoch: int) -> str:
        return self._description

    def order(self, seed: int, epoch: int, streams: int) -> Order:
        key, settings = derive_key(seed, "order", epoch), self._settings
        if self._weights is not None:
            chosen = order.weighted(self._length, key, self._weights)
        elif self.block_bounds is not None:
            chosen = block_shuffled(self.block_bounds, key, settings.mixed_blocks, streams)
        elif self._shuffle:
            chosen = order.shuffled(self._length, key)
        else:  # in training, the ranks leave the last few out
            spare = self._length % streams if self._train else 0
            chosen = order.in_sequence(self._length, spare, epoch)
        if settings.repeats > 1:  # in blocks, each rank should keep to its own
            chosen = chosen.repeated(settings.repeats, streams if self._shuffle == "block" else 1)
        return chosen.within(self._subset)


class BucketSampling(SeededSampling):
    """Rearranges that order into batches that each come from one bucket."""

    def __init__(
        self,
        source: StoredSource,
        order: OrderSettings,
        settings: EpochSettings,
        images: ImageSettings,
        runtime: Runtime,
    ) -> None:
        super().__init__(source, order, settings.train)
        self._batch_size, self._drop_last = settings.batch_size, settings.drop_last
        numbers = np.arange(len(source)) if self._subset is None else np.unique(self._subset)
        sizes, buckets = np.zeros((len(source), 2), np.int32), tuple(images.buckets or ())
        nearest = np.zeros(len(source), np.int16)
        for start in range(0, len(numbers), _MEASURED_AT_ONCE):
            some = numbers[start : start + _MEASURED_AT_ONCE]
            source.forget_changed(some)
            sizes[some] = upright_sizes(source, some, runtime.engine, images.apply_exif_orientation)
            nearest[some] = nearest_buckets(sizes[some], buckets)
        # Each holds every record's bucket and their digest. An earlier release moved no image.
        self._nearest = self._filled = nearest, digest(nearest)
        if settings.drop_last:
            used, moved = numbers if self._subset is None else self._subset, nearest.copy()
            moved[used] = filled_buckets(sizes[used], nearest[used], buckets, settings.batch_size)
            self._filled = moved, digest(moved)

    def describe(self, seed: int, epoch: int) -> str:
        _, their_digest = self._nearest if self._old_epoch == (seed, epoch) else self._filled
        batches = f"{'full ' if self._drop_last else ''}batches of {self._batch_size}"
        return f"{self._description}, in {batches} by bucket ({their_digest})"

    def order(self, seed: int, epoch: int, streams: int) -> Order:
        buckets, _ = self._nearest if self._old_epoch == (seed, epoch) else self._filled
        return in_batches(super().order(seed, epoch, 1), buckets, self._batch_size, self._drop_last)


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
    except ValueError:  # its message may quote all of them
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
