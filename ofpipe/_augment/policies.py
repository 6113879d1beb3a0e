"""torchvision's policies: TrivialAugmentWide, RandAugment and AutoAugment. And 3-Augment."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ofpipe._augment import warps
from ofpipe._augment.colors import ColorJitter, Grayscale, PillowBlur, RandomSolarize
from ofpipe._augment.containers import Compose, RandomApply, RandomChoice
from ofpipe._augment.learned_policies import POLICIES, SubPolicy
from ofpipe._augment.step import Step, interpolation_number, packed_fill
from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import Floats, OperationKind, Size

# By operation: its strength in each bin, and whether that gets a random sign.
Space = Mapping[str, tuple[Floats, bool]]

ENHANCEMENTS = {
    "Brightness": OperationKind.BRIGHTNESS,
    "Color": OperationKind.SATURATION,
    "Contrast": OperationKind.CONTRAST,
    "Sharpness": OperationKind.SHARPNESS,
}
_OTHERS = {
    "Posterize": OperationKind.POSTERIZE,
    "Solarize": OperationKind.SOLARIZE,
    "AutoContrast": OperationKind.AUTOCONTRAST,
    "Equalize": OperationKind.EQUALIZE,
    "Invert": OperationKind.SOLARIZE,  # from a threshold of 0
}
_WARPS: dict[str, Callable[[Floats, Size], warps.Matrix]] = {
    "ShearX": lambda by, _: warps.affine(0, (0, 0), 1, (np.degrees(np.arctan(by)), 0), (0, 0)),
    "ShearY": lambda by, _: warps.affine(0, (0, 0), 1, (0, np.degrees(np.arctan(by))), (0, 0)),
    "TranslateX": lambda by, _: (1, 0, -np.trunc(by), 0, 1, 0),
    "TranslateY": lambda by, _: (1, 0, 0, 0, 1, -np.trunc(by)),
    "Rotate": lambda by, size: warps.rotation(by, warps.centre_of(size)),
}
OPERATIONS = ("Identity", *_WARPS, *ENHANCEMENTS, *_OTHERS)


@dataclass(frozen=True)
class _Operation(Step):
    name: str
    strengths: Floats  # one is drawn
    is_signed: bool
    policy: "Policy"

    def _draw(self, draft: ProgramBuilder) -> None:
        strength = self.strengths[draft.integers(len(self.strengths))]
        strength = strength * draft.signs() if self.is_signed else strength
        if self.name in _WARPS:
            how = interpolation_number(self.policy.interpolation), packed_fill(self.policy.fill)
            draft.add(OperationKind.WARP, *_WARPS[self.name](strength, draft.size), *how)
        elif self.name in ENHANCEMENTS:
            draft.add(ENHANCEMENTS[self.name], 1 + strength)
        elif self.name != "Identity":
            draft.add(_OTHERS[self.name], strength)


class Policy(Step):
    interpolation: Any
    fill: warps.Fill

    def __post_init__(self) -> None:
        interpolation_number(self.interpolation)
        packed_fill(self.fill)
        checks.integer("num_magnitude_bins", getattr(self, "num_magnitude_bins", 2), 2, 1 << 16)

    @abstractmethod
    def _space(self, size: Size) -> Space: ...

    @abstractmethod
    def _steps(self, space: Space) -> Step: ...

    def _operation(self, space: Space, name: str, level: int | None) -> Step:
        strengths, is_signed = space[name]
        if level is not None and len(strengths) > 1:
            strengths = strengths[[level]]
        return _Operation(name, strengths, is_signed, self)

    def _draw(self, draft: ProgramBuilder) -> None:
        self._steps(self._space(draft.size))._draw(draft)


@dataclass(frozen=True)
class InOwnSpace(Step):
    """A policy with the strengths of the object that it was read from, which may be edited."""

    policy: Policy
    space: Callable[[Size], Space]

    def _draw(self, draft: ProgramBuilder) -> None:
        self.policy._steps(self.space(draft.size))._draw(draft)


def _space(
    bins: int, shear: float, shift: Sequence[float], degrees: float, factor: float, lost_bits: int
) -> dict[str, tuple[Floats, bool]]:
    def ramp(first: float, last: float) -> Floats:
        return torch.linspace(first, last, bins, dtype=torch.float32, device="cpu").double().numpy()

    ends = [shear, shear, shift[1], shift[0], degrees, *[factor] * len(ENHANCEMENTS)]
    signed = {
        name: (ramp(0, end), True) for name, end in zip([*_WARPS, *ENHANCEMENTS], ends, strict=True)
    }
    lost = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / lost_bits)
    return {
        "Identity": (np.zeros(1), False),
        **signed,
        "Posterize": ((8 - lost).round().astype(np.float64), False),
        "Solarize": (255 * ramp(1, 0), False),
        "AutoContrast": (np.zeros(1), False),
        "Equalize": (np.zeros(1), False),
    }


def _usual_space(bins: int, size: Size) -> dict[str, tuple[Floats, bool]]:
    return _space(bins, 0.3, [150 / 331 * side for side in size], 30, 0.9, 4)


@dataclass(frozen=True)
class TrivialAugmentWide(Policy):
    """One of 14 operations at a random strength. `interpolation` and `fill` are for its warps.

    Args:
        num_magnitude_bins: How many strengths there are.
        interpolation: Of the warps: "nearest", "bilinear" or "bicubic".
        fill: What a warp leaves uncovered: one level or three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.TrivialAugmentWide(interpolation="bilinear")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: warps.Fill = None

    def _space(self, size: Size) -> Space:
        return _space(self.num_magnitude_bins, 0.99, (32, 32), 135, 0.99, 6)

    def _steps(self, space: Space) -> Step:
        return RandomChoice([self._operation(space, name, None) for name in space])


