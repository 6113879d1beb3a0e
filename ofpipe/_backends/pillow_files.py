"""Opens and decodes one image file with Pillow, refusing what Pillow would fill in or misread."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from ofpipe._backends import jpeg_markers
from ofpipe._base.encoded import Buffer
from ofpipe._base.errors import printable
from ofpipe._base.limits import limits
from ofpipe._sources.samples import CAUSES, Status

_MACHINE_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO, errno.ESTALE)
_JPEG_START = b"\xff\xd8\xff"
_UNDECODED = {"L": 128, "RGB": (128, 128, 128), "CMYK": (127, 127, 127, 127)}
# Two continuations with no bit in common; neither holds a marker.
_FILLERS = (b"\x5a\x33\x96" * 32, b"\xa5\xcc\x69" * 32)


class BadImageError(Exception):
    """Its message is the cause."""


def read_header(data: Buffer, with_orientation: bool) -> tuple[int, int, int]:
    """Width, height and EXIF orientation; the last is 0 unless it was asked for."""
    with explained(data):
        image = _open(data)
        return *image.size, _orientation(image) if with_orientation else 0


def decode(data: Buffer, gray: bool = False) -> Image.Image:
    """The first frame as stored, in mode RGB or L. With `gray`, always L: a JPEG's own luma."""
    with explained(data):
        data = bytes(data)
        image = _decode_jpeg(data, gray) if data.startswith(_JPEG_START) else _load(data, gray)
        if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))  # convert() clips
        if image.mode == "L" or (image.mode == "RGB" and not gray):
            return image
        image.info.pop("transparency", None)  # alpha is dropped; Pillow would warn of it
        return image.convert("L" if gray else "RGB")


@cache
def _formats() -> list[str]:
    Image.init()
    others = [name for name in Image.ID if name not in ("JPEG", "PNG", "EPS")]
    return ["JPEG", "PNG", *others]  # no EPS: reading it runs a PostScript interpreter


def _open(data: Buffer) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(data), formats=_formats())


def _load(data: bytes, gray: bool) -> ImageFile.ImageFile:
    return _loaded(_open(data), len(data), gray)


def _loaded(image: ImageFile.ImageFile, size: int, gray: bool) -> ImageFile.ImageFile:
    if image.format in ("JPEG", "MPO"):
        image.decodermaxblock = size  # one call without the GIL, not one per 64 kB
        if gray:
            image.draft("L", None)
    image.load()
    return image


def _decode_jpeg(data: bytes, gray: bool) -> Image.Image:
    opened = _open(data)
    structure = None
    if data.count(b"\xff\xda") > limits.max_jpeg_scans or not data.endswith(
        jpeg_markers.END_OF_IMAGE
    ):
        structure = _checked_structure(data)
    if structure and not structure.has_end_marker:
        if structure.unfinished:
            raise BadImageError("truncated: the JPEG's later scans are missing")
        if structure.is_arithmetic:  # its scans may stop early by design, so a cut cannot be told
            raise BadImageError("truncated: the arithmetic-coded JPEG has no end marker")
        return _decode_if_scan_is_whole(data, structure, gray)
    image = _loaded(opened, len(data), gray)
    # libjpeg leaves mid-gray what a scan does not reach. Only then is the costly test needed.
    if image.getpixel((image.width - 1, image.height - 1)) == _UNDECODED.get(image.mode):
        structure = structure or _checked_structure(data)
        if not structure.is_arithmetic:
            _decode_if_scan_is_whole(data, structure, gray)
    return image


def _checked_structure(data: bytes) -> jpeg_markers.Structure:
    structure = jpeg_markers.read_structure(data, limits.max_jpeg_scans)
    if structure.scan_count > limits.max_jpeg_scans:
        raise BadImageError(limits.refusal("max_jpeg_scans", "the JPEG has too many scans"))
    return structure


def _decode_if_scan_is_whole(
    data: bytes, structure: jpeg_markers.Structure, gray: bool
) -> Image.Image:
    """A whole scan gives the same pixels whatever follows it; a cut one reads on."""
    start = data[: structure.last_scan_end].rstrip(b"\xff")
    # The restart marker that is due lets a scan read on that was cut between two intervals.
    restarts = [b"", *(bytes([0xFF, 0xD0 + number]) for number in range(8))]
    endings = [b"", *(filler.join(restarts) + filler for filler in _FILLERS)]
    images = (_load(start + ending + jpeg_markers.END_OF_IMAGE, gray) for ending in endings)
    first = next(images)
    pixels = first.tobytes()
    if any(image.tobytes() != pixels for image in images):
        raise BadImageError(CAUSES[Status.TRUNCATED_SCAN])
    return first


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these as it loads them
        return 1
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except MemoryError:
        raise
    except Exception:  # unreadable EXIF is no reason to lose the pixels
        return 1
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


@contextmanager
def explained(data: Buffer) -> Iterator[None]:
    try:
        yield
    except (BadImageError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise BadImageError(_why_unidentified(bytes(data[:32]))) from error
    except Image.DecompressionBombError as error:
        raise BadImageError(
            f"too many pixels: {error} (raise PIL.Image.MAX_IMAGE_PIXELS if that is right)"
        ) from error
    except Exception as error:  # Pillow's decoders raise many kinds
        if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:  # as it imports a plugin
            raise
        if "out of memory" in str(error):
            raise MemoryError(str(error)) from error
        kind = "truncated" if "truncated" in str(error).lower() else "corrupt"
        raise BadImageError(f"{kind}: {error or type(error).__name__}") from error


def _why_unidentified(start: bytes) -> str:
    if not start:
        return "empty file: the image has no bytes"
    if start.startswith(_JPEG_START):
        return "the JPEG's header is truncated, corrupt or of a kind that Pillow does not read"
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "not an image: it is HTML text"
    return f"not an image that Pillow reads: it starts with '{printable(start[:16])}'"
