"""Makes deferred images straight from a file's bytes, for ImageDataset and ImageFolder."""

import os
import struct
from typing import Any

from PIL import Image, PngImagePlugin

from ofpipe import _core
from ofpipe._backends.image_files import pillow_files, png_chunks
from ofpipe._backends.image_files.jpeg_markers import START_OF_IMAGE
from ofpipe._base.limits import limits
from ofpipe._deferred.images import new_image
from ofpipe._deferred.notes import TURN, Note, PixelSource, can_note, is_past_pixel_limit
from ofpipe._deferred.scope import Scope, current
from ofpipe._deferred.torchvision_calls import tensor_of

_PILLOWS_PNG_PLUGIN = PngImagePlugin.PngImageFile, PngImagePlugin._accept
_MOST_BARE_BYTES = 1 << 15
_AFTER_HEADER, _END = 33, 12  # the bytes before and after a bare PNG's pixels
_SIZE_AND_DEPTH = struct.Struct(">16xIIB")


def deferred_file(
    scope: Scope, data: bytes, upright: bool, has_background: bool, as_tensor: bool
) -> Any:
    """Returns an RGB image or its uint8 tensor, or None for a file that the pipeline must take."""
    note = _note_for(scope, data, upright, has_background)
    if note is None:
        scope.counts.images += 1
        scope.counts.add_exit("a file that is no plain JPEG or PNG", is_file=True)
        return None
    if as_tensor:
        return tensor_of(note, divided=False, channels_last=False)
    return new_image(note, {})


def pil_loader(path: Any) -> Any:
    """Replaces torchvision's loader for a small, bare PNG: one with no chunks but its pixels.

    Pillow takes longer to open such a file than the core to decode it, and finds no `info` in it.
    """
    if type(path) is not str or not path.endswith(".png") or not _opens_png_as_usual():
        return NotImplemented
    data, scope = _start_of_file(path), current.scope
    if not scope or _core.native.place_of_png_data(data) != (_AFTER_HEADER, len(data) - _END):
        return NotImplemented
    width, height, depth = _SIZE_AND_DEPTH.unpack_from(data)
    size = width, height
    if depth != 8 or not can_note(size) or is_past_pixel_limit(size):
        return NotImplemented
    source = PixelSource.of_file(scope, data, size)
    return new_image(Note(source, (), size, "RGB"), {}) if source else NotImplemented


def _opens_png_as_usual() -> bool:
    """Tells whether no library has wrapped `Image.open` or registered its own PNG plugin."""
    is_pillows = getattr(Image.open, "__globals__", None) is vars(Image)
    return is_pillows and Image.OPEN.get("PNG") in (None, _PILLOWS_PNG_PLUGIN)


def _start_of_file(path: str) -> bytes:
    """Reads enough for a small file. An error gives no bytes, so that torchvision raises it."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # `open` would take twice as long
        try:
            return os.read(descriptor, _MOST_BARE_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def _note_for(scope: Scope, data: bytes, upright: bool, has_background: bool) -> Note | None:
    if not data.startswith((START_OF_IMAGE, png_chunks.SIGNATURE)):
        return None
    try:
        width, height, orientation = pillow_files.read_header(data, upright)
    except pillow_files.BadImageError:  # the pipeline raises it again, with the record's name
        return None
    size = width, height
    if not can_note(size) or min(size) < 2 or width * height > limits.max_image_pixels:
        return None
    if data.startswith(START_OF_IMAGE) or png_chunks.has_only_colors(data):
        source = PixelSource.of_file(scope, data, size)
    else:
        source = PixelSource.of_alpha_png(scope, data, size, has_background)
    if not source:
        return None
    calls = ((TURN, orientation),) if orientation > 1 else ()
    return Note(source, calls, (height, width) if orientation > 4 else size, "RGB")
