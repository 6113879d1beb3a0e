"""Finds drawings that differ from their background only in the alpha channel."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FAINT = 16  # levels of alpha
_NEAR = 48  # the distance in RGB up to which colours look alike: 27 levels of gray
_SIDE = 256  # of the grid of pixels that are looked at
_GLANCES = (4, 4), (3, 4), (4, 3), (5, 5), (2, 5), (5, 2), (2, 2), (6, 6)  # in eighths


def is_invisible(image: Image.Image, shown: Image.Image, has_background: bool) -> bool:
    """Tells whether shapes that make up over a quarter of a drawing vanish wholly in `shown`.

    `shown` is the RGB image that is made of it. A card with anything on it does not vanish.
    With `has_background`, the user has chosen the colour behind it, and faint shapes count as seen.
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
    is_seen = _differs(seen, ~is_drawn, _NEAR / 2 if has_background else _NEAR)
    is_ink = is_drawn & ~is_seen
    # A dark photo has shades, where ink varies only by the noise of lossy coding.
    if not _is_much(is_ink, is_seen) or _differs(own[..., :3], is_ink, 3.5)[is_ink].mean() > 0.1:
        return False
    for _ in range(2):  # along rows and columns in turn, which gets round a few bends
        is_seen = _spread(_spread(is_seen, is_drawn).T, is_drawn.T).T
    return _is_much(is_drawn & ~is_seen, is_seen)


def _is_much(is_lost: NDArray[Any], is_seen: NDArray[Any]) -> bool:
    return bool(3 * np.count_nonzero(is_lost) > np.count_nonzero(is_seen))


def _differs(pixels: NDArray[Any], among: NDArray[Any], distance: float) -> NDArray[Any]:
    """Marks the pixels that are far from the usual colour of those in `among`."""
    positions = np.flatnonzero(among)
    some = pixels.reshape(-1, 3)[positions[:: len(positions) // 64 | 1]]
    usual = np.sort(some, axis=0)[len(some) // 2]
    squares = (np.square(pixels[..., i] - usual[i : i + 1].astype(np.int32)) for i in range(3))
    return np.asarray(sum(squares) > distance**2)


def _spread(is_seen: NDArray[Any], is_drawn: NDArray[Any]) -> NDArray[Any]:
    """Marks all of each drawn run in a row, if some of it is seen."""
    starts = ~is_drawn
    starts[:, 0] = True
    runs = starts.cumsum().reshape(starts.shape)
    is_run_seen = np.zeros(runs.size + 1, bool)
    is_run_seen[runs[is_seen & is_drawn]] = True
    return np.asarray(is_seen | is_drawn & is_run_seen[runs])


def _has_contrast(shown: Image.Image) -> bool:
    """Tells whether two of a few pixels differ from the corner, as in nearly all photos."""
    pixels: Any = shown.load()
    (width, height), corner, differing = shown.size, pixels[0, 0], 0
    for x, y in _GLANCES:
        differing += math.dist(pixels[x * width >> 3, y * height >> 3], corner) > _NEAR
        if differing == 2:
            return True
    return False
