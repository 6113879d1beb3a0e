"""Files that OneFlow reads otherwise than the back ends, which get a PGM file to decode instead.

OneFlow clips 16-bit gray or keeps its values, where back ends scale it. And it rounds the gray of
a coloured PNG down.
"""

import io
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends import pillow_files
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.limits import limits

Levels = NDArray[np.integer]
Narrowing = Callable[[Levels], Levels]

_PNG_AND_TIFF = (b"\x89P", b"II", b"MM")
_PNG_LUMA = np.array([9797, 19234, 3737], np.int32)  # of 2 ** 15


def as_oneflow_reads(image: EncodedImage, color: str, narrow: Narrowing) -> EncodedImage:
    if (levels := _gray_levels(image, color)) is None:
        return image
    width, height, orientation = pillow_files.read_header(image.data, with_orientation=True)
    header = f"P5 {levels.shape[1]} {levels.shape[0]} 255\n".encode()
    return EncodedImage(
        header + narrow(levels).astype(np.uint8).tobytes(), width, height, orientation
    )


def is_deep(image: EncodedImage) -> bool:
    levels = _gray_levels(image, "RGB")
    return levels is not None and levels.max() > 255


def _gray_levels(image: EncodedImage, color: str) -> Levels | None:
    """OneFlow's values, or None where a back end gives those."""
    if image.seek_points or bytes(image.data[:2]) not in _PNG_AND_TIFF:
        return None
    try:
        with pillow_files.explained(image.data):
            opened = Image.open(io.BytesIO(image.data), formats=["PNG", "TIFF"])
            if opened.width * opened.height > limits.max_image_pixels:
                return None
            if opened.mode.startswith("I;16"):
                return np.asarray(opened)
            if color == "GRAY" and opened.format == "PNG" and opened.mode in ("RGB", "RGBA", "P"):
                return np.asarray(np.asarray(pillow_files.decode(image.data)) @ _PNG_LUMA >> 15)
    except pillow_files.BadImageError:
        pass  # the back end meets it too, and names the record
    return None


def clipped(levels: Levels) -> Levels:
    return np.minimum(levels, 255)


def low_byte(levels: Levels) -> Levels:
    return levels & 255


def high_byte(levels: Levels) -> Levels:
    return levels >> 8
