"""Holds timm's operations, whose strength is a magnitude from 0 to 10 with noise."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ofpipe._augment import warps
from ofpipe._augment.containers import Compose, RandomChoice
from ofpipe._augment.policies import ENHANCEMENTS
from ofpipe._augment.step import Fill, Step, interpolation_number, interval, packed_fill
from ofpipe._base import checks
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import Floats, OperationKind

# A rule gives an operation from the magnitude over 10. It may draw more from the builder.
_Rule = Callable[[Floats, ProgramBuilder], tuple[Any, ...]]


def _enhancements(name: str, kind: OperationKind) -> dict[str, _Rule]:
    def increasing(share: Floats, builder: ProgramBuilder) -> tuple[Any, ...]:
        return kind, np.maximum(1 + share * 0.9 * builder.signs(), 0.1)

    return {name: lambda share, _: (kind, share * 1.8 + 0.1), f"{name}Increasing": increasing}


def _whole(share: Floats, full: int, most: int) -> Floats:
    return np.minimum(np.trunc(share * full), most)


_COLOR_RULES: dict[str, _Rule] = {
    "AutoContrast": lambda *_: (OperationKind.AUTOCONTRAST,),
    "Equalize": lambda *_: (OperationKind.EQUALIZE,),
    "Invert": lambda *_: (OperationKind.SOLARIZE, 0),
    "Posterize": lambda share, _: (OperationKind.POSTERIZE, _whole(share, 4, 8)),
    "PosterizeIncreasing": lambda share, _: (OperationKind.POSTERIZE, 4 - _whole(share, 4, 4)),
    "PosterizeOriginal": lambda share, _: (OperationKind.POSTERIZE, 4 + _whole(share, 4, 4)),
    "Solarize": lambda share, _: (OperationKind.SOLARIZE, _whole(share, 256, 256)),
    "SolarizeIncreasing": lambda share, _: (OperationKind.SOLARIZE, 256 - _whole(share, 256, 256)),
    "SolarizeAdd": lambda share, _: (OperationKind.SOLARIZE_ADD, _whole(share, 110, 128)),
    "Desaturate": lambda share, _: (OperationKind.SATURATION, 1 - np.minimum(0.5 + 0.5 * share, 1)),
    "GaussianBlur": lambda share, _: (OperationKind.BOX_BLUR, np.minimum(0.1 + 1.9 * share, 2)),
    "GaussianBlurRand": lambda share, builder: (
        OperationKind.BOX_BLUR,
        builder.uniform(0.1, 2 * np.minimum(share, 1)),
    ),
}
for _name, _kind in ENHANCEMENTS.items():
    _COLOR_RULES |= _enhancements(_name, _kind)
# These are the warps, with how far each goes at magnitude 10, unless timm's hparams say otherwise.
_REACHES = {"Rotate": 30, "ShearX": 0.3, "ShearY": 0.3, "TranslateX": 250, "TranslateY": 250}
_REACHES |= {"TranslateXRel": 0.45, "TranslateYRel": 0.45}


@dataclass(frozen=True)
class TimmOperation(Step):
    """Draws as timm's AugmentOp does."""

    name: str
    probability: float
    magnitude: float
    deviation: float  # infinite for a uniform draw from 0 to the magnitude
    most: float
    interpolations: Sequence[Any]  # one is drawn
    fill: Fill
    reach: float | None = None

    def __post_init__(self) -> None:
        checks.choice("the operation", self.name, [*_COLOR_RULES, *_REACHES])
        interval("the magnitude", self.magnitude)
        interval("the largest magnitude", self.most, 0)
        interval("the translation", self.reach or 0)
        checks.integer("the number of interpolations", len(self.interpolations), 1)
        self._warp_settings()

    def _warp_settings(self) -> tuple[Any, int]:
        interpolations = np.array(list(map(interpolation_number, self.interpolations)))
        return interpolations, packed_fill(self.fill)

    def _draw(self, builder: ProgramBuilder) -> None:
        builder = builder.where(builder.chance(self.probability))
        magnitude = np.full(len(builder), float(self.magnitude))
        if math.isinf(self.deviation):
            magnitude = builder.uniform(0, magnitude)
        elif self.deviation > 0:
            magnitude += self.deviation * builder.normal()
        share = magnitude.clip(0, self.most) / 10
        if self.name in _COLOR_RULES:
            builder.add(*_COLOR_RULES[self.name](share, builder))
            return
        reach = _REACHES[self.name] if self.reach is None else self.reach
        matrix = self._matrix(share * reach * builder.signs(), *builder.size)
        interpolations, fill = self._warp_settings()
        chosen = interpolations[builder.integers(len(interpolations))]
        builder.add(OperationKind.WARP, *matrix, chosen, fill)

    def _matrix(self, by: Floats, height: int, width: int) -> warps.Matrix:
        if self.name == "Rotate":
            return warps.rotation(by, warps.centre_of((height, width)))
        if self.name.startswith("Shear"):
            return (1, by, 0, 0, 1, 0) if self.name == "ShearX" else (1, 0, 0, by, 1, 0)
        if self.name.startswith("TranslateX"):
            return 1, 0, by * width if self.name.endswith("Rel") else by, 0, 1, 0
        return 1, 0, 0, 0, 1, by * height if self.name.endswith("Rel") else by


_DEFAULTS = {"m": 10.0, "n": 2.0, "mstd": 0.0, "mmax": 10.0, "inc": 0.0, "p": 0.5}


@dataclass(frozen=True)
class TimmRandAugment(Step):
    """Acts as timm's `rand_augment_transform` with its 15 usual operations, and needs no timm.

    Args:
        config: It is "rand", and then any of m, n, mstd, mmax, inc and p with their numbers.
        interpolation: The warps use it. By default each is bilinear or bicubic at random.
        fill: What a warp leaves uncovered gets this level, or these three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.TimmRandAugment("rand-m9-mstd0.5-inc1")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    config: str = "rand-m9-mstd0.5-inc1"
    interpolation: Any = None
    fill: Fill = 128

    def __post_init__(self) -> None:
        self._steps()

    def _settings(self) -> dict[str, float]:
        if not re.fullmatch(rf"rand(-({'|'.join(_DEFAULTS)})[0-9]+(\.[0-9]+)?)*", self.config):
            raise ValueError(
                f"config must be 'rand' and any of {', '.join(_DEFAULTS)} with a number, such as "
                f"'rand-m9-mstd0.5-inc1', not {self.config!r:.80}; for more, pass timm's own object"
            )
        given = re.findall(r"-([a-z]+)([0-9.]+)", self.config)
        return _DEFAULTS | {name: float(number) for name, number in given}

    def _steps(self) -> Step:
        settings = self._settings()
        suffix = "Increasing" if settings["inc"] else ""
        names = ["AutoContrast", "Equalize", "Invert", "Rotate", f"Posterize{suffix}"]
        names += [f"Solarize{suffix}", "SolarizeAdd"]
        names += [name + suffix for name in ("Color", "Contrast", "Brightness", "Sharpness")]
        names += ["ShearX", "ShearY", "TranslateXRel", "TranslateYRel"]
        deviation = math.inf if settings["mstd"] > 100 else settings["mstd"]
        ways = ["bilinear", "bicubic"] if self.interpolation is None else [self.interpolation]
        shared = settings["p"], settings["m"], deviation, settings["mmax"] or 10, ways, self.fill
        layers = checks.integer("n", int(settings["n"]), 0, 100)
        return Compose([RandomChoice([TimmOperation(name, *shared) for name in names])] * layers)

    def _draw(self, builder: ProgramBuilder) -> None:
        self._steps()._draw(builder)
