"""Scales images with more than 8 bits to 8, and stops where that would lose their picture."""

import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from ofpipe._backends.image_files import pillow_files, png_chunks
from ofpipe._backends.image_files.pillow_files import BadImageError, UnclearImageError
from ofpipe._backends.image_files.strict_loading import decoder_of, load_strictly, with_decoder
from ofpipe._base.encoded import Buffer

Values = NDArray[Any]
ValueRange = tuple[float, float]

_FAINT = 16  # levels of 255, which 12 bits in 16 stay below
_MISSING = 65535  # marks dead pixels and missing data, whatever the sensor's depth
_MOST_SAMPLED = 8192
_PPM_WITH_16_BITS = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*[\r\n])+[0-9]+){3}(?<=65535)")
_OTHER_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}
# For each of Pillow's ways to unpack high bytes, the one that gives the low bytes.
_LOW_BYTES = {
    f"{bands};{order}": f"{bands};{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
}

_FEW_BITS = (
    "nearly all its 16-bit values lie within 4,096 of each other, so it would be almost blank: say "
    "with `bit_depth=` how many bits are in use (16 if it is this dark or flat), or with "
    "`value_range=` which values are black and white"
)
_NO_LEVELS = (
    "its floats or integers are no levels from 0 to 255, so it would be blank or clipped: say "
    "with `value_range=` which values are black and white"
)


def is_deep(image: Image.Image, data: Buffer) -> bool:
    """Tells whether the file has more than 8 bits, which Pillow's mode hides for colours."""
    if image.format == "PNG":
        return data[png_chunks.BIT_DEPTH] == 16
    if image.mode[0] in "IF":
        return True
    if image.format == "PPM":
        return bool(_PPM_WITH_16_BITS.match(data))
    return image.format == "TIFF" and _tiff_tag(image, Base.BitsPerSample) == 16


def scaled(
    image: Image.Image, data: Buffer, bit_depth: int | None, value_range: ValueRange | None
) -> Image.Image:
    """Returns a deep image in 8 bits, with its alpha. `image` has been loaded from `data`."""
    key = image.info.get("transparency")  # the one colour that is transparent
    if image.mode[0] in "IF":
        values = np.asarray(image)
        if image.format == "PPM" and image.mode == "I":
            values = values.astype(np.uint16)
            if not _PPM_WITH_16_BITS.match(data):  # Pillow has scaled it by the range in its header
                bit_depth, value_range = 16, None
        elif not value_range and _tiff_tag(image, Base.BitsPerSample) == 12:
            bit_depth = 12
    elif (bit_depth or not value_range) and key is None and _high_bytes_will_do(image, bit_depth):
        return image
    elif (colors := _colors(image, data)) is not None:
        values = colors
    elif bit_depth or value_range:
        raise BadImageError("Pillow gives only 8 of the 16 bits of such a file: save it as PNG")
    else:
        raise UnclearImageError(_FEW_BITS)
    result = Image.fromarray(_levels(values, bit_depth, value_range))
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    elif key is not None:
        result.putalpha(Image.fromarray((np.atleast_3d(values) != key).any(axis=2)))
    return result


def _levels(values: Values, bit_depth: int | None, value_range: ValueRange | None) -> Values:
    is_float = values.dtype.kind == "f"
    if bit_depth and not is_float:
        most = (1 << bit_depth) - 1
        if ((values < 0) | ((values > most) & (values != _MISSING))).any():
            raise UnclearImageError(
                f"it has values that do not fit in {bit_depth} bits: raise `bit_depth=`, or give "
                "`value_range=` in its place, which clips them"
            )
        return np.asarray(np.minimum(values >> bit_depth - 8, 255), np.uint8)
    if value_range:
        low, high = value_range
        if not is_float and high - low <= 1 and values.max() > high:
            raise UnclearImageError("it has integers, which `value_range=` clips: add `bit_depth=`")
        shares = (np.nan_to_num(values, nan=low).clip(low, high) - np.float64(low)) / (high - low)
        return np.asarray(np.rint(255 * shares), np.uint8)
    if values.itemsize == 2:
        if _is_squeezed(values, 256, _FAINT << 8):
            raise UnclearImageError(_FEW_BITS)
        return np.asarray(values >> 8, np.uint8)
    if not _are_levels(values):
        raise UnclearImageError(_NO_LEVELS)
    return np.asarray(np.nan_to_num(values).clip(0, 255), np.uint8)


