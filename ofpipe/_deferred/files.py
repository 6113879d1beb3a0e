"""Deferred images straight from the bytes of a file, for ImageDataset and ImageFolder."""

import os
import struct
from typing import Any

from PIL import Image, PngImagePlugin

from ofpipe import _core
from ofpipe._backends.pillow import pillow_files, png_chunks
from ofpipe._backends.pillow.jpeg_markers import START_OF_IMAGE
from ofpipe._base.limits import limits
from ofpipe._deferred.exits import exit_here
from ofpipe._deferred.images import new_image
from ofpipe._deferred.notes import TURN, Calls, Note, Source, can_note, is_past_pixel_limit
from ofpipe._deferred.scope import Scope, current
from ofpipe._deferred.torchvision_calls import tensor_of

_PNG = PngImagePlugin.PngImageFile, PngImagePlugin._accept
_SMALL = 1 << 15
_AFTER_HEADER, _END = 33, 12  # the bytes before and after a bare PNG's pixels
_SIZE_AND_DEPTH = struct.Struct(">16xIIB")


def deferred_file(
    scope: Scope, data: bytes, upright: bool, has_background: bool, as_tensor: bool
) -> Any:
    """Gives an RGB image, or its uint8 tensor, or None for a file that is left to the pipeline."""
    note = _note_for(scope, data, upright, has_background)
    if note is None:
        scope.tally.images += 1
        scope.tally.exits[exit_here("a file that is no plain JPEG or PNG", is_file=True)] += 1
        return None
    if as_tensor:
        return tensor_of(note, divided=False, channels_last=False)
    return new_image(note, {})


def pil_loader(path: Any) -> Any:
    """Stands for torchvision's, for a small PNG that takes Pillow longer to open than us to decode.

    The file must have only pixels, so that its image has no `info`.
    """
    is_pillows = getattr(Image.open, "__globals__", None) is vars(Image)  # some libraries wrap it
    is_usual = is_pillows and Image.OPEN.get("PNG", _PNG) == _PNG
    if not is_usual or type(path) is not str or not path.endswith(".png"):
        return NotImplemented
    data, scope = _start_of_file(path), current.scope
    if not scope or _core.native.place_of_png_data(data) != (_AFTER_HEADER, len(data) - _END):
        return NotImplemented
    width, height, depth = _SIZE_AND_DEPTH.unpack_from(data)
    size = width, height
    if depth != 8 or not can_note(size) or is_past_pixel_limit(size):
        return NotImplemented
    source = Source.of_file(scope, data, size)
    return new_image(Note(source, (), size, "RGB"), {}) if source else NotImplemented


def _start_of_file(path: str) -> bytes:
    """Gives nothing if that fails, which leaves the error to torchvision's own try."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # `open` would take twice as long
        try:
            return os.read(descriptor, _SMALL)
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
    is_usual = can_note((width, height)) and min(width, height) > 1
    if not is_usual or width * height > limits.max_image_pixels:
        return None
    if data.startswith(START_OF_IMAGE) or png_chunks.has_only_colors(data):
        source = Source.of_file(scope, data, (width, height))
    else:
        source = Source.of_alpha_png(scope, data, (width, height), has_background)
    if not source:
        return None
    calls: Calls = ((TURN, orientation),) if orientation > 1 else ()
    return Note(source, calls, (height, width) if orientation > 4 else (width, height), "RGB")
