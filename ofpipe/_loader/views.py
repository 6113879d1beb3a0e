"""View: one kind of output image."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from ofpipe._base import checks
from ofpipe._plan.draws import derive_key
from ofpipe._plan.geometry import CentreCrops, RandomCrops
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

    def __post_init__(self) -> None:
        geometry_of(self, train=True)  # checks its arguments
        checks.integer("count", self.count, 1)
        if self.transform is not None and not callable(self.transform):
            raise TypeError(f"transform must be callable, not {self.transform!r:.80}")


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
