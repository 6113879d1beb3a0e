"""View: one kind of output image."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from ofpipe._augment.containers import Compose, InPython, OnPillow
from ofpipe._augment.reading import read
from ofpipe._augment.schedule import outline
from ofpipe._augment.step import Step
from ofpipe._base import checks
from ofpipe._plan.drafts import Draft
from ofpipe._plan.draws import derive_key
from ofpipe._plan.geometry import CentreCrops, RandomCrops
from ofpipe._plan.programs import Kind
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO, RandomWindows

Transform = Callable[[torch.Tensor], Any]


@dataclass(frozen=True)
class View:
    """For `ImageLoader(views=...)`: `count` images of one size from each record.

    The other arguments mean what they mean for ImageLoader.
    """

    size: int | tuple[int, int] = 224
    _: KW_ONLY
    count: int = 1
    area: tuple[float, float] = DEFAULT_AREA
    aspect_ratio: tuple[float, float] = DEFAULT_ASPECT_RATIO
    flip: bool | float | None = None
    crop_fraction: float = 224 / 256
    transform: Transform | None = None
    augment: Any = None

    def __post_init__(self) -> None:
        geometry_of(self, train=True)  # checks its arguments
        checks.integer("count", self.count, 1)
        if self.transform is not None and not callable(self.transform):
            raise TypeError(f"transform must be callable, not {self.transform!r:.80}")
        if isinstance(self.augment, list | tuple):
            checks.settle(self, augment=tuple(self.augment) or None)
        if self.augment is not None and Kind.MIX in outline_of(self).kinds:
            raise ValueError(
                "MixUp and CutMix work on whole batches: pass them as mix, not augment"
            )


def step_of(view: View) -> Step:
    """`augment` as its objects are set now, and then `transform`."""
    steps = [] if view.augment is None else [read(view.augment)]
    return Compose([*steps, InPython(view.transform, "transform")] if view.transform else steps)


def outline_of(view: View) -> Draft:
    return outline(
        read([] if view.augment is None else view.augment),
        checks.height_and_width("size", view.size),
    )


def doubts_about(view: View) -> Iterator[str]:
    """What the user should be warned of."""
    draft = outline_of(view)
    for step in draft.callables:
        gets = (
            "a Pillow image" if isinstance(step.function, OnPillow) else "a uint8 tensor (3, H, W)"
        )
        yield (
            f"augment runs {step.name} in Python, which is slow, because {step.reason}. It gets "
            f"{gets}, and loader.stats shows its cost"
        )
    if draft.erases_early:
        yield "erasing follows normalizing, so the steps that augment lists after it run before it"


def geometry_of(view: View, train: bool, key: int = 0) -> RandomCrops | CentreCrops:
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
    if train:
        return RandomCrops(windows, size, derive_key(key, "window"), *flips)
    cover = round(size[0] / fraction), round(size[1] / fraction)
    return CentreCrops(size, cover, *flips)
