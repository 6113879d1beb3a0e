"""ImageLoader's arguments, in frozen groups that check themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ofpipe._augment.containers import Compose
from ofpipe._augment.schedule import PositionRange, ProgramCache
from ofpipe._backends.formats import STORED_AS, PixelFormat, Resampling
from ofpipe._backends.pillow.rgb_conversion import RgbConversion
from ofpipe._base import checks
from ofpipe._image_loader.views import Geometry, View, geometry_of, step_of
from ofpipe._pipeline.spec import OutputSpec
from ofpipe._plan.draws import derive_key
from ofpipe._plan.geometry import RandomCrops

_DTYPE_NAMES = {getattr(torch, name): name for name in STORED_AS}
_MOST_BUCKETS = 1000
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Normalization:
    dtype: torch.dtype
    channels_last: bool
    mean: Any
    std: Any
    color: str

    def __post_init__(self) -> None:
        checks.settle(
            self,
            dtype=checks.choice("dtype", self.dtype, _DTYPE_NAMES),
            channels_last=checks.flag("channels_last", self.channels_last),
            mean=checks.finite_numbers("mean", self.mean, [1, 3]),
            std=checks.finite_numbers("std", self.std, [1, 3]),
        )
        if checks.choice("color", self.color, ["RGB", "GRAY"]) == "GRAY":
            for name, usual in ("mean", IMAGENET_MEAN), ("std", IMAGENET_STD):
                values = getattr(self, name)
                if values != usual and len(set(values)) > 1:
                    raise ValueError(f"color='GRAY' has one channel, so {name} is one number")
                checks.settle(
                    self, **{name: (round(sum(usual) / 3, 3),) if values == usual else values}
                )
        is_wrong = {"mean": max(self.mean) > 1, "std": min(self.std) > 10}
        wrong = " and ".join(f"{name}={getattr(self, name)}" for name in is_wrong if is_wrong[name])
        if self.pixel_format().dtype != "uint8" and wrong:
            raise ValueError(
                "ImageLoader normalizes pixels from 0 to 1, not from 0 to 255: "
                f"divide {wrong} by 255"
            )

    def pixel_format(self) -> PixelFormat:
        plain = PixelFormat(
            self.color,
            _DTYPE_NAMES[self.dtype],
            self.channels_last,
            gray_from_rgb=self.color == "GRAY",
        )
        return plain.normalized(self.mean, self.std)


@dataclass(frozen=True)
class ImageSettings:
    view: View  # from the loader's own arguments
    views: Sequence[View] | None
    normalization: Normalization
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
        """With buckets, one for each."""
        if self.buckets:
            return [replace(self.view, size=size) for size in self.buckets]
        return self.views or [self.view]

    def _geometry(self, view: View, train: bool, key: int = 0) -> Geometry:
        return geometry_of(view, train, key, bool(self.buckets))

    def is_random(self, train: bool) -> bool:
        return train or any(
            self._geometry(view, train).flip_chance or view.augment is not None
            for view in self.views or [self.view]
        )

    def has_whole_windows(self, train: bool) -> bool:
        views = self.views or [self.view]
        return all(isinstance(self._geometry(view, train), RandomCrops) for view in views)

    def outputs(
        self, train: bool, epoch_key: int, course: PositionRange, mixes: bool, bucket: int | None
    ) -> tuple[OutputSpec, ...]:
        def output(number: int, view: View) -> OutputSpec:
            key = derive_key(epoch_key, number)
            geometry, count = self._geometry(view, train, key), int(view.count)
            step = step_of(view, bool(geometry.padding)) or (Compose([]) if mixes else None)
            size, draws = checks.height_and_width("size", view.size), derive_key(key, "augment")
            return OutputSpec(
                geometry,
                size,
                count,
                self.normalization.pixel_format(),
                self.resampling,
                ProgramCache(step, size, draws, count, course) if step else None,
                geometry.padding,
            )

        if bucket is not None and self.buckets:
            return (output(0, replace(self.view, size=self.buckets[bucket])),)
        return tuple(output(*numbered) for numbered in enumerate(self.all_views))


@dataclass(frozen=True)
class OrderSettings:
    """`subset` and `weights` are checked against the dataset, once that is open."""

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
