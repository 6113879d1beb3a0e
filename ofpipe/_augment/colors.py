"""Holds the steps that change colours, and the blurs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ofpipe._augment.containers import RandomOrder
from ofpipe._augment.step import Sometimes, Step, around, interval, number
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import MOST_BLUR, OperationKind

Range = float | Sequence[float]


@dataclass(frozen=True)
class RandomGrayscale(Sometimes):
    """Puts the luma into all three channels, with probability `p`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomGrayscale(p=0.2)])
    """

    p: float = 0.1
    _kind = OperationKind.SATURATION


@dataclass(frozen=True)
class Grayscale(Step):
    """Turns the image gray. The loader's `color` decides the channels, not `num_output_channels`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.Grayscale()])
    """

    num_output_channels: int = 3

    def __post_init__(self) -> None:
        checks.choice("num_output_channels", self.num_output_channels, [1, 3])

    def _draw(self, builder: ProgramBuilder) -> None:
        builder.add(OperationKind.SATURATION, 0)


@dataclass(frozen=True)
class RandomInvert(Sometimes):
    """Takes the negative, with probability `p`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomInvert(p=0.5)])
    """

    p: float = 0.5
    _kind = OperationKind.SOLARIZE


@dataclass(frozen=True)
class RandomSolarize(Sometimes):
    """Inverts the levels from `threshold` up, on the scale of 0 to 255, with probability `p`.

    Example:
        steps = [ofpipe.augment.RandomSolarize(threshold=128, p=0.2)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    threshold: float
    p: float = 0.5
    _kind = OperationKind.SOLARIZE

    def _argument(self) -> float:
        return number("threshold", self.threshold)


@dataclass(frozen=True)
class RandomPosterize(Sometimes):
    """Keeps only the top `bits` of each level, with probability `p`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomPosterize(bits=4)])
    """

    bits: int
    p: float = 0.5
    _kind = OperationKind.POSTERIZE

    def _argument(self) -> float:
        return checks.integer("bits", self.bits, 0, 8)


@dataclass(frozen=True)
class RandomAutocontrast(Sometimes):
    """Stretches each channel to the whole range, with probability `p`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomAutocontrast(p=0.5)])
    """

    p: float = 0.5
    _kind = OperationKind.AUTOCONTRAST


@dataclass(frozen=True)
class RandomEqualize(Sometimes):
    """Flattens each channel's histogram, with probability `p`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomEqualize(p=0.5)])
    """

    p: float = 0.5
    _kind = OperationKind.EQUALIZE


@dataclass(frozen=True)
class RandomAdjustSharpness(Sometimes):
    """Sharpens with probability `p`. A `sharpness_factor` of 1 changes nothing, and 0 blurs.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomAdjustSharpness(2.0, p=0.5)])
    """

    sharpness_factor: float
    p: float = 0.5
    _kind = OperationKind.SHARPNESS

    def _argument(self) -> float:
        return number("sharpness_factor", self.sharpness_factor)


@dataclass(frozen=True)
class _Jitter(Step):
    kind: OperationKind
    bounds: tuple[float, float]

    def _draw(self, builder: ProgramBuilder) -> None:
        values = builder.uniform(*self.bounds)
        is_hue = self.kind == OperationKind.HUE
        builder.add(self.kind, np.trunc(values * 255) % 256 if is_hue else values)


@dataclass(frozen=True)
class ColorJitter(Step):
    """Changes `brightness`, `contrast`, `saturation` and `hue`, in a random order.

    The first three are factors around 1, and `hue` is a share of a turn, from -0.5 to 0.5. Each is
    (low, high), or one number for the distance to either side. None leaves it out.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.ColorJitter(0.4, 0.4, 0.2, 0.1)])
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

    def _draw(self, builder: ProgramBuilder) -> None:
        RandomOrder(self._jitters())._draw(builder)


@dataclass(frozen=True)
class GaussianBlur(Step):
    """Blurs as torchvision does.

    Args:
        kernel_size: It is one odd number up to 101, or two for (across, down).
        sigma: It is the deviation in pixels, or the (low, high) that this is drawn from.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.GaussianBlur(9, sigma=(0.1, 2.0))])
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

    def _draw(self, builder: ProgramBuilder) -> None:
        across, down = np.asarray(self.kernel_size) // 2
        if down >= builder.size[0] or across >= builder.size[1]:
            raise ValueError(f"{self} reaches past the reflection of an image of {builder.size}")
        sigmas = builder.uniform(*np.asarray(self.sigma))
        builder.add(OperationKind.GAUSSIAN_BLUR, sigmas, across, down)


@dataclass(frozen=True)
class PillowBlur(Step):
    """Blurs with Pillow's GaussianBlur, as in DINO. `radius` is one number or a range, up to 50.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.PillowBlur(radius=(0.1, 2.0))])
    """

    radius: Range = (0.1, 2.0)

    def __post_init__(self) -> None:
        checks.settle(self, radius=interval("radius", self.radius, 0, MOST_BLUR))

    def _draw(self, builder: ProgramBuilder) -> None:
        builder.add(OperationKind.BOX_BLUR, builder.uniform(*np.asarray(self.radius)))