def _is_squeezed(values: Values, per_level: int, dark: int) -> bool:
    """Tells whether distinct values merge, since nearly all are below `dark` or close together.

    `per_level` values become one level. 0 and 65,535 are left out, as they often mark missing data.
    """
    flat = values.ravel()
    glance = sorted([v for v in flat[:: flat.size // 13 | 1].tolist() if 0 < v < _MISSING])
    if len(glance) > 3 and glance[-2] - glance[1] >= dark:  # this settles nearly all
        return False
    flat = flat[:: flat.size // _MOST_SAMPLED | 1]
    flat = np.sort(flat[np.isfinite(flat) & (flat != _MISSING)].astype(np.float32))
    if not len(used := flat[flat != 0]):
        return False
    low, high = used[_outliers(len(used))], used[-1 - _outliers(len(used))]
    # A dim photo reaches down towards black, where a sensor's narrow band lies on an offset.
    if high >= dark and high - low >= min(_FAINT * per_level, high / 4):
        return False
    levels = (flat // per_level).clip(0, 255)
    # None merge in an 8-bit picture that was made wider, and a few in the noise of a flat one.
    merged = np.count_nonzero(np.diff(flat)) - np.count_nonzero(np.diff(levels))
    return bool(merged > (0 if high < dark else _FAINT))


def _outliers(count: int) -> int:
    """Returns how many values may be hot pixels. More are a small subject on a plain ground."""
    return max(count // 1000, min(count // 100, 32))


def _are_levels(values: Values) -> bool:
    """Tells whether numbers run from 0 to 255, but for a few outliers and a resize's overshoot."""
    used = values[np.isfinite(values) & (values != 0)]
    if np.count_nonzero((used < -2 * _FAINT) | (used > 255 + 2 * _FAINT)) > len(used) // 1000:
        return False
    return not len(used) or (used.max() > 1 and not _is_squeezed(values, 1, 2 * _FAINT))


def _high_bytes_will_do(image: Image.Image, bit_depth: int | None) -> bool:
    """Tells whether the 8 high bits that Pillow gives of a colour image show its picture."""
    if bit_depth:
        return bit_depth == 16
    pixels: Any = image.load()
    (width, height), bright = image.size, 0
    for x, y in (2, 2), (1, 1), (3, 1), (1, 3), (3, 3):  # in quarters
        bright += _FAINT <= pixels[x * width >> 2, y * height >> 2][1] < 255
        if bright == 2:
            return True
    counts = np.reshape(image.histogram(), (-1, 256))[:3, :255]
    return bool(counts[:, _FAINT:].sum() > _outliers(int(counts.sum())))


def _colors(image: Image.Image, data: Buffer) -> Values | None:
    """Returns all 16 bits of a colour image, or None if Pillow cannot be made to give them.

    Pillow keeps the high bytes, so the file is decoded again as if its byte order were swapped.
    """
    again = pillow_files.open_image(data)
    _, (raw_mode, *_) = decoder_of(again.tile[0])
    if raw_mode == "LA;16B":  # its four bytes pass for the channels of RGBA
        raw_mode, channels = "RGBA", [1, 1, 1]
    elif raw_mode in _LOW_BYTES and _tiff_tag(again, Base.PlanarConfiguration) != 2:
        raw_mode, channels = _LOW_BYTES[raw_mode], [0, 1, 2]
    else:
        return None
    for i, (name, (_, *others)) in enumerate(map(decoder_of, again.tile)):
        again.tile[i] = with_decoder(again.tile[i], name, (raw_mode, *others))
    load_strictly(again, data)
    high, low = np.asarray(image)[..., :3].astype(np.uint16), np.asarray(again)[..., channels]
    return np.asarray(high << 8 | low)


def _tiff_tag(image: Image.Image, tag: int) -> Any:
    """Returns the tag's first value, or None."""
    value = image.tag_v2.get(tag) if isinstance(image, TiffImagePlugin.TiffImageFile) else None
    return value[0] if isinstance(value, tuple) else value
