"""Reads a mask's own values from a PNG file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends import png_chunks
from ofpipe._backends.pillow_files import BadImageError, explained, load_whole, open_image

_BIT_DEPTH = 24  # its place in the file


def decode_mask(data: bytes, key: str, size: tuple[int, int]) -> NDArray[Any]:
    """(height, width). `size` is the image's, as (width, height)."""
    try:
        with explained(data):
            return _values(data, size)
    except BadImageError as error:
        raise BadImageError(f"the mask in {key!r:.80}: {error}") from error


def _values(data: bytes, size: tuple[int, int]) -> NDArray[Any]:
    if not data.startswith(png_chunks.SIGNATURE):
        raise BadImageError("it is no PNG file")
    image = open_image(data)
    if image.size != size:
        cause = "it is {} x {}, but its image is {} x {}".format(*image.size, *size)
        if image.size == size[::-1]:
            cause += (
                "; if the masks were drawn on the images as EXIF turns them, pass upright=True "
                "and apply_exif_orientation=True, and otherwise leave upright out"
            )
        raise BadImageError(cause)
    if len(image.getbands()) > 1:
        raise BadImageError(
            f"it has colours (mode {image.mode}), not one value a pixel: save it with a palette"
        )
    values = np.asarray(unstretched(load_whole(data), data))
    return values != 0 if image.mode == "1" else values


def unstretched(image: Image.Image, data: bytes) -> Image.Image:
    """With the values of its file: Pillow stretches a gray PNG's 2 or 4 bits to 255."""
    if image.format != "PNG" or image.mode != "L" or data[_BIT_DEPTH] >= 8:
        return image
    step = 255 // ((1 << data[_BIT_DEPTH]) - 1)
    return image.point(lambda level: level // step)