@dataclass(frozen=True)
class RandAugment(Policy):
    """`num_ops` of 14 operations, at strength `magnitude` of `num_magnitude_bins`.

    Args:
        interpolation: Of the warps: "nearest", "bilinear" or "bicubic".
        fill: What a warp leaves uncovered: one level or three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.RandAugment(num_ops=2, magnitude=9)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: warps.Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("num_ops", self.num_ops, 0, 100)
        checks.integer("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1)

    def _space(self, size: Size) -> Space:
        return _usual_space(self.num_magnitude_bins, size)

    def _steps(self, space: Space) -> Step:
        one = RandomChoice([self._operation(space, name, self.magnitude) for name in space])
        return Compose([one] * self.num_ops)


@dataclass(frozen=True)
class AutoAugment(Policy):
    """One of the 25 pairs of operations that were learned on "imagenet", "cifar10" or "svhn".

    `policy` may also be a list of sub-policies, each a list of (name, probability, level to 9).

    Args:
        interpolation: Of the warps: "nearest", "bilinear" or "bicubic".
        fill: What a warp leaves uncovered: one level or three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.AutoAugment("imagenet", "bilinear")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: warps.Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._steps(self._space((1, 1)))

    def _sub_policies(self) -> Sequence[SubPolicy]:
        if isinstance(self.policy, list | tuple):
            return self.policy
        return POLICIES[
            checks.choice("policy", getattr(self.policy, "value", self.policy), POLICIES)
        ]

    def _space(self, size: Size) -> Space:
        return _usual_space(10, size) | {"Invert": (np.zeros(1), False)}

    def _steps(self, space: Space) -> Step:
        def step(name: str, probability: float, level: int | None) -> Step:
            checks.choice("an operation's name", name, space)
            level = checks.integer("an operation's level", level or 0, 0, 9)
            return RandomApply([self._operation(space, name, level)], probability)

        return RandomChoice(
            [Compose([step(*row) for row in rows]) for rows in self._sub_policies()]
        )


@dataclass(frozen=True)
class ThreeAugment(Step):
    """DeiT III's: one of gray, solarizing and Pillow's blur, and then ColorJitter without hue.

    Args:
        color_jitter: How far brightness, contrast and saturation may change, or 0.

    Example:
        steps = [ofpipe.augment.ThreeAugment(color_jitter=0.3)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    color_jitter: float = 0.3

    def __post_init__(self) -> None:
        ColorJitter(self.color_jitter)

    def _draw(self, draft: ProgramBuilder) -> None:
        RandomChoice([Grayscale(), RandomSolarize(128, p=1), PillowBlur()])._draw(draft)
        ColorJitter(*[self.color_jitter] * 3)._draw(draft)
