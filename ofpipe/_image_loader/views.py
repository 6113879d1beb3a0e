"""Defines View, and derives the crops and the steps of augmentation from one."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from ofpipe._augment.containers import Compose, InPython
from ofpipe._augment.frames import Margins
from ofpipe._augment.program_cache import dry_run
from ofpipe._augment.step import Step, packed_fill
from ofpipe._augment.translation import read
from ofpipe._base import checks
from ofpipe._pipeline.typed_fields import Boxes, Mask
from ofpipe._plan.draws import derive_key
from ofpipe._plan.geometry import FittedCrops, RandomCrops
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import OperationKind, Size
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO, RandomWindows

Transform = Callable[[torch.Tensor], Any]
Geometry = RandomCrops | FittedCrops

_USUAL_FRACTION = 224 / 256


@dataclass(frozen=True)
class View:
    """Describes one kind of crop, for `ImageLoader(views=...)`.

    Each image gives `count` crops of this kind. The other arguments are those of ImageLoader, and
    hold for this view alone: `size`, `area`, `aspect_ratio`, `flip`, `crop_fraction`, `transform`,
    `augment`, `fit`, `resize`, `scale_jitter` and `pad_color`.

    Example:
        views = [ofpipe.View(224, count=2), ofpipe.View(96, count=6, area=(0.05, 0.4))]
        crops, labels = next(iter(ofpipe.ImageLoader("photos/", 8, views=views)))  # 8 tensors
    """

    size: int | tuple[int, int] = 224
    _: KW_ONLY
    count: int = 1
    area: tuple[float, float] = DEFAULT_AREA
    aspect_ratio: tuple[float, float] = DEFAULT_ASPECT_RATIO
    flip: bool | float | None = None
    crop_fraction: float = _USUAL_FRACTION
    transform: Transform | None = None
    augment: Any = None
    fit: str = "crop"
    resize: int | tuple[int, int] | None = None
    scale_jitter: tuple[float, float] | None = None
    pad_color: float | tuple[float, float, float] = 0

    def __post_init__(self) -> None:
        geometry_of(self, train=True)  # checks its arguments
        packed_fill(self.pad_color, "pad_color")
        checks.integer("count", self.count, 1)
        if self.transform is not None and not callable(self.transform):
            raise TypeError(f"transform must be callable, not {self.transform!r:.80}")
        if isinstance(self.augment, list | tuple):
            checks.settle(self, augment=tuple(self.augment) or None)
        step, size = step_of(self, pads=False), checks.height_and_width("size", self.size)
        if step and OperationKind.MIX in dry_run(step, size).kinds:
            raise ValueError(
                "MixUp and CutMix work on whole batches: pass them as mix, not augment"
            )


def step_of(view: View, pads: bool) -> Step | None:
    """Joins the padding, `augment` as its objects are set now, and `transform` into one step."""
    steps: list[Step] = [Margins(view.pad_color)] if pads else []
    steps += [] if view.augment is None else [read(view.augment)]
    steps += [InPython(view.transform, "transform")] if view.transform else []
    return Compose(steps) if steps else None


def augment_dry_run(view: View) -> ProgramBuilder:
    step = read([] if view.augment is None else view.augment)
    return dry_run(step, checks.height_and_width("size", view.size))


def python_steps(view: View) -> list[str]:
    """Returns the names of the view's steps that run in Python."""
    names = [step.name for step in augment_dry_run(view).callables]
    return [*names, "transform"] if view.transform else names


def check_followable(view: View, target: Mask | Boxes) -> None:
    name = f"{type(target).__name__}({target.key!r:.80})"
    if unknown := python_steps(view):
        raise ValueError(
            f"{name} cannot follow {unknown[0]}, which runs in Python and might move pixels: take "
            "steps that have kernels, or do it in batch_transform"
        )
    modes = augment_dry_run(view).paddings & {"reflect", "symmetric"}
    if modes and isinstance(target, Boxes):
        raise ValueError(
            f"{name} cannot follow padding_mode={min(modes)!r}, which shows objects a second time"
        )


def geometry_of(view: View, train: bool, key: int = 0, is_bucket: bool = False) -> Geometry:
    size = checks.height_and_width("size", view.size)
    area = checks.positive_range("area", view.area)
    if area[1] > 1:
        raise ValueError(f"area is a share of the image, so at most 1, not {view.area!r:.80}")
    windows = RandomWindows(area, checks.positive_range("aspect_ratio", view.aspect_ratio))
    flip = train if view.flip is None else view.flip
    flip_chance = flip / 2 if isinstance(flip, bool) else checks.probability("flip", flip)
    (fraction,) = checks.finite_numbers("crop_fraction", view.crop_fraction, [1])
    if not 0.01 <= fraction <= 1:
        raise ValueError(f"crop_fraction must be from 0.01 to 1, not {view.crop_fraction!r:.80}")
    flips = flip_chance, derive_key(key, "flip")
    fit = checks.choice("fit", view.fit, ["crop", "cover", "squash", "pad"])
    frame = _frame(view, size, fraction)
    if is_bucket:
        return FittedCrops(size, size, fit, derive_key(key, "offset") if train else None, *flips)
    if view.scale_jitter is not None:
        if windows != RandomWindows():
            raise ValueError("scale_jitter keeps each image's shape: drop area and aspect_ratio")
        scales = checks.positive_range("scale_jitter", view.scale_jitter)
        if train:
            return FittedCrops(size, size, "jitter", derive_key(key, "scale"), *flips, scales)
    if train and fit == "crop":
        return RandomCrops(windows, size, derive_key(key, "window"), *flips)
    return FittedCrops(size, frame, fit, None, *flips)


def _frame(view: View, size: Size, fraction: float) -> Size:
    if view.resize is not None:
        if fraction != _USUAL_FRACTION:
            raise ValueError("resize stands in place of crop_fraction: pass only one of them")
        return checks.height_and_width("resize", view.resize)
    if view.fit != "crop" and fraction == _USUAL_FRACTION:  # these are meant to show everything
        return size
    return round(size[0] / fraction), round(size[1] / fraction)
