"""Geometry: the crops of one view, in training or in evaluation."""

from dataclasses import dataclass

from ofpipe._plan import crops as plan
from ofpipe._plan.draws import derive_key, uniforms
from ofpipe._plan.order import Integers
from ofpipe._plan.windows import RandomWindows


@dataclass(frozen=True)
class Geometry:
    size: tuple[int, int]  # (height, width), as is `cover`
    windows: RandomWindows | None  # None: resized to just cover `cover`, then the centre
    cover: tuple[int, int]
    flip_chance: float

    def crops(self, key: int, counters: Integers, sizes: plan.Sizes) -> plan.Crops:
        if self.windows:
            windows = self.windows.draw(derive_key(key, "window"), counters, sizes)
            crops = plan.window_crops(windows, self.size)
        else:
            crops = plan.centre_crops(sizes, self.size, self.cover)
        if self.flip_chance:
            crops[:, plan.FLIP] = (
                uniforms(derive_key(key, "flip"), counters, 1)[0] < self.flip_chance
            )
        return crops
