"""Reads a mask's own values from a PNG or GIF file."""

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
    if not data.startswith((png_chunks.SIGNATURE, b"GIF8")):
        raise BadImageError("it is no PNG or GIF file")
    image = open_image(data)
    if image.size != size:
        cause = "it is {} x {}, but its image is {} x {}".format(*image.size, *size)
        if image.size == size[::-1]:
            cause += (
                "; if the masks were drawn on the images as EXIF turns them, pass upright=True "
                "and apply_exif_orientation=True, and otherwise leave upright out"
            )
        raise BadImageError(cause)
    values = np.asarray(unstretched(load_whole(data), data))
    if values.ndim > 2:
        # Pillow keeps only 8 of a colour PNG's 16 bits.
        if image.mode != "RGB" or data[_BIT_DEPTH] > 8 or (values != values[..., :1]).any():
            raise BadImageError(
                f"it has colours (mode {image.mode}), not one value a pixel: save it with a palette"
            )
        values = values[..., 0]
    return values != 0 if image.mode == "1" else values


def unstretched(image: Image.Image, data: bytes) -> Image.Image:
    """Gives it with the values that were saved, which Pillow's are not for two kinds of file."""
    # A gray GIF's palette has just the levels that occur, so its indices differ from file to file.
    if image.format == "GIF" and not np.ptp(np.reshape(image.getpalette() or [], (-1, 3)), 1).any():
        return image.convert("L")
    # Pillow stretches a gray PNG's 2 or 4 bits to 255.
    if image.format != "PNG" or image.mode != "L" or data[_BIT_DEPTH] >= 8:
        return image
    step = 255 // ((1 << data[_BIT_DEPTH]) - 1)
    return image.point(lambda level: level // step)
