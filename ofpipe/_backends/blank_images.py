"""Finds images whose picture is lost on the way to 8-bit RGB."""

import numpy as np
from PIL import ExifTags, Image, ImageFile

from ofpipe._backends import jpeg_markers, pillow_files
from ofpipe._base.encoded import Buffer

FEW_OF_16_BITS = "use few of their 16 bits, and come out almost black"
SMALL_NUMBERS = "hold floats or 32-bit integers far below 255, and come out almost black"
LARGE_NUMBERS = "hold floats or 32-bit integers mostly outside 0 to 255, which are clipped"
IN_ALPHA = "have their picture in the alpha channel, which is dropped, and come out blank"

_FAINT = 16  # levels of 255, which 12 bits in 16 stay below
_MOST_LOOKED_AT = 1 << 18  # pixels


def why_blank(data: Buffer) -> str | None:
    """One of the causes above, which continue "These images". None for a bad file too."""
    if data[:2] == jpeg_markers.START_OF_IMAGE:
        return None
    try:
        with pillow_files.explained(data):
            return _cause(pillow_files.open_image(data))
    except pillow_files.BadImageError:
        return None


def _cause(image: ImageFile.ImageFile) -> str | None:
    if pillow_files.is_16_bit_gray(image):
        return FEW_OF_16_BITS if 0 < np.asarray(image).max() < _FAINT << 8 else None
    if image.mode in ("I", "F"):
        values = np.nan_to_num(np.asarray(image))
        if values.any() and values.max() < _FAINT:
            return SMALL_NUMBERS
        return LARGE_NUMBERS if ((values < 0) | (values > 255)).mean() > 0.5 else None
    if _has_16_bit_colors(image) and 0 < np.asarray(image.convert("RGB")).max() < _FAINT:
        return FEW_OF_16_BITS
    return IN_ALPHA if image.has_transparency_data and _lies_in_alpha(image) else None


def _has_16_bit_colors(image: ImageFile.ImageFile) -> bool:
    """Pillow keeps their high bytes, and tells only before it has loaded them."""
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)) == 16)
    return any(";16" in str(tile.args) or "65535" in str(tile.args) for tile in image.tile)


def _lies_in_alpha(image: Image.Image) -> bool:
    """Whether nearly all that is drawn has the colour of the transparent ground."""
    pixels = np.asarray(image.convert("RGBA")).reshape(-1, 4)
    pixels = pixels[:: len(pixels) // _MOST_LOOKED_AT | 1].astype(np.int16)
    colors, alpha = pixels[:, :3], pixels[:, 3]
    if np.ptp(alpha) < _FAINT:
        return False
    is_drawn = alpha > (alpha.min() + alpha.max()) // 2
    ground = np.median(colors[~is_drawn], axis=0)
    is_like_ground = np.abs(colors - ground).max(axis=1) < _FAINT
    return bool(min(is_like_ground[is_drawn].mean(), is_like_ground[~is_drawn].mean()) > 0.9)
