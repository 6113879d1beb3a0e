"""ImageLoader: its arguments, its epochs and its state."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ofpipe._backends.canvas import DTYPES, PixelFormat
from ofpipe._backends.choice import checked_device, choose
from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.interface import checked_resampling
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._base.host import thread_count
from ofpipe._base.ranks import rank_and_world_size, shared_seed
from ofpipe._base.threads import Workers
from ofpipe._loader.batches import Batch, make_batches
from ofpipe._loader.fields import find_fields
from ofpipe._loader.passes import passes
from ofpipe._loader.prefetch import Prefetcher
from ofpipe._loader.progress import Progress, check_same
from ofpipe._loader.reading import choose_reading
from ofpipe._loader.recipe import Recipe
from ofpipe._loader.sampling import Blocks, SamplerSampling, Sampling
from ofpipe._loader.skipping import SkipList
from ofpipe._loader.stats import LoaderStats
from ofpipe._loader.streams import Delivery
from ofpipe._loader.views import Transform, View, ViewPlan
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import derive_key
from ofpipe._plan.split import Split
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO
from ofpipe._records.dataset import OFRecordDataset
from ofpipe._records.parts import Source

_DTYPE_NAMES = {getattr(torch, name): name for name in DTYPES}


class ImageLoader:
    """Batches of images from OFRecord files, decoded in the background.

    Iterating gives one epoch of `(images, *fields)`, then the record numbers if `with_index`, then
    the windows and flips if `with_window`. Images are RGB, in shape (N, 3, H, W). A batch is never
    overwritten. docs/loader.md describes every argument.

    Args:
        data: A folder, part file, glob, URL, a list of those, or an OFRecordDataset.
        batch_size: Per rank.
        size: One side, or (height, width).
        train: Shuffle, crop at random and flip; else in order, resized and cropped in the centre.
    """

    batch_sampler = None  # Lightning reads it from whatever has a `sampler`

    def __init__(
        self,
        data: Source | OFRecordDataset,
        batch_size: int,
        size: int | tuple[int, int] = 224,
        train: bool = True,
        *,
        device: str | int | torch.device = "cpu",
        backend: str = "auto",
        dali_options: DaliOptions | None = None,
        num_threads: int | None = None,
        prefetch: int = 2,
        seed: int | None = None,
        dtype: torch.dtype = torch.float32,
        channels_last: bool = False,
        mean: float | Sequence[float] = (0.485, 0.456, 0.406),
        std: float | Sequence[float] = (0.229, 0.224, 0.225),
        image_key: str = "encoded",
        fields: Sequence[str] = ("class/label",),
        ragged: Sequence[str] = (),
        with_index: bool = False,
        with_window: bool = False,
        area: tuple[float, float] = DEFAULT_AREA,
        aspect_ratio: tuple[float, float] = DEFAULT_ASPECT_RATIO,
        flip: bool | float | None = None,
        crop_fraction: float = 224 / 256,
        transform: Transform | None = None,
        views: Sequence[View] | None = None,
        interpolation: str = "bilinear",
        antialias: bool = True,
        reducing_gap: float | None = None,
        apply_exif_orientation: bool = False,
        shuffle: bool | str | None = None,
        block_size: int = 256,
        mixed_blocks: int = 8,
        subset: Any = None,
        weights: Any = None,
        sampler: Any = None,
        drop_last: bool = False,
        on_error: str = "raise",
        max_skipped: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self._train = checks.flag("train", train)
        self._with_index = checks.flag("with_index", with_index)
        self._with_window = checks.flag("with_window", with_window)
        device = checked_device(device)
        self._rank, self._world_size = rank_and_world_size(rank, world_size)
        self._view = View(
            size,
            area=area,
            aspect_ratio=aspect_ratio,
            flip=flip,
            crop_fraction=crop_fraction,
            transform=transform,
        )
        self._views = None if views is None else _checked_views(views, self._view)
        pixel_format = PixelFormat(
            dtype=_DTYPE_NAMES[checks.choice("dtype", dtype, _DTYPE_NAMES)],
            channels_last=checks.flag("channels_last", channels_last),
        ).normalized(
            checks.finite_numbers("mean", mean, [1, 3]), checks.finite_numbers("std", std, [1, 3])
        )
        resampling = checked_resampling(interpolation, antialias, reducing_gap)
        self._choice = choose(backend, thread_count(num_threads), device, dali_options)
        self._prefetchers = Workers(checks.integer("prefetch", prefetch, 1, 64))
        skip = checks.choice("on_error", on_error, ["raise", "skip"]) == "skip"
        batch_size = checks.integer("batch_size", batch_size, 1)

        if not isinstance(data, OFRecordDataset):
            data = OFRecordDataset(data, storage_options=storage_options)
        elif storage_options is not None:
            raise ValueError("the dataset is already open: pass storage_options to OFRecordDataset")
        self._dataset = data
        if len(self._dataset) == 0:
            raise DataError("the dataset is empty: it has no records", part=self._dataset.parts[0])
        blocks = Blocks(
            data._catalog.first_records,
            checks.integer("block_size", block_size, 1),
            checks.integer("mixed_blocks", mixed_blocks, 1),
        )
        self._sampling: Sampling | SamplerSampling
        if sampler is None:
            checks.choice("shuffle", shuffle, [None, True, False, "block"])
            self._sampling = Sampling(
                blocks, train if shuffle is None else shuffle, subset, weights, train
            )
        elif shuffle or subset is not None or weights is not None:
            raise ValueError("a sampler decides the order alone: drop shuffle, subset and weights")
        else:
            self._sampling = SamplerSampling(len(self._dataset), sampler, self._rank)
        ranks = (0, 1) if self._sampling.is_per_rank else (self._rank, self._world_size)
        self._split = Split(batch_size, *ranks, train, checks.flag("drop_last", drop_last))
        if train and len(self) == 0:
            raise ValueError(
                f"an epoch would have no batch: {len(self._sampling)} samples, "
                f"batch_size={batch_size}, world_size={ranks[1]}, drop_last={drop_last}"
            )

        reading = choose_reading(
            data, self._sampling, blocks, self._split, prefetch, self._choice.engine
        )
        self._recipe = Recipe(
            reader=reading.reader,
            lead=reading.lead,
            backend=self._choice.backend,
            workers=self._choice.workers,
            delivery=Delivery(device),
            image_key=image_key,
            fields=find_fields(data._reader, image_key, fields, ragged),
            views=self._view_plans(),
            pixel_format=pixel_format,
            resampling=resampling,
            apply_exif_orientation=checks.flag("apply_exif_orientation", apply_exif_orientation),
            skip=skip,
            substitute=train,
        )
        if max_skipped is None:
            max_skipped = max(100, len(self._dataset) // 100)
        self._skipped = SkipList(checks.integer("max_skipped", max_skipped, 0), len(data))
        self._stats = LoaderStats()

        if seed is None:
            # Plain evaluation draws nothing, so one rank can build its loader without the others.
            draws = (
                train or self._sampling.is_random or any(v.flip_chance for v in self._recipe.views)
            )
            seed = (
                shared_seed(self._world_size, rank is None and world_size is None) if draws else 0
            )
        self._progress = Progress(checks.integer("seed", seed))

    @property
    def dataset(self) -> OFRecordDataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._split.batch_size

    @property
    def size(self) -> int | tuple[int, int]:
        """May be set; the next iteration uses the new size."""
        return self._view.size

    @size.setter
    def size(self, size: int | tuple[int, int]) -> None:
        if self._views is not None:
            raise ValueError("this loader has views, which have their own sizes: set loader.views")
        self._view = replace(self._view, size=size)

    @property
    def views(self) -> tuple[View, ...] | None:
        """May be set, if the loader was made with views; the next iteration uses the new ones."""
        return self._views

    @views.setter
    def views(self, views: Sequence[View]) -> None:
        if self._views is None:
            raise ValueError("this loader was made without views: set loader.size")
        self._views = _checked_views(views, self._view)

    @property
    def backend(self) -> str:
        """The name of the back end in use."""
        return self._choice.backend.name

    @property
    def backend_reason(self) -> str:
        """Why that back end was taken."""
        return self._choice.reason

    @property
    def device(self) -> torch.device:
        return self._recipe.delivery.device

    @property
    def num_threads(self) -> int:
        return self._choice.workers.count

    @property
    def seed(self) -> int:
        return self._progress.seed

    @property
    def epoch(self) -> int:
        """The epoch in progress, or between epochs the next one."""
        return self._progress.epoch

    @property
    def sampler(self) -> SimpleNamespace:
        """Has only `set_epoch`: loops written for a DataLoader, and Lightning, look for it here."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    @property
    def skipped(self) -> list[DataError]:
        """One error for each bad sample that this rank has passed over."""
        return list(self._skipped.errors.values())

    @property
    def stats(self) -> LoaderStats:
        """The totals so far."""
        return replace(self._stats)

    def __len__(self) -> int:
        """The batches of a whole epoch on this rank."""
        return self._split.step_count(len(self._sampling))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        self._leave_begun_epoch()
        return _Iteration(self)

    def __repr__(self) -> str:
        return (
            f"ImageLoader({len(self._sampling)} samples, batch_size={self.batch_size}, "
            f"train={self._train}, backend={self.backend!r}, num_threads={self.num_threads})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch. A position restored within that epoch stays."""
        if checks.integer("epoch", epoch, 0) != self.epoch or self._progress.begun:
            self._progress = Progress(self.seed, int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, in plain ints and strings."""
        order = self._sampling.describe(self.seed, self.epoch)
        return self._progress.to_state(self._dataset._fingerprint, order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a state, with that state's seed."""
        progress = Progress.from_state(state, self._dataset._fingerprint)
        if progress.position or not self._sampling.is_per_rank:
            check_same(
                "order", state["order"], self._sampling.describe(progress.seed, progress.epoch)
            )
        checks.integer("the state's position", progress.position, 0, len(self._sampling))
        self._progress = progress

    def _view_plans(self) -> list[ViewPlan]:
        return [ViewPlan(view, self._train) for view in self._views or [self._view]]

    def _leave_begun_epoch(self) -> None:
        if self._progress.begun:
            self._progress = self._progress.next_epoch()

    def _begin_epoch(self) -> tuple[Progress, Callable[[], Prefetcher]]:
        """The second starts making batches from wherever the first stands then."""
        self._leave_begun_epoch()  # another iterator may have taken it meanwhile
        progress = self._progress
        if progress.position == 0:
            progress.ranks = self._world_size
        order = self._sampling.order(progress.seed, progress.epoch, progress.ranks)
        progress.begun = True
        # Positions are shared out among the ranks, unless each has a sampler of its own.
        rank = self._rank if self._sampling.is_per_rank else 0
        key = derive_key(progress.seed, "crops", progress.epoch, rank)
        recipe = replace(self._recipe, views=self._view_plans())
        split, workers = self._split, self._prefetchers

        def start() -> Prefetcher:
            work = passes(recipe, key, split.steps(order, progress.position), split.batch_size)
            return Prefetcher(work, partial(make_batches, recipe, order, key), workers)

        return progress, start

    def _present(self, batch: Batch) -> tuple[Any, ...]:
        def per_view(items: list[Any]) -> Any:
            return items[0] if self._views is None else items

        images = batch.images
        self._recipe.delivery.claim([images, batch.fields])
        if self._recipe.pixel_format.channels_last:
            images = [tensor.permute(0, 3, 1, 2) for tensor in images]
        items = [per_view(images), *batch.fields]
        if self._with_index:
            items.append(torch.from_numpy(batch.records))
        if self._with_window:
            dtype = np.int64 if self._train else np.float32
            windows = [plan.visible_windows(crops).astype(dtype) for crops in batch.crops]
            items.append(per_view([torch.from_numpy(array) for array in windows]))
            items.append(per_view([torch.from_numpy(c[:, plan.FLIP] != 0) for c in batch.crops]))
        return tuple(items)


class _Iteration:
    """One epoch. It begins at the first `next`, so an iterator that is never used costs nothing."""

    def __init__(self, loader: ImageLoader) -> None:
        self._loader = loader
        self._epoch: tuple[Progress, Callable[[], Prefetcher]] | None = None
        self._prefetcher: Prefetcher | None = None
        self._last_return = 0.0

    def __iter__(self) -> "_Iteration":
        return self

    def __next__(self) -> tuple[Any, ...]:
        loader, called = self._loader, time.perf_counter()
        if self._epoch is None:
            self._epoch, self._last_return = loader._begin_epoch(), called
        progress, start = self._epoch
        if self._prefetcher is None or not self._prefetcher.is_intact:
            self._prefetcher = start()
        while made := self._prefetcher.next():
            step, batch = made
            loader._skipped.add(batch.skipped)
            progress.position = step.end
            # A batch of only bad samples is empty; just other ranks have a use for its step.
            if len(batch.records) or loader._world_size > 1:
                result = loader._present(batch)
                self._count(batch, called)
                return result
        if loader._progress is progress:
            loader._progress = progress.next_epoch()
        raise StopIteration

    def _count(self, batch: Batch, called: float) -> None:
        stats, now = self._loader._stats, time.perf_counter()
        stats.images += len(batch.records)
        stats.batches += 1
        stats.fallback_images += batch.fallbacks
        stats.wait_seconds += now - called
        stats.seconds += now - self._last_return
        self._last_return = now


def _checked_views(views: Sequence[View], single: View) -> tuple[View, ...]:
    if not isinstance(views, list | tuple) or not all(isinstance(view, View) for view in views):
        raise TypeError(f"views must be a list of ofpipe.View, not {views!r:.80}")
    if not views:
        raise ValueError("views is empty")
    if single != View():
        raise ValueError(
            "with views, each View has its own size, area, aspect_ratio, flip, crop_fraction and "
            "transform: move them there"
        )
    return tuple(views)
