"""ImageLoader's arguments, in frozen groups that check themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ofpipe._augment.schedule import Course, Schedule
from ofpipe._backends.formats import STORED_AS, PixelFormat, Resampling
from ofpipe._base import checks
from ofpipe._base.errors import warn
from ofpipe._loader.views import View, geometry_of, step_of
from ofpipe._pipeline.spec import OutputSpec
from ofpipe._plan.draws import derive_key

_DTYPE_NAMES = {getattr(torch, name): name for name in STORED_AS}


@dataclass(frozen=True)
class Normalization:
    dtype: torch.dtype
    channels_last: bool
    mean: Any
    std: Any

    def __post_init__(self) -> None:
        checks.settle(
            self,
            dtype=checks.choice("dtype", self.dtype, _DTYPE_NAMES),
            channels_last=checks.flag("channels_last", self.channels_last),
            mean=checks.finite_numbers("mean", self.mean, [1, 3]),
            std=checks.finite_numbers("std", self.std, [1, 3]),
        )
        is_normalized = self.pixel_format().dtype != "uint8"
        if is_normalized and (max(self.mean) > 1 or min(self.std) > 10):
            warn(
                f"mean={self.mean} and std={self.std} look made for pixels from 0 to 255, but "
                "ImageLoader takes them for pixels from 0 to 1: divide both by 255"
            )

    def pixel_format(self) -> PixelFormat:
        plain = PixelFormat(dtype=_DTYPE_NAMES[self.dtype], channels_last=self.channels_last)
        return plain.normalized(self.mean, self.std)


@dataclass(frozen=True)
class ImageSettings:
    view: View  # from the loader's own arguments
    views: Sequence[View] | None
    normalization: Normalization
    resampling: Resampling
    apply_exif_orientation: bool

    def __post_init__(self) -> None:
        checks.flag("apply_exif_orientation", self.apply_exif_orientation)
        if (views := self.views) is None:
            return
        if not isinstance(views, list | tuple) or not all(isinstance(v, View) for v in views):
            raise TypeError(f"views must be a list of ofpipe.View, not {views!r:.80}")
        if not views:
            raise ValueError("views is empty")
        if self.view != View():
            raise ValueError(
                "with views, each View has its own size, area, aspect_ratio, flip, crop_fraction, "
                "transform and augment: move them there"
            )
        checks.settle(self, views=tuple(views))

    @property
    def all_views(self) -> Sequence[View]:
        return self.views or [self.view]

    def is_random(self, train: bool) -> bool:
        return train or any(
            geometry_of(view, train).flip_chance or view.augment is not None
            for view in self.all_views
        )

    def outputs(
        self, train: bool, epoch_key: int, course: Course, mixes: bool
    ) -> tuple[OutputSpec, ...]:
        def output(number: int, view: View) -> OutputSpec:
            key = derive_key(epoch_key, number)
            geometry = geometry_of(view, train, key)
            schedule, count = None, int(view.count)
            if mixes or view.transform or view.augment is not None:
                size = checks.height_and_width("size", view.size)
                schedule = Schedule(step_of(view), size, derive_key(key, "augment"), count, course)
            return OutputSpec(
                geometry,
                geometry.size,
                count,
                self.normalization.pixel_format(),
                self.resampling,
                schedule,
            )

        return tuple(output(*numbered) for numbered in enumerate(self.all_views))


@dataclass(frozen=True)
class FieldSettings:
    image_key: str
    fields: Sequence[str]
    ragged: Sequence[str]
    with_index: bool
    with_window: bool

    def __post_init__(self) -> None:
        if not isinstance(self.image_key, str):
            raise TypeError(f"image_key must be a str, not {self.image_key!r:.80}")
        for name, keys in ("fields", self.fields), ("ragged", self.ragged):
            if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
                raise TypeError(f"{name} must be a list of keys, not {keys!r:.80}")
        if unknown := [key for key in self.ragged if key not in self.fields]:
            raise ValueError(f"ragged names {unknown[0]!r:.80}, which is not among fields")
        checks.flag("with_index", self.with_index)
        checks.flag("with_window", self.with_window)
        checks.settle(self, fields=tuple(self.fields), ragged=tuple(self.ragged))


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
