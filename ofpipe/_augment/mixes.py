"""MixUp and CutMix. Each draws one operation for each position, of which a batch uses some."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from ofpipe._augment.step import Step, interval
from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import OperationKind


class MixRules(NamedTuple):
    """What all the mixes of a loader must agree on."""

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
        interval("alpha", checks.finite_numbers("alpha", self.alpha, [1]), 1e-9)
        checks.probability("label_smoothing", self.label_smoothing)
        if self.num_classes is not None:
            checks.integer("num_classes", self.num_classes, 1)

    def _rules(self) -> MixRules:
        return MixRules(self.num_classes, self.label_smoothing)


@dataclass(frozen=True)
class MixUp(Mix):
    """For `mix=`: blends each image and label with the one before it in the batch.

    The share follows the Beta distribution with `alpha` for both parameters.

    Args:
        num_classes: The length of the labels that come out.
        label_smoothing: The share of each label that is spread over all classes.

    Example:
        mix = ofpipe.augment.MixUp(alpha=0.2, num_classes=10)
        loader = ofpipe.ImageLoader("photos/", 8, mix=mix)
    """

    def _draw(self, draft: ProgramBuilder) -> None:
        _add_blend(draft, self.alpha)


@dataclass(frozen=True)
class CutMix(Mix):
    """For `mix=`: pastes a box from the image before in the batch, and blends labels by area.

    Args:
        alpha: Both parameters of the Beta distribution that the box's share follows.
        num_classes: The length of the labels that come out.
        label_smoothing: The share of each label that is spread over all classes.

    Example:
        mix = ofpipe.augment.CutMix(num_classes=10)
        loader = ofpipe.ImageLoader("photos/", 8, mix=mix)
    """

    def _draw(self, draft: ProgramBuilder) -> None:
        side = np.sqrt(1 - draft.beta(self.alpha))
        halves = [np.trunc(side / 2 * length) for length in draft.size]
        _add_cut(draft, _around_a_point(draft, halves, halves))


@dataclass(frozen=True)
class TimmMix(Mix):
    """`alpha` is unused."""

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
        if (
            max(checks.finite_numbers("the alphas", [self.mixup_alpha, self.cutmix_alpha], [2]))
            <= 0
        ):
            raise ValueError("mixup_alpha or cutmix_alpha must be above 0")
        if self.cut_sides is not None:
            interval("cutmix_minmax", self.cut_sides, 0, 1)

    def _rules(self) -> MixRules:
        return MixRules(
            self.num_classes, self.label_smoothing, True, self.mode, self.is_multi_label
        )

    def _draw(self, draft: ProgramBuilder) -> None:
        draft = draft.where(draft.chance(self.probability))
        has_both = self.mixup_alpha > 0 and self.cutmix_alpha > 0
        cuts = draft.chance(self.cut_probability if has_both else self.cutmix_alpha > 0)
        if self.mixup_alpha > 0:
            _add_blend(draft.where(~cuts), self.mixup_alpha)
        if self.cutmix_alpha > 0:
            self._cut(draft.where(cuts))

    def _cut(self, draft: ProgramBuilder) -> None:
        if self.cut_sides is None:
            share = draft.beta(self.cutmix_alpha)
            sides = [np.trunc(np.sqrt(1 - share) * length) for length in draft.size]
            box = _around_a_point(draft, [s // 2 for s in sides], [(s + 1) // 2 for s in sides])
            _add_cut(draft, box, None if self.corrects_share else share)
            return
        box = []
        for length in draft.size:
            least, most = (int(length * share) for share in self.cut_sides)
            side = least + draft.integers(most - least)
            box.append((draft.integers(length - side + 1), side))
        _add_cut(draft, box)


def _add_blend(draft: ProgramBuilder, alpha: float) -> None:
    share = draft.beta(alpha)
    draft.add(OperationKind.MIX, share, 0, 0, 0, 0, share)


def _around_a_point(
    draft: ProgramBuilder, before: list[Any], after: list[Any]
) -> list[tuple[Any, Any]]:
    """The start and length of a box, down and then across, clipped to the image."""
    box = []
    for length, back, ahead in zip(draft.size, before, after, strict=True):
        centre = draft.integers(length)
        start = np.maximum(centre - back, 0)
        box.append((start, np.minimum(centre + ahead, length) - start))
    return box


def _add_cut(draft: ProgramBuilder, box: list[tuple[Any, Any]], label_share: Any = None) -> None:
    (y, height), (x, width) = box
    if label_share is None:
        label_share = 1 - height * width / (draft.size[0] * draft.size[1])
    draft.add(OperationKind.MIX, 1, x, y, width, height, label_share)
