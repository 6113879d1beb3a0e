"""The order of an epoch with `buckets`."""

import numpy as np

from ofpipe._loader.sampling import Blocks, Sampling, digest
from ofpipe._loader.settings import EpochSettings, ImageSettings, OrderSettings
from ofpipe._pipeline.headers import upright_sizes
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.buckets import in_batches, nearest_buckets
from ofpipe._plan.order import Order
from ofpipe._sources.interface import StoredSource

_MEASURED_AT_ONCE = 4096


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
        self._bucket_of = np.zeros(len(source), np.int16)
        numbers = np.arange(len(source)) if self._subset is None else np.unique(self._subset)
        for start in range(0, len(numbers), _MEASURED_AT_ONCE):
            some = numbers[start : start + _MEASURED_AT_ONCE]
            sizes = upright_sizes(source, some, runtime.engine, images.apply_exif_orientation)
            self._bucket_of[some] = nearest_buckets(sizes, tuple(images.buckets))
        self._description += (
            f", in {'full ' if settings.drop_last else ''}batches of {settings.batch_size} "
            f"by bucket ({digest(self._bucket_of)})"
        )

    def order(self, seed: int, epoch: int, streams: int) -> Order:
        order = super().order(seed, epoch, 1)
        return in_batches(order, self._bucket_of, *self._batching)
