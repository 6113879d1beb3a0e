"""Files that OneFlow reads otherwise than the back ends, which get a stand-in to decode instead.

OneFlow clips 16-bit gray or keeps its values, where back ends scale it. And it rounds the gray of
a coloured PNG down.
"""

import contextlib
import io
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends import pillow_files
from ofpipe._records.record import EncodedImage

Samples = NDArray[np.integer]
Narrowing = Callable[[Samples], Samples]

_PNG_AND_TIFF = (b"\x89P", b"II", b"MM")
_PNG_LUMA = np.array([9797, 19234, 3737], np.int32)  # of 2 ** 15


def gray_samples(image: EncodedImage, color: str) -> Samples | None:
    """OneFlow's values for an inspected image, or None where a back end gives those."""
    if image.seek_points or bytes(image.data[:2]) not in _PNG_AND_TIFF:
        return None
    with contextlib.suppress(Exception):  # the back end meets it too, and explains it
        opened = Image.open(io.BytesIO(image.data), formats=["PNG", "TIFF"])
        if opened.mode.startswith("I;16"):
            return np.asarray(opened)
        if color == "GRAY" and opened.format == "PNG" and opened.mode in ("RGB", "RGBA", "P"):
            return np.asarray(np.asarray(pillow_files.decode(image.data)) @ _PNG_LUMA >> 15)
    return None


def stand_in(image: EncodedImage, samples: Samples) -> EncodedImage:
    """The inspected image, with a PGM file of these 8-bit values in place of its own."""
    header = f"P5 {samples.shape[1]} {samples.shape[0]} 255\n".encode()
    return replace(image, data=header + samples.astype(np.uint8).tobytes())


def clipped(samples: Samples) -> Samples:
    return np.minimum(samples, 255)


def low_byte(samples: Samples) -> Samples:
    return samples & 255


def high_byte(samples: Samples) -> Samples:
    return samples >> 8
