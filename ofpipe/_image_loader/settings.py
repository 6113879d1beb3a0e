"""Holds ImageLoader's arguments in frozen groups, each of which checks itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ofpipe._augment.containers import Compose
from ofpipe._augment.program_cache import PositionRange, ProgramCache
from ofpipe._backends.formats import STORED_AS, PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._base import checks
from ofpipe._base.ranks import rank_and_world_size
from ofpipe._image_loader.views import View, geometry_of, step_of
from ofpipe._pipeline.spec import OutputSpec
from ofpipe._plan.draws import derive_key

_DTYPE_NAMES = {getattr(torch, name): name for name in STORED_AS}
_MOST_BUCKETS = 1000
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pixel_format(dtype: Any, channels_last: Any, mean: Any, std: Any, color: str) -> PixelFormat:
    dtype_name = _DTYPE_NAMES[checks.choice("dtype", dtype, _DTYPE_NAMES)]
    is_gray = checks.choice("color", color, ["RGB", "GRAY"]) == "GRAY"
    mean = _per_channel("mean", mean, IMAGENET_MEAN, is_gray)
    std = _per_channel("std", std, IMAGENET_STD, is_gray)
    wrong = [f"mean={mean}"] if max(mean) > 1 else []
    wrong += [f"std={std}"] if min(std) > 10 else []
    if wrong and dtype_name != "uint8":
        raise ValueError(
            "ImageLoader normalizes pixels from 0 to 1, not from 0 to 255: "
            f"divide {' and '.join(wrong)} by 255"
        )
    is_last = checks.flag("channels_last", channels_last)
    return PixelFormat(color, dtype_name, is_last, gray_from_rgb=is_gray).normalized(mean, std)


def _per_channel(name: str, given: Any, usual: Sequence[float], is_gray: bool) -> Sequence[float]:
    values = checks.finite_numbers(name, given, [1, 3])
    if is_gray and values == usual:
        return (round(sum(usual) / 3, 3),)
    if is_gray and len(set(values)) > 1:
        raise ValueError(f"color='GRAY' has one channel, so {name} is one number")
    return values


@dataclass(frozen=True)
class ImageSettings:
    """Says which images are made of each sample."""

    train: bool
    view: View  # from the loader's own arguments
    views: Sequence[View] | None
    format: PixelFormat
    resampling: Resampling
    apply_exif_orientation: bool
    buckets: Sequence[tuple[int, int]] | None
    to_rgb: RgbConversion

    def __post_init__(self) -> None:
        if self.buckets is not None:
            self._check_buckets()
        checks.flag("apply_exif_orientation", self.apply_exif_orientation)
        if (views := self.views) is None:
            return
        if not isinstance(views, list | tuple) or not all(isinstance(v, View) for v in views):
            raise TypeError(f"views must be a list of ofpipe.View, not {views!r:.80}")
        if not views:
            raise ValueError("views is empty")
        if self.view != View():
            raise ValueError(
                "with views, each View has its own size, geometry, flip, transform and augment: "
                "move them there"
            )
        checks.settle(self, views=tuple(views))

    def _check_buckets(self) -> None:
        buckets = self.buckets
        if not isinstance(buckets, list | tuple) or not 0 < len(buckets) <= _MOST_BUCKETS:
            raise ValueError(
                f"buckets must be 1 to {_MOST_BUCKETS} of (height, width), not {buckets!r:.80}"
            )
        checks.settle(self, buckets=tuple(checks.height_and_width("a bucket", b) for b in buckets))
        unused = "size", "area", "aspect_ratio", "crop_fraction", "resize", "scale_jitter"
        given = [name for name in unused if getattr(self.view, name) != getattr(View, name)]
        if given or self.views is not None:
            raise ValueError(
                f"buckets decide each image's size and crop: drop {[*given, 'views'][0]}"
            )

    @property
    def all_views(self) -> Sequence[View]:
        """Returns the views in use, which with buckets are one for each bucket."""
        if self.buckets:
            return [replace(self.view, size=size) for size in self.buckets]
        return self.views or [self.view]

    @property
    def is_random(self) -> bool:
        views = self.views or [self.view]
        return self.train or any(view.flip or view.augment is not None for view in views)

    def outputs(
        self, bucket: int, epoch_key: int, ahead: PositionRange, is_mixed: bool
    ) -> tuple[OutputSpec, ...]:
        def output(number: int, view: View) -> OutputSpec:
            key, count = derive_key(epoch_key, number), int(view.count)
            crops = geometry_of(view, self.train, key, bool(self.buckets))
            step = step_of(view, bool(crops.padding)) or (Compose([]) if is_mixed else None)
            size, draws = checks.height_and_width("size", view.size), derive_key(key, "augment")
            cache = ProgramCache(step, size, draws, count, ahead) if step else None
            return OutputSpec(
                crops, size, count, self.format, self.resampling, cache, crops.padding
            )

        if self.buckets:
            return (output(0, replace(self.view, size=self.buckets[bucket])),)
        return tuple(output(number, view) for number, view in enumerate(self.all_views))


@dataclass(frozen=True)
class OrderSettings:
    """Says how samples are ordered. `subset` and `weights` are checked once the data is open."""

    shuffle: bool | str | None
    block_size: int
    mixed_blocks: int
    subset: Any
    weights: Any
    sampler: Any
    repeats: int

    def __post_init__(self) -> None:
        checks.settle(
            self,
            block_size=checks.integer("block_size", self.block_size, 1),
            mixed_blocks=checks.integer("mixed_blocks", self.mixed_blocks, 1),
            repeats=checks.integer("repeats", self.repeats, 1, 1 << 20),
        )
        if self.sampler is None:
            checks.choice("shuffle", self.shuffle, [None, True, False, "block"])
        elif self.shuffle or self.subset is not None or self.weights is not None:
            raise ValueError("a sampler decides the order alone: drop shuffle, subset and weights")
        elif self.repeats > 1:
            raise ValueError("a sampler decides the order alone: drop repeats, or the sampler")
        elif not hasattr(self.sampler, "__iter__") or not hasattr(self.sampler, "__len__"):
            raise TypeError(f"sampler must be iterable and have a length, not {self.sampler!r:.80}")
        if self.shuffle == "block" and self.weights is not None:
            raise ValueError("weights draw from the whole dataset, which shuffle='block' cannot")


@dataclass(frozen=True)
class EpochSettings:
    """Says how an epoch is cut into batches, and run."""

    train: bool
    batch_size: int
    drop_last: bool
    prefetch: int
    on_error: str
    max_skipped: int | None
    seed: int | None
    rank: int | None
    world_size: int | None

    def __post_init__(self) -> None:
        rank_and_world_size(self.rank, self.world_size)
        checks.choice("on_error", self.on_error, ["raise", "skip"])
        checks.settle(
            self,
            train=checks.flag("train", self.train),
            batch_size=checks.integer("batch_size", self.batch_size, 1),
            drop_last=checks.flag("drop_last", self.drop_last),
            prefetch=checks.integer("prefetch", self.prefetch, 1, 64),
            seed=None if self.seed is None else checks.integer("seed", self.seed),
        )
        if self.max_skipped is not None:
            checks.integer("max_skipped", self.max_skipped, 0)
