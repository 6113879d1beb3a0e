"""Reads a mask's own values from a PNG file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        sizes = "{} x {}, but its image is {} x {} as stored".format(*image.size, *size)
        raise BadImageError(f"it is {sizes}")
    if len(image.getbands()) > 1:
        raise BadImageError(
            f"it has colours (mode {image.mode}), not one value a pixel: save it with a palette"
        )
    values = np.asarray(load_whole(data))
    if image.mode == "L" and data[_BIT_DEPTH] < 8:  # Pillow has stretched them to 255
        values = values // (255 // ((1 << data[_BIT_DEPTH]) - 1))
    return values != 0 if image.mode == "1" else values
