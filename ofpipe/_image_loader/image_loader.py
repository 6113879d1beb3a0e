"""ImageLoader: its arguments, its epochs and its state."""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch

from ofpipe._backends.dali.options import DaliOptions
from ofpipe._backends.formats import Resampling
from ofpipe._backends.pillow.rgb_conversion import Background, RgbConversion
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._base.host import thread_count
from ofpipe._image_loader.advice import NOT_FOR_SKIPPING, with_advice
from ofpipe._image_loader.batch_settings import BatchSettings
from ofpipe._image_loader.data_config import framing, with_data_config
from ofpipe._image_loader.epochs import Epochs
from ofpipe._image_loader.iteration import Iteration
from ofpipe._image_loader.layout import Entry, FieldSettings
from ofpipe._image_loader.progress import Progress, check_same
from ofpipe._image_loader.settings import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    EpochSettings,
    ImageSettings,
    Normalization,
    OrderSettings,
)
from ofpipe._image_loader.stats import LoaderStats
from ofpipe._image_loader.views import Transform, View
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO
from ofpipe._records.parts import Location, Locations
from ofpipe._sources.dataset import OFRecordDataset
from ofpipe._sources.in_place import InPlaceDataset
from ofpipe._sources.index_folder import IndexDir


class ImageLoader:
    """Batches of images from a folder, shards or OFRecord files, decoded in the background.

    Iterating gives one epoch of `(images, *fields)`, then the record numbers if `with_index`, then
    the windows and flips if `with_window`. Images are RGB, in shape (N, 3, H, W). A batch is never
    overwritten. docs/loader.md describes every argument.

    Args:
        data: A folder of images, a list file, COCO's JSON, image paths, or tar or zip shards, which
            are read where they lie. Or OFRecord parts: a folder, file, glob or URL, or a list of
            those. Or an InPlaceDataset or OFRecordDataset.
        batch_size: The samples in a batch of this rank.
        size: The output's side, or its (height, width).
        train: Shuffles, crops at random and flips. False keeps the order and takes the centre.
        device: Where the batches arrive. "cuda" is the GPU that is current at the first iteration.
        backend, dali_options: "auto", "native", "cuda", "dali" or "pillow", and DALI's settings.
        num_threads: The decoding threads. By default this rank's share of the CPUs.
        prefetch: How many batches, or groups of small ones, are made ahead.
        seed: Decides the order and all draws. None takes one from torch's generator.
        dtype, channels_last: The images' type and memory format. uint8 is not normalized.
        mean, std: For normalizing pixels that run from 0 to 1. ImageNet's by default.
        data_config: A timm model's, which sets the size, resizing, crop, mean and std.
        color: "RGB", or "GRAY" for one channel.
        image_key: The feature that holds the image file.
        classes: The class names by label, or "sorted" or "numbers", as for InPlaceDataset.
        fields: What comes beside the images: keys, or Mask, Boxes and Text. A mapping gives dict
            batches, and () gives the images alone.
        ragged: Those fields whose length varies, which then come as lists.
        with_index, with_window: Add the samples' numbers, and their windows and flips.
        area, aspect_ratio: The ranges of a random window's share of the image, and of its width
            over its height.
        flip: The probability of a left-right flip. By default a half in training, and else 0.
        crop_fraction, resize: In evaluation, the shorter side becomes `resize`, or else `size` over
            `crop_fraction`, before the centre is taken.
        fit, pad_color: "squash" or "pad" shows the whole image in place of a "crop".
        scale_jitter: The range of large-scale jitter, as detectors are trained with.
        buckets: Sizes as (height, width). Each image takes the one nearest its shape.
        transform: A function from a uint8 tensor (3, H, W) to another, which runs in Python.
        augment: A list of steps between resizing and normalizing: torchvision's, timm's or those of
            `ofpipe.augment`. They run in the core.
        mix: MixUp, CutMix, a RandomChoice of them, or timm's Mixup. Labels become (N, classes).
        repeats: How often each sample of an epoch comes, with other augmentation each time.
        batch_transform: A function of each finished batch, which runs in the background.
        views: A list of View, for several crops of each image.
        interpolation, antialias: "bilinear", "bicubic", "nearest", "lanczos" or "box". Without
            `antialias` it resizes as torch's interpolate does, and not as Pillow.
        reducing_gap: From 1 on, lets large JPEGs be decoded smaller, which is not exact.
        apply_exif_orientation: Turns each image upright first.
        bit_depth, value_range: For files with more than 8 bits: how many of 16 bits are used, or
            the values that become 0 and 255.
        background: The colour that shows through transparent pixels. By default alpha is dropped.
        shuffle, block_size, mixed_blocks: By default as `train`. "block" mixes a few runs of
            neighbouring records at a time, which suits remote storage.
        subset, weights, sampler: The numbers of the samples to use, a weight for each, or else one
            of torch's samplers.
        drop_last: Leaves out a last batch that is not full.
        on_error, max_skipped: "raise" at a bad sample, or "skip" up to so many of them.
        rank, world_size: By default those of torch.distributed.
        storage_options: For the file system of a URL, such as credentials.
        index_dir: Where the first epoch stores the index of data that has none, about 3% of its
            size. None is the user's cache folder, and False stores nothing.

    Example:
        for images, labels in ofpipe.ImageLoader("photos/", batch_size=32):
            ...  # float32 (32, 3, 224, 224), and int64 (32,)
    """

    batch_sampler = None  # Lightning reads it from whatever has a `sampler`

    @with_advice
    @with_data_config
    def __init__(
        self,
        data: Locations | OFRecordDataset | InPlaceDataset,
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
        mean: float | Sequence[float] = IMAGENET_MEAN,
        std: float | Sequence[float] = IMAGENET_STD,
        data_config: Mapping[str, Any] | None = None,
        color: str = "RGB",
        image_key: str = "encoded",
        classes: Location | Sequence[str] | None = None,
        fields: Sequence[Entry] | Mapping[Any, Entry] = ("class/label",),
        ragged: Sequence[str] = (),
        with_index: bool = False,
        with_window: bool = False,
        area: tuple[float, float] = DEFAULT_AREA,
        aspect_ratio: tuple[float, float] = DEFAULT_ASPECT_RATIO,
        flip: bool | float | None = None,
        crop_fraction: float = 224 / 256,
        resize: int | tuple[int, int] | None = None,
        fit: str = "crop",
        scale_jitter: tuple[float, float] | None = None,
        pad_color: float | tuple[float, float, float] = 0,
        buckets: Sequence[tuple[int, int]] | None = None,
        transform: Transform | None = None,
        augment: Any = None,
        mix: Any = None,
        repeats: int = 1,
        batch_transform: Callable[[Any], Any] | None = None,
        views: Sequence[View] | None = None,
        interpolation: str = "bilinear",
        antialias: bool = True,
        reducing_gap: float | None = None,
        apply_exif_orientation: bool = False,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        background: Background = None,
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
        index_dir: IndexDir = None,
    ) -> None:
        view = View(
            size,
            area=area,
            aspect_ratio=aspect_ratio,
            flip=flip,
            crop_fraction=crop_fraction,
            transform=transform,
            augment=augment,
            fit=fit,
            resize=resize,
            scale_jitter=scale_jitter,
            pad_color=pad_color,
        )
        normalization = Normalization(dtype, channels_last, mean, std, color)
        resampling = Resampling(interpolation, antialias, reducing_gap)
        self._data_config = data_config
        to_rgb = RgbConversion(bit_depth, value_range, background)
        self._epochs = Epochs(
            data,
            storage_options,
            index_dir,
            classes,
            EpochSettings(
                train,
                batch_size,
                drop_last,
                prefetch,
                on_error,
                max_skipped,
                seed,
                rank,
                world_size,
            ),
            OrderSettings(shuffle, block_size, mixed_blocks, subset, weights, sampler, repeats),
            ImageSettings(
                view, views, normalization, resampling, apply_exif_orientation, buckets, to_rgb
            ),
            FieldSettings(image_key, fields, ragged, with_index, with_window),
            BatchSettings(mix, batch_transform),
            Runtime(thread_count(num_threads), backend, device, dali_options).checked(),
        )

    @property
    def dataset(self) -> Any:
        """An OFRecordDataset or an InPlaceDataset. Both have `classes` and `column`."""
        return self._epochs.source.dataset

    @property
    def batch_size(self) -> int:
        return self._epochs.split.batch_size

    @property
    def size(self) -> int | tuple[int, int]:
        """May be set; the next iteration uses the new size."""
        return self._epochs.images.view.size

    @size.setter
    def size(self, size: int | tuple[int, int]) -> None:
        if self.views is not None:
            raise ValueError("this loader has views, which have their own sizes: set loader.views")
        images, config = self._epochs.images, self._data_config
        view = replace(images.view, size=size)
        if config and images.view == replace(images.view, **framing(config, images.view.size)):
            view = replace(view, **framing(config, size))
        self._epochs.images = replace(images, view=view)

    @property
    def views(self) -> tuple[View, ...] | None:
        """May be set, if the loader was made with views; the next iteration uses the new ones."""
        views = self._epochs.images.views
        return None if views is None else tuple(views)

    @views.setter
    def views(self, views: Sequence[View]) -> None:
        if self.views is None:
            raise ValueError("this loader was made without views: set loader.size")
        self._epochs.images = replace(self._epochs.images, views=() if views is None else views)

    @property
    def backend(self) -> str:
        """The name of the back end in use."""
        return self._epochs.chain().name

    @property
    def backend_reason(self) -> str:
        """Why that back end was taken."""
        return self._epochs.chain().reason

    @property
    def device(self) -> torch.device:
        """Where batches arrive. For "cuda" it is the current GPU until the first iteration."""
        return torch.device(self._epochs.runtime.device.name)

    @property
    def num_threads(self) -> int:
        return self._epochs.runtime.workers.count

    @property
    def seed(self) -> int:
        return self._epochs.progress.seed

    @property
    def epoch(self) -> int:
        """The epoch in progress, or between epochs the next one."""
        return self._epochs.progress.epoch

    @property
    def sampler(self) -> SimpleNamespace:
        """Has only `set_epoch`: loops written for a DataLoader, and Lightning, look for it here."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    @property
    def prefetch_factor(self) -> None:
        """There is none. Accelerate reads it when it tries to rebuild the loader as torch's."""
        if sys._getframe(1).f_globals.get("__name__", "").startswith("accelerate."):
            raise TypeError(NOT_FOR_SKIPPING)

    @property
    def skipped(self) -> list[DataError]:
        """One error for each bad sample that this rank has passed over."""
        return list(self._epochs.skipped.errors.values())

    @property
    def stats(self) -> LoaderStats:
        """The totals so far. Print them to see what limits this loader."""
        with self._epochs.lock.get():
            return copy.deepcopy(self._epochs.stats)

    def __len__(self) -> int:
        """The batches of a whole epoch on this rank."""
        self._epochs.follow_ranks()
        return self._epochs.step_count(self._epochs.progress.epoch_seed, self.epoch)

    def __iter__(self) -> Iterator[Any]:
        self._epochs.runtime.device.settle()
        self._epochs.prepare_iteration()
        return Iteration(self._epochs)

    def __repr__(self) -> str:
        runtime = self._epochs.runtime  # printing a loader must not open a GPU
        backend = self.backend if runtime.device.is_settled else runtime.backend
        return (
            f"ImageLoader({len(self._epochs.sampling)} samples, batch_size={self.batch_size}, "
            f"train={self._epochs.settings.train}, "
            f"backend={backend!r}, num_threads={self.num_threads})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch. A position restored within that epoch stays."""
        progress, epoch = self._epochs.progress, checks.integer("epoch", epoch, 0)
        if epoch != progress.epoch:
            self._epochs.position.choose(Progress(self.seed, epoch))
        elif progress.began_at is not None:
            self._epochs.position.choose(progress.restarted(looks=0))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, in plain ints and strings."""
        self._epochs.follow_ranks()
        order = self._epochs.sampling.describe(self._epochs.progress.epoch_seed, self.epoch)
        return self._epochs.progress.to_state(self._epochs.source.fingerprint(), order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a state, with that state's seed."""
        self._epochs.follow_ranks()
        progress = Progress.from_state(state, self._epochs.source)
        if progress.position or not self._epochs.sampling.is_per_rank:
            check_same(
                "order",
                state["order"],
                self._epochs.sampling.describe_as_saved(
                    progress.epoch_seed, progress.epoch, state["order"]
                ),
            )
        checks.integer("the state's position", progress.position, 0, len(self._epochs.sampling))
        self._epochs.resume(progress)
