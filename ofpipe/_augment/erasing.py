"""Random erasing, which follows normalizing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ofpipe._augment.step import Step, interval
from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import Filling, OperationKind

_ATTEMPTS = 10
_NOISES = {"random": Filling.NOISE, "random color": Filling.ONE_NOISY_COLOR}


@dataclass(frozen=True)
class RandomErasing(Step):
    """With probability `p`, overwrites a rectangle of the normalized image.

    Args:
        scale: Its share of the area, as (low, high).
        ratio: Its height over its width.
        value: One number or three, "random" for normal noise, or "random color" for one such
            pixel all over.
        inplace: Has no effect.
        count: How many rectangles share that area, as one number or (least, most).

    Example:
        steps = [ofpipe.augment.RandomErasing(p=0.25, value="random")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | str | Sequence[float] = 0.0
    inplace: bool = False
    count: int | Sequence[int] = 1

    def __post_init__(self) -> None:
        checks.probability("p", self.p)
        checks.settle(
            self,
            scale=interval("scale", self.scale, 0, 1),
            ratio=interval("ratio", self.ratio, 1e-9),
        )
        interval("count", self.count, 0, 100)
        if isinstance(self.value, str):
            checks.choice("value", self.value, _NOISES)
        else:
            for value in checks.finite_numbers("value", self.value, [1, 3]):
                interval("value", value)

    def _draw(self, draft: ProgramBuilder) -> None:
        least, most = map(int, interval("count", self.count))
        chosen = draft.where(draft.chance(self.p))
        counts = least + chosen.integers(most - least + 1)
        for number in range(most):
            self._erase(chosen.where(counts > number), counts[counts > number])
        draft.may_have_erased = True

    def _erase(self, draft: ProgramBuilder, counts: np.ndarray) -> None:
        full_height, full_width = draft.size
        for _ in range(_ATTEMPTS):
            area = draft.uniform(*self.scale) * full_height * full_width / counts
            ratio = np.exp(draft.uniform(*np.log(self.ratio)))
            height, width = np.sqrt(area * ratio).round(), np.sqrt(area / ratio).round()
            fits = (height < full_height) & (width < full_width)
            self._place(draft.where(fits), width[fits], height[fits])
            if fits.all():
                return
            draft, counts = draft.where(~fits), counts[~fits]

    def _place(self, draft: ProgramBuilder, width: np.ndarray, height: np.ndarray) -> None:
        x, y = draft.integers(draft.size[1] - width + 1), draft.integers(draft.size[0] - height + 1)
        if isinstance(self.value, str):
            draft.add(OperationKind.ERASE, x, y, width, height, _NOISES[self.value], draft.seeds())
        else:
            draft.add(
                OperationKind.ERASE,
                x,
                y,
                width,
                height,
                Filling.VALUE,
                *np.broadcast_to(self.value, 3),
            )
