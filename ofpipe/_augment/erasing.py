"""Holds random erasing, the one step that follows normalizing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ofpipe._augment.step import Step, interval
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import Filling, OperationKind

_ATTEMPTS = 10
_NOISES = {"random": Filling.NOISE, "random color": Filling.ONE_NOISY_COLOR}


@dataclass(frozen=True)
class RandomErasing(Step):
    """Overwrites a rectangle of the normalized image, with probability `p`.

    Args:
        scale: The rectangle takes a share of the area from this range.
        ratio: Its height over its width lies in this range.
        value: It is one number or three, "random" for normal noise, or "random color" for one
            such pixel all over.
        inplace: It has no effect.
        count: This many rectangles share that area. It is one number or (least, most).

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
        checks.settle(self, scale=interval("scale", self.scale, 0, 1))
        checks.settle(self, ratio=interval("ratio", self.ratio, 1e-9))
        interval("count", self.count, 0, 100)
        if isinstance(self.value, str):
            checks.choice("value", self.value, _NOISES)
        else:
            for value in checks.finite_numbers("value", self.value, [1, 3]):
                interval("value", value)

    def _draw(self, builder: ProgramBuilder) -> None:
        least, most = map(int, interval("count", self.count))
        chosen = builder.where(builder.chance(self.p))
        counts = least + chosen.integers(most - least + 1)
        for number in range(most):
            self._erase(chosen.where(counts > number), counts[counts > number])
        builder.may_have_erased = True

    def _erase(self, builder: ProgramBuilder, counts: np.ndarray) -> None:
        full_height, full_width = builder.size
        for _ in range(_ATTEMPTS):
            area = builder.uniform(*self.scale) * full_height * full_width / counts
            ratio = np.exp(builder.uniform(*np.log(self.ratio)))
            height, width = np.sqrt(area * ratio).round(), np.sqrt(area / ratio).round()
            fits = (height < full_height) & (width < full_width)
            self._add(builder.where(fits), width[fits], height[fits])
            if fits.all():
                return
            builder, counts = builder.where(~fits), counts[~fits]

    def _add(self, builder: ProgramBuilder, width: np.ndarray, height: np.ndarray) -> None:
        box = *builder.corner(width, height), width, height
        if isinstance(self.value, str):
            builder.add(OperationKind.ERASE, *box, _NOISES[self.value], builder.seeds())
        else:
            builder.add(OperationKind.ERASE, *box, Filling.VALUE, *np.broadcast_to(self.value, 3))
