"""Takes over a JPEG or PNG file that Pillow has opened, at the call that would decode it."""

import io
import weakref
from typing import Any

from PIL.JpegImagePlugin import JpegImageFile
from PIL.MpoImagePlugin import MpoImageFile
from PIL.PngImagePlugin import PngImageFile

from ofpipe import _core
from ofpipe._base.pillow_version import PILLOW_VERSION
from ofpipe._deferred.notes import CHANNELS, Note, PixelSource, RawPngNote, can_note
from ofpipe._deferred.scope import Scope, current

IM = "_im" if PILLOW_VERSION >= (11, 0) else "im"  # the attribute that holds the pixels
_JPEG_TYPES = JpegImageFile, MpoImageFile
FILE_TYPES = *_JPEG_TYPES, PngImageFile
_CHECKSUM_BYTES = 4  # at the end of a PNG's chunk


def take_file(image: Any) -> Note | None:
    """Reads and checks the file, and leaves the image as loaded, with a note for its pixels."""
    own, scope, file = image.__dict__, current.scope, image.fp
    if scope is None or "_is_doubtful" in own or len(image.tile) != 1 or _is_drafted(image):
        return None
    size, is_png = image.size, type(image) is PngImageFile
    # From Pillow 13.1 on, the tile has no extents.
    if image.tile[0][1] not in (None, (0, 0, *size)) or not can_note(size):
        return None
    if not isinstance(file, io.IOBase) or file.closed:
        return None
    if not (note := _png_note(scope, image) if is_png else _jpeg_note(scope, image)):
        own["_is_doubtful"] = True  # so that it is not checked again before Pillow loads it
        return None
    own["_note"] = note
    del own[IM]
    image.tile, image.readonly, image.map = [], 0, None
    scope.images.append(weakref.ref(image))
    if is_png:
        image.load_end()  # which reads the chunks after the pixels, and may raise as it does
    image.fp = None
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        file.close()
    return note


def _jpeg_note(scope: Scope, image: Any) -> Note | None:
    (decoder, _, offset, arguments), mode = image.tile[0], image.mode
    is_usual_tile = (decoder, offset, arguments) == ("jpeg", 0, (mode, ""))
    if not is_usual_tile or CHANNELS.get(mode) != image.layers:
        return None
    source = (data := _read(image)) and PixelSource.of_file(scope, data, image.size)
    return Note(source, (), image.size, mode) if source else None


def _png_note(scope: Scope, image: Any) -> Note | None:
    (decoder, _, offset, raw_mode), size, mode = image.tile[0], image.size, image.mode
    # A text chunk may have any name, and Pillow would act on this one.
    if decoder != "zip" or "interlace" in image.info or not (data := _read(image)):
        return None
    if not hasattr(image, "_PngImageFile__prepare_idat"):  # this Pillow reads in another way
        return None
    start, end = _core.native.place_of_png_data(data)
    if start + 8 != offset or not (source := PixelSource.of_file(scope, data, size)):
        return None
    image.fp.seek(end - _CHECKSUM_BYTES)
    image._PngImageFile__idat = 0  # the bytes of that chunk that are left to read
    if mode in CHANNELS:
        return Note(source, (), size, mode)
    return RawPngNote(source, size, mode, raw_mode)


def _read(image: Any) -> bytes:
    """Returns the whole file, or no bytes if Pillow would not read all of it."""
    length = image.fp.seek(0, io.SEEK_END)  # so that a buffered file is copied only once
    image.fp.seek(0)
    data = image.fp.read(length) if _would_read_all(image, length) else None
    return data if type(data) is bytes else b""


def _would_read_all(image: Any, length: int) -> bool:
    """Tells whether Pillow sees the file's length, as 13.1.0 does not for gzip and tar files."""
    is_plain = type(file := image.fp) is io.BufferedReader and type(file.raw) is io.FileIO
    if is_plain or type(file) is io.BytesIO or not hasattr(image, "_get_fp_length"):
        return True
    try:
        return bool(image._get_fp_length() >= length)
    except Exception:
        return False


def _is_drafted(image: Any) -> bool:
    """Tells whether `draft`, which `thumbnail` calls, has asked for a smaller decode."""
    return image.decoderconfig not in ((), (1, 0))


def count_slow_file(scope: Scope, image: Any) -> None:
    """Counts a file that Pillow is about to decode."""
    vars(image).pop("_is_doubtful", None)
    scope.counts.images += 1
    if type(image) is PngImageFile:
        scope.counts.add_exit("an unusual or damaged PNG", is_file=True)
    elif type(image) not in _JPEG_TYPES:
        scope.counts.add_exit(str(image.format), is_file=True)
    elif _is_drafted(image):
        scope.counts.add_exit("Image.draft")
    elif not isinstance(image.fp, io.IOBase):
        scope.counts.add_exit(f"reading from {type(image.fp).__name__}")
    else:
        scope.counts.add_exit("an unusual or damaged JPEG", is_file=True)
