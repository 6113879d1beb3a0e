"""Defines ImageLoader, with its arguments and its members."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch

from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.formats import Resampling
from ofpipe._backends.image_files.rgb_conversion import Background, RgbConversion
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._base.host import thread_count
from ofpipe._image_loader.arguments import NoTimeout, framing, with_completed_arguments
from ofpipe._image_loader.epochs import Epochs
from ofpipe._image_loader.iteration import BatchIterator
from ofpipe._image_loader.layout import BatchLayout, Entry
from ofpipe._image_loader.progress import EpochProgress, check_same
from ofpipe._image_loader.recipe import BatchRecipe
from ofpipe._image_loader.settings import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    EpochSettings,
    ImageSettings,
    OrderSettings,
    pixel_format,
)
from ofpipe._image_loader.stats import LoaderStats
from ofpipe._image_loader.views import Transform, View
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO
from ofpipe._records.parts import Location, Locations
from ofpipe._sources.dataset import OFRecordDataset
from ofpipe._sources.in_place import LABEL_FIELDS, InPlaceDataset
from ofpipe._sources.index_folder import IndexDir
from ofpipe._sources.kinds import Request, open_source


class ImageLoader:
    """Loads batches of images from a folder, shards or OFRecord files, in the background.

    Iterating gives one epoch of `(images, *fields)`. The samples' numbers follow if `with_index`,
    and then their windows and flips if `with_window`. Images have the shape (N, 3, H, W). A batch
    is never overwritten. docs/loader.md describes every argument in full.

    Args:
        data: It names a folder of images, a list file, COCO's JSON, image paths, shards or OFRecord
            parts, by path or glob. Parts may have a URL. It may also be an InPlaceDataset or an
            OFRecordDataset.
        batch_size: Each rank gets this many samples in a batch.
        size: The images come out with this side, or this (height, width).
        train: True shuffles, crops at random and flips. False keeps the order and takes the centre.
        device: The batches arrive there. "cuda" is the GPU that is current at the first iteration.
        backend: It is "auto", "native", "cuda", "pillow", or "dali", which takes `dali_options`.
        num_threads: This many threads decode. The default is this rank's share of the CPUs.
        prefetch: This many batches, or groups of small ones, are made ahead.
        seed: It decides the order and all draws. None takes one from torch's generator.
        dtype: The images have this type, in the memory format that `channels_last` chooses.
        mean: With `std` it normalizes pixels from 0 to 1, unless `dtype` is uint8.
        data_config: A timm model's config sets the size, resizing, crop, mean and std.
        color: It is "RGB", or "GRAY" for one channel.
        image_key: It names the feature that holds the image file.
        classes: It gives the class names by label, or "sorted" or "numbers".
        fields: These keys, or Mask, Boxes and Text, come beside the images. A mapping gives dict
            batches, and () gives the images alone.
        ragged: It names the fields whose length varies, which then come as lists.
        area: A random window takes a share of the image from this range.
        aspect_ratio: The window's width over its height lies in this range.
        flip: It is the probability of a left-right flip, by default a half in training and else 0.
        resize: In evaluation, the shorter side gets this length, or else `size` over
            `crop_fraction`, before the centre is taken.
        fit: "squash" and "pad" show the whole image, where "crop" and "cover" keep a part.
        scale_jitter: Large-scale jitter, as for detectors, draws its factor from this range.
        pad_color: Padding has this level, or these three, from 0 to 255.
        buckets: Each image takes that (height, width) of these which is nearest to its shape.
        transform: This function runs in Python on each uint8 tensor (3, H, W), and returns one.
        augment: These steps run in the core between resizing and normalizing. They may be
            torchvision's, timm's or those of `ofpipe.augment`.
        mix: It is a MixUp, a CutMix, a RandomChoice of them, or timm's Mixup.
        repeats: Each sample of an epoch comes this often, with other augmentation each time.
        batch_transform: This function runs on each finished batch, in the background.
        views: Each View of this list gives crops of its own of each image.
        interpolation: It is "bilinear", "bicubic", "nearest", "lanczos" or "box".
        antialias: True resizes as Pillow does, and False as torch's interpolate does.
        reducing_gap: A number from 1 on lets large JPEGs be decoded smaller, which is not exact.
        apply_exif_orientation: True turns each image upright first.
        bit_depth: Files with 16 bits use this many. Or `value_range` says what becomes 0 and 255.
        background: This colour shows through transparent pixels. By default alpha is dropped.
        shuffle: By default it is as `train`. "block" suits remote storage: it mixes `mixed_blocks`
            runs of `block_size` neighbouring records at a time.
        subset: Only the samples with these numbers are used.
        weights: The samples are drawn with replacement, by these weights.
        sampler: One of torch's samplers gives this rank's samples.
        drop_last: True leaves out a last batch that is not full.
        on_error: "raise" stops at a bad sample, and "skip" passes over up to `max_skipped`.
        rank: With `world_size` it chooses the share. By default both are torch.distributed's.
        storage_options: They are passed to the file system of a URL, and may hold credentials.
        index_dir: The first epoch stores the index of data that has none there, at about 3% of its
            size. None is the user's cache folder, and False stores nothing.

    Example:
        for images, labels in ofpipe.ImageLoader("photos/", batch_size=32):
            ...  # float32 (32, 3, 224, 224), and int64 (32,)
    """

    batch_sampler = None  # Lightning reads it from whatever has a `sampler`

    @with_completed_arguments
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
        settings = EpochSettings(
            train, batch_size, drop_last, prefetch, on_error, max_skipped, seed, rank, world_size
        )
        order = OrderSettings(shuffle, block_size, mixed_blocks, subset, weights, sampler, repeats)
        images = ImageSettings(
            settings.train,
            view,
            views,
            pixel_format(dtype, channels_last, mean, std, color),
            Resampling(interpolation, antialias, reducing_gap),
            apply_exif_orientation,
            buckets,
            RgbConversion(bit_depth, value_range, background),
        )
        layout = BatchLayout(image_key, fields, ragged, with_index, with_window, views is not None)
        self._recipe = BatchRecipe(images, layout, mix, batch_transform)
        runtime = Runtime(thread_count(num_threads), backend, device, dali_options).checked()
        if isinstance(data, torch.utils.data.Dataset):
            kind = type(data).__name__
            raise TypeError(
                f"ImageLoader takes paths, not a {kind}: pass that to ofpipe.DataLoader"
            )
        needs = not set(layout.keys).isdisjoint(LABEL_FIELDS), "category_id" in layout.keys
        request = Request(image_key, runtime.engine, storage_options, index_dir, classes, *needs)
        self._epochs = Epochs(open_source(data, request), settings, order, self._recipe, runtime)
        self._data_config, self.timeout = data_config, NoTimeout()

    @property
    def dataset(self) -> Any:
        """Returns the OFRecordDataset or InPlaceDataset. Both have `classes` and `column`."""
        return self._epochs.source.dataset

    @property
    def batch_size(self) -> int:
        """Returns the number of samples in a full batch of this rank."""
        return self._epochs.split.batch_size

    @property
    def size(self) -> int | tuple[int, int]:
        """Returns the images' size. You may set it, and the next iteration uses the new one."""
        return self._recipe.images.view.size

    @size.setter
    def size(self, size: int | tuple[int, int]) -> None:
        if self.views is not None:
            raise ValueError("this loader has views, which have their own sizes: set loader.views")
        images, config = self._recipe.images, self._data_config
        view = replace(images.view, size=size)
        if config and images.view == replace(images.view, **framing(config, images.view.size)):
            view = replace(view, **framing(config, size))
        self._recipe.images = replace(images, view=view)

    @property
    def views(self) -> tuple[View, ...] | None:
        """Returns the views. If the loader has some, you may set others for the next iteration."""
        views = self._recipe.images.views
        return None if views is None else tuple(views)

    @views.setter
    def views(self, views: Sequence[View]) -> None:
        if self.views is None:
            raise ValueError("this loader was made without views: set loader.size")
        self._recipe.images = replace(self._recipe.images, views=() if views is None else views)

    @property
    def backend(self) -> str:
        """Returns the name of the back end in use."""
        return self._epochs.chain().name

    @property
    def backend_reason(self) -> str:
        """Says why that back end was taken."""
        return self._epochs.chain().reason

    @property
    def device(self) -> torch.device:
        """Returns where batches arrive. "cuda" follows the current GPU until iteration begins."""
        return torch.device(self._epochs.runtime.device.name)

    @property
    def num_threads(self) -> int:
        """Returns the number of threads that decode."""
        return self._epochs.runtime.workers.count

    @property
    def seed(self) -> int:
        """Returns the seed, whether it was passed, drawn or loaded with a state."""
        return self._epochs.progress.seed

    @property
    def epoch(self) -> int:
        """Returns the epoch in progress, or between epochs the next one."""
        return self._epochs.progress.epoch

    @property
    def sampler(self) -> SimpleNamespace:
        """Offers only `set_epoch`, which Lightning and loops for torch's loader look for here."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    @property
    def skipped(self) -> list[DataError]:
        """Returns one error for each bad sample that this rank has passed over."""
        return list(self._epochs.skipped.errors.values())

    @property
    def stats(self) -> LoaderStats:
        """Returns the totals so far. Print them to see what limits this loader."""
        with self._epochs.lock.get():
            return copy.deepcopy(self._epochs.stats)

    def __len__(self) -> int:
        """Counts the batches of a whole epoch on this rank."""
        self._epochs.follow_ranks()
        return self._epochs.batch_count(self._epochs.progress.epoch_seed, self.epoch)

    def __iter__(self) -> Iterator[Any]:
        """Returns an iterator over the next epoch, or over the rest of a restored one."""
        self._epochs.prepare_iteration()
        return BatchIterator(self._epochs)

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
            self._epochs.tracker.choose(EpochProgress(self.seed, epoch))
        elif progress.began_at is not None:
            self._epochs.tracker.choose(progress.restarted(looks=0))

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last delivered batch, in plain ints and strings."""
        self._epochs.follow_ranks()
        order = self._epochs.sampling.describe(self._epochs.progress.epoch_seed, self.epoch)
        return self._epochs.progress.to_state(self._epochs.source.fingerprint(), order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a state, with that state's seed."""
        self._epochs.follow_ranks()
        progress = EpochProgress.from_state(state, self._epochs.source)
        sampling = self._epochs.sampling
        if progress.position or not sampling.is_per_rank:
            order = sampling.describe_as_saved(progress.epoch_seed, progress.epoch, state["order"])
            check_same("order", state["order"], order)
        checks.integer("the state's position", progress.position, 0, len(sampling))
        self._epochs.resume(progress)
