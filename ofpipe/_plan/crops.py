"""Describes what a back end does to each image, as one row of integers.

It turns the image upright, takes the window, resizes that, keeps the part at OFFSET that fills the
output, and flips it. The columns are those of `Crop` in ofpipe/_core/geometry.h.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Crops = NDArray[np.int32]
Sizes = NDArray[np.int32]  # rows of (width, height)

WINDOW = slice(0, 4)  # x, y, width, height
WINDOW_SIZE = slice(2, 4)
RESIZED = slice(4, 6)  # width, height
OFFSET = slice(6, 8)  # left, top
OUTPUT = slice(8, 10)  # width, height
FLIP = 10
ORIENTATION = 11
COLUMNS = 12

# By EXIF orientation: whether the stored image is transposed, then mirrored in x, and in y.
ORIENTATIONS = {n: (n >= 5, n in (2, 3, 6, 7), n in (3, 4, 7, 8)) for n in range(1, 9)}


def window_crops(windows: NDArray[np.int32], size: tuple[int, int] | None = None) -> Crops:
    """Returns crops that resize each window to `size` (height, width), or leave it as it is."""
    crops = np.zeros((len(windows), COLUMNS), np.int32)
    crops[:, WINDOW] = windows
    crops[:, RESIZED] = crops[:, OUTPUT] = windows[:, 2:] if size is None else size[::-1]
    crops[:, ORIENTATION] = 1
    return crops


def whole_windows(sizes: Sizes) -> NDArray[np.int32]:
    return np.concatenate([np.zeros_like(sizes), sizes], axis=1)


def upright_sizes(stored_sizes: Sizes, orientations: NDArray[np.integer]) -> Sizes:
    return np.where(orientations[:, None] >= 5, stored_sizes[:, ::-1], stored_sizes)


def centre_offsets(spare: Any) -> Any:
    """Returns where torchvision's CenterCrop starts, on sides that have `spare` pixels too many.

    A side that is too short gets a negative offset, which stands for padding.
    """
    return np.where(spare >= 0, np.round(spare / 2), -(-spare // 2))


def visible_windows(crops: Crops) -> NDArray[np.float64]:
    """Returns (x, y, width, height) of the part of each upright image that its output shows."""
    shown = crops[:, OFFSET.start : OUTPUT.stop].astype(np.int64)
    # Multiplied first, so that whole numbers stay whole.
    windows = shown * np.tile(crops[:, WINDOW_SIZE], 2) / np.tile(crops[:, RESIZED], 2)
    windows[:, :2] += crops[:, :2]
    return np.asarray(windows, np.float64)


def as_stored(crops: Crops, stored_sizes: Sizes, orientation: int) -> Crops:
    """Returns crops of the stored images whose outputs, once turned upright, are the same."""
    transposed, *mirrored = ORIENTATIONS[orientation]
    sizes = stored_sizes[:, ::-1] if transposed else stored_sizes
    stored = crops.copy()
    for axis in np.flatnonzero(mirrored):
        stored[:, axis] = sizes[:, axis] - crops[:, axis] - crops[:, WINDOW_SIZE][:, axis]
        hidden = crops[:, RESIZED] - crops[:, OUTPUT] - crops[:, OFFSET]
        stored[:, OFFSET.start + axis] = hidden[:, axis]
    if transposed:
        stored[:, :FLIP] = stored[:, np.arange(FLIP) ^ 1]
    stored[:, ORIENTATION] = 1
    return stored
