"""Reads a mask's own values from a PNG, GIF or TIFF file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from ofpipe._backends.image_files import png_chunks
from ofpipe._backends.image_files.deep_images import is_deep
from ofpipe._backends.image_files.pillow_files import (
    BadImageError,
    load_whole,
    open_image,
    translate_errors,
)

_TIFF_BITS = {"1": 1, "L": 8, "P": 8, "RGB": 8, "I;16": 16, "I;16B": 16}  # by mode
_LOSSLESS = {"raw", "packbits", "group3", "group4", "lzma", "zstd"}
_LOSSLESS |= {"tiff_lzw", "tiff_deflate", "tiff_adobe_deflate"}


def decode_mask(
    data: bytes, key: str, size: tuple[int, int] | None, with_core: bool = True
) -> NDArray[Any]:
    """Returns the values of the mask in the field `key`, in the shape (height, width).

    The mask must have its image's `size`, as (width, height), if that is given.
    """
    try:
        with translate_errors(data):
            return _values(data, size, with_core)
    except BadImageError as error:
        raise BadImageError(f"the mask in {key!r:.80}: {error}") from error


def _values(data: bytes, size: tuple[int, int] | None, with_core: bool) -> NDArray[Any]:
    if not data.startswith((png_chunks.SIGNATURE, b"GIF8", *TiffImagePlugin.PREFIXES)):
        raise BadImageError("it is no PNG, GIF or TIFF file: save it as PNG")
    image = open_image(data)
    check_tiff(image)
    if size and image.size != size:
        cause = "it is {} x {}, but its image is {} x {}".format(*image.size, *size)
        if image.size == size[::-1]:
            cause += (
                "; if the masks were drawn on the images as EXIF turns them, pass upright=True "
                "and apply_exif_orientation=True, and otherwise leave upright out"
            )
        raise BadImageError(cause)
    values = np.asarray(unstretched(load_whole(data, with_core), data))
    if values.ndim > 2:
        # Pillow keeps only 8 of a colour PNG's 16 bits.
        if image.mode != "RGB" or is_deep(image, data) or (values != values[..., :1]).any():
            raise BadImageError(
                f"it has colours (mode {image.mode}), not one value a pixel: save it with a palette"
            )
        values = values[..., 0]
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return values != 0 if image.mode == "1" else values


def check_tiff(image: Image.Image) -> None:
    """Refuses a TIFF that is lossy or has pages, or that Pillow inverts, turns or stretches."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return
    tags = image.tag_v2
    keeps_values = (
        image.info.get("compression") in _LOSSLESS
        and not image.is_animated
        and set(tags.get(Base.BitsPerSample, [1])) == {_TIFF_BITS.get(image.mode)}
        and set(tags.get(Base.SampleFormat, [1])) == {1}  # unsigned
        and tags.get(Base.PhotometricInterpretation) in (1, 2, 3)  # gray, RGB or a palette
        and image.getexif().get(Base.Orientation, 1) == 1
    )
    if not keeps_values:
        raise BadImageError("this kind of TIFF may not give the values that were saved: use PNG")


def unstretched(image: Image.Image, data: bytes) -> Image.Image:
    """Returns the image with the values that were saved, where Pillow gives others."""
    # A gray GIF's palette has just the levels that occur, so its indices differ from file to file.
    if image.format == "GIF" and not np.ptp(np.reshape(image.getpalette() or [], (-1, 3)), 1).any():
        return image.convert("L")
    # Pillow stretches a gray PNG's 2 or 4 bits to 255.
    if image.format != "PNG" or image.mode != "L" or data[png_chunks.BIT_DEPTH] >= 8:
        return image
    step = 255 // ((1 << data[png_chunks.BIT_DEPTH]) - 1)
    return image.point(lambda level: level // step)
