"""Holds the steps that contain other steps, and those that run in Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from ofpipe._augment.step import Step
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import OperationKind


@dataclass(frozen=True)
class Container(Step):
    """Holds transforms, which may be any library's until `read` has made steps of them."""

    transforms: Sequence[Any]

    def __post_init__(self) -> None:
        if not isinstance(self.transforms, Sequence) or isinstance(self.transforms, str):
            raise TypeError(f"transforms must be a list, not {self.transforms!r:.80}")
        checks.settle(self, transforms=tuple(self.transforms))

    def _draw_chosen(self, builder: ProgramBuilder, choices: Any, name: str) -> None:
        subsets = [builder.where(choices == i) for i in range(len(self.transforms))]
        for step, subset in zip(self.transforms, subsets, strict=True):
            step._draw(subset)
        builder.join(subsets or [builder], name)


@dataclass(frozen=True)
class Compose(Container):
    """Applies all of `transforms`, in order.

    Example:
        inner = [ofpipe.augment.ColorJitter(0.4), ofpipe.augment.RandomEqualize()]
        loader = ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.Compose(inner)])
    """

    def _draw(self, builder: ProgramBuilder) -> None:
        for step in self.transforms:
            step._draw(builder)


@dataclass(frozen=True)
class RandomApply(Container):
    """Applies all of `transforms` with probability `p`, and otherwise none.

    Example:
        inner = [ofpipe.augment.ColorJitter(0.4), ofpipe.augment.RandomEqualize()]
        loader = ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomApply(inner, 0.8)])
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.probability("p", self.p)

    def _draw(self, builder: ProgramBuilder) -> None:
        subset = builder.where(builder.chance(self.p))
        Compose(self.transforms)._draw(subset)
        builder.join([subset] if self.p == 1 else [builder, subset], "RandomApply")


@dataclass(frozen=True)
class RandomChoice(Container):
    """Applies one of `transforms`. `p` has their weights, which are equal by default.

    Example:
        inner = [ofpipe.augment.ColorJitter(0.4), ofpipe.augment.RandomEqualize()]
        loader = ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomChoice(inner)])
    """

    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.transforms:
            raise ValueError("RandomChoice needs at least one transform")
        checks.settle(self, p=_weights(self.p, len(self.transforms), 1))

    def _draw(self, builder: ProgramBuilder) -> None:
        sums = np.cumsum(np.asarray(self.p))
        choices = (sums / sums[-1]).searchsorted(builder.uniform(), "right")
        self._draw_chosen(builder, choices, "RandomChoice")


@dataclass(frozen=True)
class RandomSample(Container):
    """Applies `count` of the transforms, which are drawn by weight without replacement."""

    count: int
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.settle(self, weights=_weights(self.weights, len(self.transforms), self.count))

    def _draw(self, builder: ProgramBuilder) -> None:
        # Sorting by exponential times over the weights is sampling without replacement.
        times = [
            builder.exponential() / weight if weight else np.full(len(builder), np.inf)
            for weight in self.weights or ()
        ]
        for choices in np.argsort(times, axis=0, kind="stable")[: self.count]:
            self._draw_chosen(builder, choices, "RandomOrder")


@dataclass(frozen=True)
class RandomOrder(Container):
    """Applies all of `transforms`, in a random order.

    Example:
        inner = [ofpipe.augment.ColorJitter(0.4), ofpipe.augment.RandomEqualize()]
        loader = ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomOrder(inner)])
    """

    def _draw(self, builder: ProgramBuilder) -> None:
        RandomSample(self.transforms, len(self.transforms))._draw(builder)


def _weights(given: Any, count: int, needed: int) -> tuple[float, ...]:
    weights = (1.0,) * count if given is None else checks.finite_numbers("p", given, [count])
    if min(weights, default=0) < 0 or np.count_nonzero(weights) < needed:
        raise ValueError(f"p must have no weight below 0 and {needed} above, not {given!r:.80}")
    return weights


@dataclass(frozen=True, eq=False)
class InPython(Step):
    """Calls a function from a uint8 tensor (3, H, W) to another."""

    function: Callable[[Any], Any]
    name: str
    reason: str | None = None  # why it has no kernel; None where the user expects none
    advice: str = ""

    def _draw(self, builder: ProgramBuilder) -> None:
        if self not in builder.callables:
            builder.callables.append(self)
        builder.add(OperationKind.PYTHON, builder.callables.index(self), builder.seeds())


@dataclass(frozen=True)
class OnPillow:
    """Wraps a `function` of a Pillow image, so that it takes and returns a uint8 tensor.

    Example:
        step = ofpipe.augment.OnPillow(lambda image: image.quantize(16))
        loader = ofpipe.ImageLoader("photos/", 8, transform=step)
    """

    function: Callable[[Image.Image], Image.Image]

    def __call__(self, tensor: Any) -> Any:
        image = self.function(Image.fromarray(tensor.permute(1, 2, 0).numpy()))
        if not isinstance(image, Image.Image):
            raise TypeError(f"{self.function!r:.80} must return a Pillow image, not {type(image)}")
        return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)
