"""Defines programs, which say what augmentation does to each sample once every draw is made."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.pillow_version import PILLOW_VERSION
from ofpipe._plan.order import Integers

Floats = NDArray[np.float64]
Size = tuple[int, int]  # (height, width)

ARGUMENTS = 8
MOST_SIDE = 16384
MOST_BLUR = 50  # pixels to each side
WARP_INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
PADDINGS = ("constant", "edge", "reflect", "symmetric")
# From 13.1 on, Pillow's enhancers round to the nearest level, and autocontrast works in integers.
NEW_ROUNDING = PILLOW_VERSION >= (13, 1)


class OperationKind(IntEnum):
    """Names an operation. Up to ERASE, the numbers are those of Operation::Kind in the core.

    The comments list each one's arguments. A fill is one number, with red in its lowest byte.
    """

    BRIGHTNESS = 0  # a factor and NEW_ROUNDING, as in the next three
    CONTRAST = 1
    SATURATION = 2
    SHARPNESS = 3
    HUE = 4  # what is added to Pillow's byte
    POSTERIZE = 5  # bits
    SOLARIZE = 6  # threshold
    SOLARIZE_ADD = 7  # what is added to the levels below 128
    AUTOCONTRAST = 8  # 0 and NEW_ROUNDING
    EQUALIZE = 9
    GAUSSIAN_BLUR = 10  # sigma, and the taps to each side: across, down
    BOX_BLUR = 11  # the radius of Pillow's GaussianBlur
    FLIP = 12  # 1 for vertical
    WARP = 13  # the six numbers of Pillow's AFFINE, the index in WARP_INTERPOLATIONS, fill
    REFRAME = 14  # left, top, width, height, the index in PADDINGS, fill
    ERASE = 15  # x, y, width, height, Filling, and three values or the key of the noise
    PYTHON = 16  # the callable's number, and the seed of its generator
    MIX = 17  # the own share of the pixels, a box for the other's, the own share of the label


def set_rounding(operations: Floats) -> Floats:
    """Fills in NEW_ROUNDING for the kinds that take it, and returns the same array."""
    kinds = operations[:, 0]
    is_rounded = (kinds <= OperationKind.SHARPNESS) | (kinds == OperationKind.AUTOCONTRAST)
    operations[is_rounded, 2] = NEW_ROUNDING
    return operations


class Filling(IntEnum):
    VALUE = 0
    NOISE = 1
    ONE_NOISY_COLOR = 2


class Programs(NamedTuple):
    """Holds a program for each sample: a run of operations, of which the erasures come last."""

    operations: Floats  # rows of an OperationKind and its arguments
    bounds: Integers  # for each sample: its first operation, its first erasure, and its end

    def take(self, rows: Integers | slice) -> "Programs":
        return Programs(self.operations, self.bounds[rows])

    def before_erasures(self) -> "Programs":
        return Programs(self.operations, self.bounds[:, [0, 1, 1]])

    def before_erasures_of(self, row: int) -> Floats:
        start, end, _ = self.bounds[row].tolist()
        return self.operations[start:end]

    def erasures(self) -> "Programs":
        return Programs(self.operations, self.bounds[:, [1, 1, 2]])

    def spans(self) -> Integers:
        return np.ascontiguousarray(self.bounds[:, ::2])

    def contain(self, kind: OperationKind) -> NDArray[np.bool_]:
        low, high = self.bounds.min(), self.bounds.max()
        seen = np.concatenate([[0], (self.operations[low:high, 0] == kind).cumsum()])
        return np.asarray(seen[self.bounds[:, 2] - low] > seen[self.bounds[:, 0] - low])
