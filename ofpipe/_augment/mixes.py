"""Holds MixUp and CutMix. They draw an operation for each position, and a batch uses some."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from ofpipe._augment.step import Step, interval, number
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import OperationKind

_MixBox = list[tuple[Any, Any]]  # the starts and lengths of each sample's box, down and then across


class MixRules(NamedTuple):
    """Holds what all the mixes of a loader must agree on."""

    classes: int | None
    smoothing: float
    reverses: bool = False  # the partners are the batch in reverse; else rolled by one
    mode: str = "batch"  # or "pair" or "elem": who shares a draw
    is_multi_label: bool = False


@dataclass(frozen=True)
class Mix(Step):
    _: KW_ONLY
    alpha: float = 1.0
    num_classes: int | None = None
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        number("alpha", self.alpha, 1e-9)
        checks.probability("label_smoothing", self.label_smoothing)
        if self.num_classes is not None:
            checks.integer("num_classes", self.num_classes, 1)

    def _rules(self) -> MixRules:
        return MixRules(self.num_classes, self.label_smoothing)


@dataclass(frozen=True)
class MixUp(Mix):
    """Blends each image and label with the one before it in the batch. Pass it as `mix`.

    Args:
        alpha: The blend's share follows the Beta distribution with this for both parameters.
        num_classes: The labels come out with this length.
        label_smoothing: This share of each label is spread over all classes.

    Example:
        ofpipe.ImageLoader("photos/", 8, mix=ofpipe.augment.MixUp(alpha=0.2, num_classes=10))
    """

    def _draw(self, builder: ProgramBuilder) -> None:
        _add_blend(builder, self.alpha)


@dataclass(frozen=True)
class CutMix(Mix):
    """Pastes a box from the image before in the batch, and blends the labels by area.

    Pass it as `mix`. `alpha`, `num_classes` and `label_smoothing` are as for MixUp.

    Example:
        ofpipe.ImageLoader("photos/", 8, mix=ofpipe.augment.CutMix(num_classes=10))
    """

    def _draw(self, builder: ProgramBuilder) -> None:
        side = np.sqrt(1 - builder.beta(self.alpha))
        halves = [np.trunc(side / 2 * length) for length in builder.size]
        _add_cut(builder, _around_a_point(builder, halves, halves))


@dataclass(frozen=True)
class TimmMix(Mix):
    """Mixes as timm's Mixup does. It has two alphas of its own, and ignores `alpha`."""

    mixup_alpha: float = 0.0
    cutmix_alpha: float = 0.0
    cut_sides: Sequence[float] | None = None  # (least, most) share of a side, in place of alpha
    probability: float = 1.0
    cut_probability: float = 0.5
    mode: str = "batch"
    corrects_share: bool = True
    is_multi_label: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("mode", self.mode, ["batch", "pair", "elem"])
        alphas = checks.finite_numbers("the alphas", [self.mixup_alpha, self.cutmix_alpha], [2])
        if max(alphas) <= 0:
            raise ValueError("mixup_alpha or cutmix_alpha must be above 0")
        if self.cut_sides is not None:
            interval("cutmix_minmax", self.cut_sides, 0, 1)

    def _rules(self) -> MixRules:
        return MixRules(
            self.num_classes, self.label_smoothing, True, self.mode, self.is_multi_label
        )

    def _draw(self, builder: ProgramBuilder) -> None:
        builder = builder.where(builder.chance(self.probability))
        has_both = self.mixup_alpha > 0 and self.cutmix_alpha > 0
        cuts = builder.chance(self.cut_probability if has_both else self.cutmix_alpha > 0)
        if self.mixup_alpha > 0:
            _add_blend(builder.where(~cuts), self.mixup_alpha)
        if self.cutmix_alpha > 0:
            self._cut(builder.where(cuts))

    def _cut(self, builder: ProgramBuilder) -> None:
        if self.cut_sides is None:
            share = builder.beta(self.cutmix_alpha)
            sides = [np.trunc(np.sqrt(1 - share) * length) for length in builder.size]
            box = _around_a_point(builder, [s // 2 for s in sides], [(s + 1) // 2 for s in sides])
            _add_cut(builder, box, None if self.corrects_share else share)
            return
        box = []
        for length in builder.size:
            least, most = (int(length * share) for share in self.cut_sides)
            side = least + builder.integers(most - least)
            box.append((builder.integers(length - side + 1), side))
        _add_cut(builder, box)


def _add_blend(builder: ProgramBuilder, alpha: float) -> None:
    share = builder.beta(alpha)
    builder.add(OperationKind.MIX, share, 0, 0, 0, 0, share)


def _around_a_point(builder: ProgramBuilder, before: list[Any], after: list[Any]) -> _MixBox:
    """Returns a box around a random point, clipped to the image."""
    box = []
    for length, back, ahead in zip(builder.size, before, after, strict=True):
        centre = builder.integers(length)
        start = np.maximum(centre - back, 0)
        box.append((start, np.minimum(centre + ahead, length) - start))
    return box


def _add_cut(builder: ProgramBuilder, box: _MixBox, label_share: Any = None) -> None:
    (y, height), (x, width) = box
    if label_share is None:
        label_share = 1 - height * width / (builder.size[0] * builder.size[1])
    builder.add(OperationKind.MIX, 1, x, y, width, height, label_share)
