"""The order of an epoch with `buckets`."""

import numpy as np
from numpy.typing import NDArray

from ofpipe._image_loader.sampling import Blocks, Sampling, digest
from ofpipe._image_loader.settings import EpochSettings, ImageSettings, OrderSettings
from ofpipe._pipeline.headers import upright_sizes
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.buckets import filled_buckets, in_batches, nearest_buckets
from ofpipe._plan.order import Order
from ofpipe._sources.interface import StoredSource

_MEASURED_AT_ONCE = 4096


class _Sorting:
    """Has each record's bucket, and a digest that is made once, as a state may be saved often."""

    def __init__(self, bucket_of: NDArray[np.int16]) -> None:
        self.bucket_of, self.digest = bucket_of, digest(bucket_of)


class BucketSampling(Sampling):
    def __init__(
        self,
        blocks: Blocks,
        order: OrderSettings,
        settings: EpochSettings,
        images: ImageSettings,
        source: StoredSource,
        runtime: Runtime,
    ) -> None:
        super().__init__(blocks, order, settings.train)
        assert images.buckets
        self._batching = settings.batch_size, settings.drop_last
        numbers = np.arange(len(source)) if self._subset is None else np.unique(self._subset)
        sizes, buckets = np.zeros((len(source), 2), np.int32), tuple(images.buckets)
        nearest = np.zeros(len(source), np.int16)
        for start in range(0, len(numbers), _MEASURED_AT_ONCE):
            some = numbers[start : start + _MEASURED_AT_ONCE]
            source.forget_changed(some)
            sizes[some] = upright_sizes(source, some, runtime.engine, images.apply_exif_orientation)
            nearest[some] = nearest_buckets(sizes[some], buckets)
        self._nearest = self._sorting = _Sorting(nearest)
        if settings.drop_last:
            used, moved = numbers if self._subset is None else self._subset, nearest.copy()
            moved[used] = filled_buckets(sizes[used], nearest[used], buckets, settings.batch_size)
            self._sorting = _Sorting(moved)
        self._old_epoch: tuple[int, int] | None = None  # the seed and epoch of an old state

    def describe(self, seed: int, epoch: int) -> str:
        batch_size, drop_last = self._batching
        return (
            f"{self._description}, in {'full ' if drop_last else ''}batches of {batch_size} "
            f"by bucket ({self._sorting_in(seed, epoch).digest})"
        )

    def describe_as_saved(self, seed: int, epoch: int, saved: str) -> str:
        """An earlier release kept each image in its bucket, and its states end their epoch so."""
        self._old_epoch = seed, epoch
        if self.describe(seed, epoch) != saved:
            self._old_epoch = None
        return self.describe(seed, epoch)

    def order(self, seed: int, epoch: int, streams: int) -> Order:
        order = super().order(seed, epoch, 1)
        return in_batches(order, self._sorting_in(seed, epoch).bucket_of, *self._batching)

    def _sorting_in(self, seed: int, epoch: int) -> _Sorting:
        return self._nearest if self._old_epoch == (seed, epoch) else self._sorting
