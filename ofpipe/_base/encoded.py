"""Represents one image file in memory."""

from typing import Any, NamedTuple

import numpy as np

Buffer = bytes | memoryview


class EncodedImage(NamedTuple):
    """Holds an image file and what is known about it so far. A value of 0 means unknown."""

    data: Buffer
    width: int = 0  # as stored
    height: int = 0
    orientation: int = 0  # EXIF's 1 to 8
    components: int = 0  # of a JPEG whose header the core has accepted
    seek_points: Buffer = b""


def to_buffer(encoded: Any) -> Buffer:
    """Returns the bytes of a file that was passed as bytes, or as a 1-D uint8 array or tensor."""
    if isinstance(encoded, bytes | bytearray | memoryview):
        return bytes(encoded)
    found = type(encoded).__name__
    if hasattr(encoded, "dtype"):
        array = np.asarray(encoded.cpu() if hasattr(encoded, "cpu") else encoded, order="C")
        if array.dtype == np.uint8 and array.ndim == 1:
            return array.data
        found = f"{array.dtype} of shape {array.shape}"
    raise TypeError(f"an encoded image must be bytes or 1-D uint8, not {found}")
