"""Steps that change colours, and the blurs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ofpipe._augment.containers import RandomOrder
from ofpipe._augment.step import Step, around, interval
from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import MOST_BLUR, OperationKind

Range = float | Sequence[float]


class Sometimes(Step):
    """One fixed operation, with probability `p`."""

    p: float

    def __post_init__(self) -> None:
        checks.probability("p", self.p)
        self._operation()

    def _operation(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _draw(self, draft: ProgramBuilder) -> None:
        draft.where(draft.chance(self.p)).add(*self._operation())


@dataclass(frozen=True)
class RandomGrayscale(Sometimes):
    """With probability `p`, the luma in all three channels.

    Example:
        steps = [ofpipe.augment.RandomGrayscale(p=0.2)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.1

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.SATURATION, 0


@dataclass(frozen=True)
class Grayscale(Step):
    """The luma. The loader's `color` decides the channels, not `num_output_channels`.

    Example:
        steps = [ofpipe.augment.Grayscale()]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    num_output_channels: int = 3

    def __post_init__(self) -> None:
        checks.choice("num_output_channels", self.num_output_channels, [1, 3])

    def _draw(self, draft: ProgramBuilder) -> None:
        draft.add(OperationKind.SATURATION, 0)


@dataclass(frozen=True)
class RandomInvert(Sometimes):
    """With probability `p`, the negative.

    Example:
        steps = [ofpipe.augment.RandomInvert(p=0.5)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.SOLARIZE, 0


@dataclass(frozen=True)
class RandomSolarize(Sometimes):
    """With probability `p`, inverts the levels from `threshold` up, on the scale of 0 to 255.

    Example:
        steps = [ofpipe.augment.RandomSolarize(threshold=128, p=0.2)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    threshold: float
    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.SOLARIZE, _number("threshold", self.threshold)


@dataclass(frozen=True)
class RandomPosterize(Sometimes):
    """With probability `p`, keeps the top `bits` of each level.

    Example:
        steps = [ofpipe.augment.RandomPosterize(bits=4)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    bits: int
    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.POSTERIZE, checks.integer("bits", self.bits, 0, 8)


@dataclass(frozen=True)
class RandomAutocontrast(Sometimes):
    """With probability `p`, stretches each channel to the whole range.

    Example:
        steps = [ofpipe.augment.RandomAutocontrast(p=0.5)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return (OperationKind.AUTOCONTRAST,)


@dataclass(frozen=True)
class RandomEqualize(Sometimes):
    """With probability `p`, flattens each channel's histogram.

    Example:
        steps = [ofpipe.augment.RandomEqualize(p=0.5)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return (OperationKind.EQUALIZE,)


@dataclass(frozen=True)
class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blurs (a factor of 0), keeps (1) or sharpens (above 1).

    Args:
        sharpness_factor: That factor.

    Example:
        steps = [ofpipe.augment.RandomAdjustSharpness(2.0, p=0.5)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    sharpness_factor: float
    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.SHARPNESS, _number("sharpness_factor", self.sharpness_factor)


def _number(name: str, value: Any) -> float:
    return interval(name, checks.finite_numbers(name, value, [1]))[0]


@dataclass(frozen=True)
class _Jitter(Step):
    kind: OperationKind
    bounds: tuple[float, float]

    def _draw(self, draft: ProgramBuilder) -> None:
        values = draft.uniform(*self.bounds)
        draft.add(
            self.kind, np.trunc(values * 255) % 256 if self.kind == OperationKind.HUE else values
        )


@dataclass(frozen=True)
class ColorJitter(Step):
    """Changes up to four properties, in a random order.

    Each is (low, high) or a distance to either side: of a factor of 1, or for `hue` of a turn of
    0, which may reach half a turn.

    Args:
        brightness, contrast, saturation: A factor of 1 changes nothing. None leaves it out.
        hue: A share of a whole turn, from -0.5 to 0.5.

    Example:
        steps = [ofpipe.augment.ColorJitter(0.4, 0.4, 0.2, 0.1)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    brightness: Range | None = None
    contrast: Range | None = None
    saturation: Range | None = None
    hue: Range | None = None

    def __post_init__(self) -> None:
        self._jitters()

    def _jitters(self) -> list[_Jitter]:
        jitters = []
        for name in "brightness", "contrast", "saturation":
            bounds = interval(name, around(1, getattr(self, name) or 0, least=0), 0)
            jitters += [_Jitter(OperationKind[name.upper()], bounds)] if bounds != (1, 1) else []
        bounds = interval("hue", around(0, self.hue or 0), -0.5, 0.5)
        return [*jitters, _Jitter(OperationKind.HUE, bounds)] if bounds != (0, 0) else jitters

    def _draw(self, draft: ProgramBuilder) -> None:
        RandomOrder(self._jitters())._draw(draft)


@dataclass(frozen=True)
class GaussianBlur(Step):
    """torchvision's blur. `kernel_size` is odd and at most 101: one number, or (across, down).

    Args:
        sigma: The deviation in pixels, or the (low, high) that it is drawn from.

    Example:
        steps = [ofpipe.augment.GaussianBlur(9, sigma=(0.1, 2.0))]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    kernel_size: int | Sequence[int]
    sigma: Range = (0.1, 2.0)

    def __post_init__(self) -> None:
        given = self.kernel_size
        sides = tuple(given) if isinstance(given, Sequence) else (given,)
        sides = sides * 2 if len(sides) == 1 else sides
        sides = tuple(checks.integer("kernel_size", side, 1, 2 * MOST_BLUR + 1) for side in sides)
        if len(sides) != 2 or not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size must be one or two odd numbers, not {given!r:.80}")
        checks.settle(self, kernel_size=sides, sigma=interval("sigma", self.sigma, 1e-9))

    def _draw(self, draft: ProgramBuilder) -> None:
        across, down = np.asarray(self.kernel_size) // 2
        if down >= draft.size[0] or across >= draft.size[1]:
            raise ValueError(f"{self} reaches past the reflection of an image of {draft.size}")
        draft.add(OperationKind.GAUSSIAN_BLUR, draft.uniform(*np.asarray(self.sigma)), across, down)


@dataclass(frozen=True)
class PillowBlur(Step):
    """Pillow's GaussianBlur, as DINO and DeiT III use it, with a radius of at most 50.

    Example:
        steps = [ofpipe.augment.PillowBlur(radius=(0.1, 2.0))]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    radius: Range = (0.1, 2.0)

    def __post_init__(self) -> None:
        checks.settle(self, radius=interval("radius", self.radius, 0, MOST_BLUR))

    def _draw(self, draft: ProgramBuilder) -> None:
        draft.add(OperationKind.BOX_BLUR, draft.uniform(*np.asarray(self.radius)))
