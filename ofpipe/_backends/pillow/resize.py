"""Turns, crops, resizes and flips a decoded Pillow image, as one row of the plan says."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends.formats import INTERPOLATIONS, Resampling
from ofpipe._backends.output import Pixels
from ofpipe._base.pillow_version import PILLOW_VERSION

# For each output pixel along one axis: its first source pixel, and the weights from there on.
_Kernels = list[tuple[int, NDArray[np.int32]]]

# When this Pillow resizes the height before the width: a name of the core's HeightFirst.
if PILLOW_VERSION >= (13, 0):
    HEIGHT_FIRST = "if_shrunk"
else:
    HEIGHT_FIRST = "if_thin" if PILLOW_VERSION >= (12, 2) else "never"

_FILTERS = {name: Image.Resampling[name.upper()] for name in INTERPOLATIONS if name != "nearest"}
_REACHES = {"box": 0.5, "bilinear": 1, "bicubic": 2, "lanczos": 3}
_WEIGHT_BITS = 22
_MOST_SPARE_PIXELS = 1 << 22  # that are resized only to be cut away
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def apply_crop(image: Image.Image, crop: Sequence[int], resampling: Resampling) -> Pixels:
    """Returns the pixels that a crop makes of an image in mode RGB or L."""
    x, y, width, height, *resized, left, top, out_width, out_height, flip, orientation = crop
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    if (width, height) != image.size:
        image = image.crop((x, y, x + width, y + height))
    kept = (left, top, left + out_width, top + out_height)
    if resampling.antialias and resampling.interpolation in _FILTERS:
        pixels = _antialiased(image, resized, kept, resampling.interpolation)
    else:
        columns, rows = np.arange(left, left + out_width), np.arange(top, top + out_height)
        pixels = _sample(_to_pixels(image), 1, resized[0], columns, resampling.interpolation)
        pixels = _sample(pixels, 0, resized[1], rows, resampling.interpolation)
    return pixels[:, ::-1] if flip else pixels


def _to_pixels(image: Image.Image) -> Pixels:
    return np.asarray(image).reshape(image.height, image.width, -1)


def _antialiased(
    image: Image.Image, size: Sequence[int], kept: tuple[int, int, int, int], interpolation: str
) -> Pixels:
    """Returns the box `kept` of the image as Pillow resizes it to `size`."""
    (width, height), (left, top, right, bottom) = size, kept
    if width * height - (right - left) * (bottom - top) <= _MOST_SPARE_PIXELS:
        image = image.resize((width, height), _FILTERS[interpolation])
        return _to_pixels(image)[top:bottom, left:right]
    # All of a thin strip could take gigabytes, and Pillow's `box` would round in other ways.
    across = _kernels(image.width, width, range(left, right), interpolation)
    down = _kernels(image.height, height, range(top, bottom), interpolation)
    x_end, y_end = (first + len(weights) for first, weights in (across[-1], down[-1]))
    pixels = _to_pixels(image.crop((across[0][0], down[0][0], x_end, y_end)))
    if _goes_height_first(image.size, size):
        return _weighted(_weighted(pixels, 0, down), 1, across)
    return _weighted(_weighted(pixels, 1, across), 0, down)


def _goes_height_first(old: Sequence[int], new: Sequence[int]) -> bool:
    width_lost, height_lost = old[0] - new[0], old[1] - new[1]
    rules = {"if_thin": old[1] > 100 * old[0], "if_shrunk": height_lost > 2 * width_lost}
    return height_lost > 0 and rules.get(HEIGHT_FIRST, False)


def _kernels(length: int, resized: int, outputs: range, interpolation: str) -> _Kernels:
    """Returns Pillow's weights, rounded in the same steps as in _core/pixels/filter.cpp."""
    step = length / resized
    support, shrink = _REACHES[interpolation] * max(step, 1), 1 / max(step, 1)
    kernels = []
    for output in outputs:
        centre = (output + 0.5) * step
        first, end = max(int(centre - support + 0.5), 0), min(int(centre + support + 0.5), length)
        weights = _weights_at((np.arange(first, end) - centre + 0.5) * shrink, interpolation)
        weights = weights / (weights.cumsum()[-1] or 1)  # `sum` would add in another order
        fixed = weights * (1 << _WEIGHT_BITS) + np.copysign(0.5, weights)
        kernels.append((first, fixed.astype(np.int32)))
    return kernels


def _weights_at(offsets: NDArray[np.float64], interpolation: str) -> NDArray[np.float64]:
    distances = np.abs(offsets)
    if interpolation == "box":
        return np.where((offsets > -0.5) & (offsets <= 0.5), 1.0, 0.0)
    if interpolation == "bilinear":
        return np.where(distances < 1, 1 - distances, 0)
    if interpolation == "bicubic":
        return np.where(distances < 2, _cubic(distances, -0.5), 0)
    return np.array([_sinc(x) * _sinc(x / 3) if -3 <= x < 3 else 0.0 for x in offsets.tolist()])


def _sinc(x: float) -> float:
    return math.sin(x * math.pi) / (x * math.pi) if x else 1.0


def _weighted(pixels: Pixels, axis: int, kernels: _Kernels) -> Pixels:
    """Resizes one axis of pixels that start at the first kernel's first source pixel."""
    lines, start = np.moveaxis(pixels, axis, -1), kernels[0][0]
    sums = [lines[..., x - start : x - start + len(weights)] @ weights for x, weights in kernels]
    rounded = np.stack(sums, axis) + (1 << _WEIGHT_BITS - 1) >> _WEIGHT_BITS
    return np.asarray(rounded.clip(0, 255), np.uint8)


def _sample(
    pixels: Pixels, axis: int, resized: int, outputs: NDArray[np.int64], interpolation: str
) -> Pixels:
    """Resizes one axis without antialiasing, which Pillow cannot, and computes only `outputs`."""
    length = pixels.shape[axis]
    step = length / resized
    if interpolation == "nearest":
        steps = np.full(outputs[-1] + 1, step)  # summed as Pillow sums them, for the same ties
        steps[0] /= 2
        return pixels.take(steps.cumsum()[outputs].astype(np.int64), axis, mode="clip")
    centres = (outputs + 0.5) * step - 0.5
    total = np.float32(0.5)
    for tap in (0, 1) if interpolation == "bilinear" else (-1, 0, 1, 2):
        sources = np.floor(centres) + tap
        distance = np.abs(sources - centres)
        weights = 1 - distance if interpolation == "bilinear" else _cubic(distance, -0.75)
        shaped = weights.astype(np.float32).reshape(-1, *[1] * (2 - axis))
        total = total + pixels.take(sources.astype(np.int64), axis, mode="clip") * shaped
    return np.asarray(np.clip(total, 0, 255), np.uint8)


def _cubic(distance: NDArray[np.float64], a: float) -> NDArray[np.float64]:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return np.where(distance < 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)
