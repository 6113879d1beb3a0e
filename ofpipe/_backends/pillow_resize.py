"""Carries out one row of the plan on a decoded Pillow image."""

from collections.abc import Sequence

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends.formats import INTERPOLATIONS, Resampling
from ofpipe._backends.output import Pixels

# From version 13 on, Pillow resizes the height first where that shrinks much more than the width.
RESIZES_TALL_FIRST = int(PIL.__version__.split(".")[0]) >= 13

_FILTERS = {name: Image.Resampling[name.upper()] for name in INTERPOLATIONS if name != "nearest"}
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
    x, y, width, height, *resized, left, top, out_width, out_height, flip, orientation = crop
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    if (width, height) != image.size:
        image = image.crop((x, y, x + width, y + height))
    kept = (left, top, left + out_width, top + out_height)
    if resampling.antialias and resampling.interpolation in _FILTERS:
        pixels = _to_pixels(_antialiased(image, resized, kept, _FILTERS[resampling.interpolation]))
    else:
        pixels = _to_pixels(image)
        for axis, new, start, end in (1, resized[0], *kept[::2]), (0, resized[1], *kept[1::2]):
            pixels = _sample(pixels, axis, new, np.arange(start, end), resampling.interpolation)
    return pixels[:, ::-1] if flip else pixels


def _to_pixels(image: Image.Image) -> Pixels:
    return np.asarray(image).reshape(image.height, image.width, -1)


def _antialiased(
    image: Image.Image,
    size: Sequence[int],
    kept: tuple[int, int, int, int],
    method: Image.Resampling,
) -> Image.Image:
    out_size = kept[2] - kept[0], kept[3] - kept[1]
    if size[0] * size[1] > 4 * out_size[0] * out_size[1]:  # a strip, most of which is cut away
        x, y = image.width / size[0], image.height / size[1]
        left, top, right, bottom = kept[0] * x, kept[1] * y, kept[2] * x, kept[3] * y
        height_lost, width_lost = image.height - size[1], image.width - size[0]
        if RESIZES_TALL_FIRST and height_lost > max(2 * width_lost, 0):
            image = image.resize((image.width, out_size[1]), method, (0, top, image.width, bottom))
            return image.resize(out_size, method, (left, 0, right, image.height))
        image = image.resize((out_size[0], image.height), method, (left, 0, right, image.height))
        return image.resize(out_size, method, (0, top, image.width, bottom))
    image = image.resize((size[0], size[1]), method)
    return image if image.size == out_size else image.crop(kept)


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
        weights = 1 - distance if interpolation == "bilinear" else _cubic(distance)
        shaped = weights.astype(np.float32).reshape(-1, *[1] * (2 - axis))
        total = total + pixels.take(sources.astype(np.int64), axis, mode="clip") * shaped
    return np.asarray(np.clip(total, 0, 255), np.uint8)


def _cubic(distance: NDArray[np.float64], a: float = -0.75) -> NDArray[np.float64]:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance < 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)
