"""View: one kind of output image, and the crops that make it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._base import checks
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import derive_key, uniforms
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
        ViewPlan(self, train=True)  # checks the arguments


class ViewPlan:
    """A view with checked arguments, for training or for evaluation."""

    def __init__(self, view: View, train: bool) -> None:
        self.size = checks.height_and_width("size", view.size)
        self.count = checks.integer("count", view.count, 1)
        self.transform = view.transform
        if view.transform is not None and not callable(view.transform):
            raise TypeError(f"transform must be callable, not {view.transform!r}")
        self.train = train
        area = checks.positive_range("area", view.area)
        if area[1] > 1:
            raise ValueError(f"area is a share of the image, so at most 1, not {view.area!r}")
        self._windows = RandomWindows(
            area, checks.positive_range("aspect_ratio", view.aspect_ratio)
        )
        flip = train if view.flip is None else view.flip
        self.flip_chance = flip / 2 if isinstance(flip, bool) else checks.probability("flip", flip)
        (fraction,) = checks.finite_numbers("crop_fraction", view.crop_fraction, [1])
        if not 0.01 <= fraction <= 1:
            raise ValueError(f"crop_fraction must be from 0.01 to 1, not {view.crop_fraction!r}")
        self._cover = round(self.size[0] / fraction), round(self.size[1] / fraction)

    def blank_crops(self, samples: int) -> plan.Crops:
        """With nothing but their output size."""
        crops = np.zeros((self.count * samples, plan.COLUMNS), np.int32)
        crops[:, plan.OUTPUT] = self.size[::-1]
        return crops

    def upright_crops(
        self,
        epoch_key: int,
        number: int,
        positions: NDArray[np.int64],
        sizes: plan.Sizes,
        orientations: NDArray[np.int32],
    ) -> plan.Crops:
        """As a loader's view `number`, in shape (copies, samples, columns)."""
        crops = self.crops(derive_key(epoch_key, number), positions, sizes)
        crops = crops.reshape(self.count, len(positions), plan.COLUMNS)
        crops[:, :, plan.ORIENTATION] = orientations
        return crops

    def crops(self, key: int, positions: NDArray[np.int64], sizes: plan.Sizes) -> plan.Crops:
        """All first copies, then all second ones, and so on."""
        counters = positions
        if self.count > 1:
            counters = (positions * self.count + np.arange(self.count)[:, None]).ravel()
            sizes = np.tile(sizes, (self.count, 1))
        if self.train:
            windows = self._windows.draw(derive_key(key, "window"), counters, sizes)
            crops = plan.window_crops(windows, self.size)
        else:
            crops = plan.centre_crops(sizes, self.size, self._cover)
        crops[:, plan.FLIP] = uniforms(derive_key(key, "flip"), counters, 1)[0] < self.flip_chance
        return crops
