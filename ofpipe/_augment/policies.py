"""Holds torchvision's policies TrivialAugmentWide, RandAugment and AutoAugment, and 3-Augment."""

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
from ofpipe._augment.step import Fill, Step, interpolation_number, packed_fill
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import Floats, OperationKind, Size

# By operation: its strength in each bin, and whether that gets a random sign.
Space = Mapping[str, tuple[Floats, bool]]
_NO_STRENGTH = np.zeros(1), False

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
class _PolicyOperation(Step):
    name: str
    strengths: Floats  # one is drawn
    is_signed: bool
    policy: "Policy"

    def _draw(self, builder: ProgramBuilder) -> None:
        strength = self.strengths[builder.integers(len(self.strengths))]
        strength = strength * builder.signs() if self.is_signed else strength
        if self.name in _WARPS:
            how = interpolation_number(self.policy.interpolation), packed_fill(self.policy.fill)
            builder.add(OperationKind.WARP, *_WARPS[self.name](strength, builder.size), *how)
        elif self.name in ENHANCEMENTS:
            builder.add(ENHANCEMENTS[self.name], 1 + strength)
        elif self.name != "Identity":
            builder.add(_OTHERS[self.name], strength)


class Policy(Step):
    """Builds its steps from a space, which has the strengths of each operation."""

    interpolation: Any
    fill: Fill
    num_magnitude_bins: int = 10

    def __post_init__(self) -> None:
        interpolation_number(self.interpolation)
        packed_fill(self.fill)
        checks.integer("num_magnitude_bins", self.num_magnitude_bins, 2, 1 << 16)

    def _space(self, size: Size) -> Space:
        return _space(self.num_magnitude_bins, 0.3, [150 / 331 * side for side in size], 30, 0.9, 4)

    @abstractmethod
    def _steps(self, space: Space) -> Step: ...

    def _operation(self, space: Space, name: str, level: int | None) -> Step:
        strengths, is_signed = space[name]
        if level is not None and len(strengths) > 1:
            strengths = strengths[[level]]
        return _PolicyOperation(name, strengths, is_signed, self)

    def _draw(self, builder: ProgramBuilder) -> None:
        self._steps(self._space(builder.size))._draw(builder)


@dataclass(frozen=True)
class ForeignPolicy(Step):
    """Runs a policy with the strengths of torchvision's object, which its user may have edited."""

    policy: Policy
    space: Callable[[Size], Space]

    def _draw(self, builder: ProgramBuilder) -> None:
        self.policy._steps(self.space(builder.size))._draw(builder)


def _space(
    bins: int, shear: float, shift: Sequence[float], degrees: float, factor: float, lost_bits: int
) -> Space:
    def ramp(first: float, last: float) -> Floats:
        return torch.linspace(first, last, bins, dtype=torch.float32, device="cpu").double().numpy()

    ends = [shear, shear, shift[1], shift[0], degrees, *[factor] * len(ENHANCEMENTS)]
    signed = zip([*_WARPS, *ENHANCEMENTS], ends, strict=True)
    lost = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / lost_bits)
    return {
        "Identity": _NO_STRENGTH,
        **{name: (ramp(0, end), True) for name, end in signed},
        "Posterize": ((8 - lost).round().astype(np.float64), False),
        "Solarize": (255 * ramp(1, 0), False),
        "AutoContrast": _NO_STRENGTH,
        "Equalize": _NO_STRENGTH,
    }


@dataclass(frozen=True)
class TrivialAugmentWide(Policy):
    """Applies one of 14 operations, at a random one of `num_magnitude_bins` strengths.

    Args:
        interpolation: The warps use "nearest", "bilinear" or "bicubic".
        fill: What a warp leaves uncovered gets this level, or these three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.TrivialAugmentWide(interpolation="bilinear")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill = None

    def _space(self, size: Size) -> Space:
        return _space(self.num_magnitude_bins, 0.99, (32, 32), 135, 0.99, 6)

    def _steps(self, space: Space) -> Step:
        return RandomChoice([self._operation(space, name, None) for name in space])


@dataclass(frozen=True)
class RandAugment(Policy):
    """Applies `num_ops` of 14 operations, at strength `magnitude` of `num_magnitude_bins`.

    Args:
        interpolation: The warps use "nearest", "bilinear" or "bicubic".
        fill: What a warp leaves uncovered gets this level, or these three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.RandAugment(num_ops=2, magnitude=9)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("num_ops", self.num_ops, 0, 100)
        checks.integer("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1)

    def _steps(self, space: Space) -> Step:
        one = RandomChoice([self._operation(space, name, self.magnitude) for name in space])
        return Compose([one] * self.num_ops)


@dataclass(frozen=True)
class AutoAugment(Policy):
    """Applies a random one of a policy's sub-policies, such as a learned pair of operations.

    Args:
        policy: It is "imagenet", "cifar10" or "svhn". It may also be a list of sub-policies, each
            a list of (name, probability, level up to 9).
        interpolation: The warps use "nearest", "bilinear" or "bicubic".
        fill: What a warp leaves uncovered gets this level, or these three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.AutoAugment("imagenet", "bilinear")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._steps(self._space((1, 1)))

    def _sub_policies(self) -> Sequence[SubPolicy]:
        if isinstance(self.policy, list | tuple):
            return self.policy
        name = getattr(self.policy, "value", self.policy)
        return POLICIES[checks.choice("policy", name, POLICIES)]

    def _space(self, size: Size) -> Space:
        return {**super()._space(size), "Invert": _NO_STRENGTH}

    def _steps(self, space: Space) -> Step:
        def step(name: str, probability: float, level: int | None) -> Step:
            checks.choice("an operation's name", name, space)
            level = checks.integer("an operation's level", level or 0, 0, 9)
            return RandomApply([self._operation(space, name, level)], probability)

        choices = [Compose([step(*row) for row in rows]) for rows in self._sub_policies()]
        return RandomChoice(choices)


@dataclass(frozen=True)
class ThreeAugment(Step):
    """Applies DeiT III's 3-Augment: gray, solarizing or Pillow's blur, and then ColorJitter.

    `color_jitter` says how far brightness, contrast and saturation may change, and may be 0.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.ThreeAugment(color_jitter=0.3)])
    """

    color_jitter: float = 0.3

    def __post_init__(self) -> None:
        ColorJitter(self.color_jitter)

    def _draw(self, builder: ProgramBuilder) -> None:
        RandomChoice([Grayscale(), RandomSolarize(128, p=1), PillowBlur()])._draw(builder)
        ColorJitter(*[self.color_jitter] * 3)._draw(builder)
