"""Keeps the boxes of all samples, and fits them to each image as it is stored."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image

from ofpipe._base.errors import DataError
from ofpipe._plan.crops import ORIENTATIONS

# Until the boxes are fitted, this field has the size of the image that they were drawn on.
FRAME = "bbox/frame"
FRACTIONS = (math.inf, math.inf)  # the frame of boxes that are fractions of the upright image
UNKNOWN_FRAME = (0, 0)
FORMAT, TURNED = "bbox/format", "bbox/turned"
FITTED_KEYS = ("bbox", "area", "crowd/bbox", "crowd/area", TURNED)


class RaggedFields:
    """Holds fields with any number of values a sample. `rows` has the sample of each value."""

    def __init__(self, rows: ArrayLike, columns: Mapping[str, ArrayLike]) -> None:
        order = np.argsort(rows, kind="stable")
        self._rows = np.asarray(rows)[order]
        self._columns = {key: np.asarray(values)[order] for key, values in columns.items()}

    def __call__(self, row: int) -> dict[str, Any]:
        start, end = self._rows.searchsorted((row, row + 1)).tolist()
        found = {key: values[start:end].ravel() for key, values in self._columns.items()}
        return {key: v.tolist() if v.dtype == object else v for key, v in found.items()}


def frame_columns(box_format: str, frames: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Returns the two fields that `fitted` needs, given the frame of each sample."""
    return {FORMAT: [box_format] * len(frames), FRAME: np.array(frames, np.float64)}


def fitted(fields: dict[str, Any], size: tuple[int, int], orientation: int) -> dict[str, Any]:
    """Returns the fields with their boxes in pixels of an image that is stored in this size.

    Raises:
        DataError: Neither the EXIF orientation nor shrinking explains the image's size.
    """
    fields = dict(fields)
    frame = tuple(fields.pop(FRAME).tolist())
    if frame == size or not min(frame) > 0:
        return fields
    is_transposed, *mirrored = ORIENTATIONS[orientation or 1]
    upright = size[::-1] if is_transposed else size
    is_turned = frame == FRACTIONS or not _is_shrunk(size, frame)
    if is_turned and frame != FRACTIONS and not _is_shrunk(upright, frame):
        raise DataError(
            f"its boxes were drawn on an image of {frame[0]:g} x {frame[1]:g} pixels, but its size "
            f"is {size[0]} x {size[1]}, which neither EXIF nor shrinking explains"
        )
    scale = np.divide(upright if is_turned else size, 1 if frame == FRACTIONS else frame)
    has_sizes = fields[FORMAT] == "xywh"
    for key in filter(fields.__contains__, FITTED_KEYS):
        if key.endswith("area"):
            fields[key] = (fields[key] * scale.prod()).astype(np.float32)
            continue
        corners = fields[key].reshape(-1, 2, 2) * scale
        corners[:, 1] += corners[:, 0] * has_sizes  # xywh becomes xyxy, and changes back below
        if is_turned:
            corners = np.where(mirrored, np.subtract(upright, corners[:, ::-1]), corners)
            corners = corners[..., ::-1] if is_transposed else corners
        corners[:, 1] -= corners[:, 0] * has_sizes
        fields[key] = corners.ravel().astype(np.float32)
    return fields | ({TURNED: 1} if is_turned and orientation > 1 else {})


def read_header(data: bytes) -> tuple[int, int, int]:
    """Returns an image's width, height and EXIF orientation."""
    try:
        image = Image.open(io.BytesIO(data))
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception as error:  # Pillow raises many kinds
        raise DataError(f"its size cannot be read: {error}") from error
    return *image.size, orientation if orientation in ORIENTATIONS else 1


def _is_shrunk(size: Sequence[int], frame: Sequence[float]) -> bool:
    """Tells whether the size is the frame's, or smaller by one factor but for rounding."""
    (width, height), (across, down) = size, frame
    return width <= across and height <= down and abs(width * down - height * across) <= max(frame)
