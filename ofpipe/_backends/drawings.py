"""Finds drawings that only the alpha channel sets off from their ground."""

import math
from typing import Any

import numpy as np
from PIL import Image

_FAINT = 16  # levels of 255
_SIDE = 256  # of the grid of pixels that are looked at
_GLANCES = (4, 4), (3, 4), (4, 3), (5, 5), (2, 5), (5, 2), (2, 2), (6, 6)  # in eighths


def is_invisible(image: Image.Image, shown: Image.Image) -> bool:
    """Tells whether what is drawn in an image has one colour, which its ground has in `shown`.

    `shown` is the RGB image that is made of it.
    """
    if _has_contrast(shown):
        return False
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    least, most = map(int, image.getchannel("A").getextrema())  # type: ignore[arg-type]
    if most - least < _FAINT:
        return False
    size = min(image.width, _SIDE), min(image.height, _SIDE)
    own, seen = (np.asarray(each.resize(size, Image.Resampling.NEAREST)) for each in (image, shown))
    is_drawn = own[..., 3] > (least + most) // 2
    if is_drawn.all() or not is_drawn.any():  # the grid has missed thin lines
        own, seen = np.asarray(image), np.asarray(shown)
        is_drawn = own[..., 3] > (least + most) // 2
    ink, ground = own[is_drawn, :3], seen[~is_drawn]
    color = np.sort(ink, axis=0)[len(ink) // 2].astype(np.int16)
    # A dark photo has shades, where ink varies only by the noise of lossy coding.
    return all(
        (np.abs(pixels - color) < distance).all(axis=1).mean() > 0.9
        for pixels, distance in ((ink, 3), (ground, _FAINT))
    )


def _has_contrast(shown: Image.Image) -> bool:
    """Glances at a few pixels, which clears nearly all photos and cut-outs."""
    pixels: Any = shown.load()
    (width, height), corner, differing = shown.size, pixels[0, 0], 0
    for x, y in _GLANCES:
        differing += math.dist(pixels[x * width >> 3, y * height >> 3], corner) > 2 * _FAINT
        if differing == 2:
            return True
    return False
