"""Deferred images straight from the bytes of a file, for ImageDataset."""

from typing import Any

from ofpipe._backends import pillow_files, png_chunks
from ofpipe._backends.jpeg_markers import START_OF_IMAGE
from ofpipe._base.limits import limits
from ofpipe._deferred.exits import exit_here
from ofpipe._deferred.images import new_image
from ofpipe._deferred.notes import TURN, Calls, Note, Source, can_note
from ofpipe._deferred.scope import Scope
from ofpipe._deferred.torchvision_calls import tensor_of


def deferred_file(scope: Scope, data: bytes, upright: bool, as_tensor: bool) -> Any:
    """Gives an RGB image, or its uint8 tensor, or None for a file that is left to the pipeline."""
    note = _note_for(scope, data, upright)
    if note is None:
        scope.tally.images += 1
        scope.tally.exits[exit_here("a file that is no plain JPEG or PNG", is_file=True)] += 1
        return None
    if as_tensor:
        return tensor_of(note, divided=False, channels_last=False)
    return new_image(note, {})


def _note_for(scope: Scope, data: bytes, upright: bool) -> Note | None:
    if not data.startswith(START_OF_IMAGE) and not png_chunks.has_only_colors(data):
        return None
    try:
        width, height, orientation = pillow_files.read_header(data, upright)
    except pillow_files.BadImageError:  # the pipeline raises it again, with the record's name
        return None
    is_usual = can_note((width, height)) and min(width, height) > 1
    if not is_usual or width * height > limits.max_image_pixels:
        return None
    if not (source := Source.of_file(scope, data, (width, height))):
        return None
    calls: Calls = ((TURN, orientation),) if orientation > 1 else ()
    return Note(source, calls, (height, width) if orientation > 4 else (width, height), "RGB")
