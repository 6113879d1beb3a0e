"""Files that OneFlow reads otherwise than the back ends, which get a PGM file to decode instead.

OneFlow's image.decode clips 16-bit gray or keeps its values, where back ends scale it. And it
rounds the gray of a coloured PNG down.
"""

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.pillow import pillow_files
from ofpipe._backends.pillow.rgb_conversion import RgbConversion
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.limits import limits
from ofpipe._sources.image_list import ImageList
from ofpipe._sources.samples import indices_of

Levels = NDArray[np.integer]
Narrowing = Callable[[Levels], Levels]

_PNG_AND_TIFF = (b"\x89P", b"II", b"MM")
_PNG_LUMA = np.array([9797, 19234, 3737], np.int32)  # of 2 ** 15


def differing_levels(
    images: ImageList, color: str, to_rgb: RgbConversion, keeps_values: bool
) -> dict[int, Levels]:
    """Returns OneFlow's values by sample. Those of 16-bit gray only with `keeps_values`."""
    if color != "GRAY" and not keeps_values:
        return {}
    samples = images.samples
    candidates = indices_of(samples.seek_points[:, 2] == 0)
    found = {
        i: _gray_levels(samples.encoded_image(i), color, to_rgb, keeps_values) for i in candidates
    }
    return {i: levels for i, levels in found.items() if levels is not None}


def with_levels(images: ImageList, levels: dict[int, Levels], narrow: Narrowing) -> ImageList:
    if not levels:
        return images
    changed = copy.copy(images)
    changed.samples = images.samples.copy(images.samples.numbers, slice(None))
    for i, values in levels.items():
        header = pillow_files.read_header(images.samples.encoded_image(i).data, True)
        start = f"P5 {values.shape[1]} {values.shape[0]} 255\n".encode()
        file = start + narrow(values).astype(np.uint8).tobytes()
        changed.samples.set_image(i, EncodedImage(file, *header))
    return changed


def _gray_levels(
    image: EncodedImage, color: str, to_rgb: RgbConversion, keeps_values: bool
) -> Levels | None:
    """OneFlow's values, or None where a back end gives those."""
    if bytes(image.data[:2]) not in _PNG_AND_TIFF:
        return None
    try:
        with pillow_files.translate_errors(image.data):
            opened = pillow_files.open_image(image.data)
            is_too_large = opened.width * opened.height > limits.max_image_pixels
            if is_too_large or opened.format not in ("PNG", "TIFF"):
                return None
            if keeps_values and opened.mode.startswith("I;16"):
                return np.asarray(pillow_files.load_whole(bytes(image.data)))
            if color == "GRAY" and opened.format == "PNG" and opened.mode in ("RGB", "RGBA", "P"):
                return np.asarray(np.asarray(to_rgb.decode(image.data)) @ _PNG_LUMA >> 15)
    except pillow_files.BadImageError:
        pass  # the back end meets it too, and names the record
    return None


def clipped(levels: Levels) -> Levels:
    return np.minimum(levels, 255)


def low_byte(levels: Levels) -> Levels:
    return levels & 255


def high_byte(levels: Levels) -> Levels:
    return levels >> 8
