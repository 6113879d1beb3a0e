"""One image file in memory."""

from typing import Any, NamedTuple

import numpy as np

Buffer = bytes | memoryview


class EncodedImage(NamedTuple):
    """An image file, and what the index or the pipeline has found out about it. 0 is unknown."""

    data: Buffer
    width: int = 0  # as stored
    height: int = 0
    orientation: int = 0  # EXIF's 1 to 8
    components: int = 0  # of a JPEG whose header the core has accepted
    seek_points: Buffer = b""


def to_buffer(encoded: Any) -> Buffer:
    """The bytes of a file that a user passed as bytes, or as a 1-D uint8 array or tensor."""
    if isinstance(encoded, bytes | bytearray | memoryview):
        return bytes(encoded)
    array = np.asarray(encoded.cpu() if hasattr(encoded, "cpu") else encoded, order="C")
    if not hasattr(encoded, "dtype") or array.dtype != np.uint8 or array.ndim != 1:
        found = (
            f"{array.dtype} of shape {array.shape}"
            if hasattr(encoded, "dtype")
            else type(encoded).__name__
        )
        raise TypeError(f"an encoded image must be bytes or 1-D uint8, not {found}")
    return array.data
