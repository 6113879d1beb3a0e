"""Turns the forms in which Python holds an image into the bytes of a file."""

import io
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ofpipe._base.errors import DataError
from ofpipe._listing.file_sets import file_status, read_file
from ofpipe._listing.names import is_image_name
from ofpipe._listing.tables.roots import Root
from ofpipe._listing.unreadable import raise_if_machine_fault

IMAGE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}", re.S)
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_CHANNELS = (1, 3, 4)


def is_picture(value: Any) -> bool:
    """Tells whether a value is an image whatever its key: Pillow's, or Hugging Face's pair."""
    is_pair = isinstance(value, Mapping) and "bytes" in value and set(value) <= {"bytes", "path"}
    return is_pair or isinstance(value, Image.Image)


def may_be_image(value: Any) -> bool:
    is_path = isinstance(value, str | os.PathLike) and is_image_name(os.fspath(value))
    return is_path or is_picture(value) or isinstance(value, bytes | bytearray | memoryview)


def is_image(value: Any) -> bool:
    """Tells whether a value is surely an image, and not a label that is given as bytes."""
    return bool(IMAGE_START.match(value)) if isinstance(value, bytes) else is_picture(value)


def file_of(value: Any, root: Root) -> tuple[bytes, str | None]:
    """Returns the bytes, and the file's name if it has one. Pixels are saved without loss."""
    if isinstance(value, list | tuple) and len(value) == 1:  # as OFRecordDataset gives it
        value = value[0]
    if isinstance(value, Mapping) and value.get("bytes") is not None:
        return bytes(value["bytes"]), value.get("path")
    if isinstance(value, Mapping):
        value = value.get("path")
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), None
    if isinstance(value, str | os.PathLike):
        name = root.find(os.fspath(value)) or os.fspath(value)
        if fault := file_status(root.path(name)).fault:
            raise DataError(fault, filename=name)
        return read_file(root.path(name)), name
    if isinstance(value, Image.Image):
        name = getattr(value, "filename", None) or None
        return _encoded(value), name and os.fsdecode(name)
    if not hasattr(value, "__array__"):
        raise DataError(f"not an image: it is {value!r:.80}")
    pixels = np.asarray(value)
    if pixels.dtype == np.uint8 and pixels.ndim == 1:
        return pixels.tobytes(), None
    if pixels.ndim == 3 and pixels.shape[0] in _CHANNELS and pixels.shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)  # as torch has them
    has_channels = pixels.shape[2:] in ((), (1,), (3,), (4,))
    if pixels.dtype != np.uint8 or not pixels.size or not has_channels:
        raise DataError(f"pixels must be uint8 images, not {pixels.dtype} of shape {pixels.shape}")
    return _encoded(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)), None


def _encoded(image: Image.Image) -> bytes:
    source, file = getattr(image, "fp", None), io.BytesIO()
    try:
        # Until Pillow has decoded a file, nothing can have changed its pixels.
        is_untouched = getattr(image, "tile", None) and not getattr(image, "decoderconfig", None)
        if source and is_untouched and image.tell() == 0:
            source.seek(0)
            return bytes(source.read())
        if image.mode in _PNG_MODES:
            image.save(file, "PNG", exif=image.getexif(), compress_level=1)
        else:
            image.save(file, "TIFF", compression="tiff_adobe_deflate")
    except (OSError, ValueError) as error:
        raise_if_machine_fault(error, getattr(image, "filename", ""))
        raise DataError(f"Pillow cannot read or save the image: {error}") from error
    return file.getvalue()
