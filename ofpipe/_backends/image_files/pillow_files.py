"""Opens and decodes one image file with Pillow, refusing what Pillow would fill in or misread."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from ofpipe import _core
from ofpipe._backends.image_files import jpeg_markers, png_chunks
from ofpipe._backends.image_files.jpeg_markers import END_OF_IMAGE
from ofpipe._backends.image_files.strict_loading import load_strictly
from ofpipe._base.encoded import Buffer
from ofpipe._base.errors import printable
from ofpipe._base.limits import limits, scan_limit
from ofpipe._sources.samples import CAUSES, Status

_MACHINE_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO, errno.ESTALE)
_JPEG_START = b"\xff\xd8\xff"
_JPEG_XL_STARTS = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_RESTARTS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]
# Two continuations of a scan with no bit in common. Neither holds a marker.
_FILLERS = (b"\x5a\x33\x96" * 32, b"\xa5\xcc\x69" * 32)

_HEIF_ADVICE = (
    "install pillow-heif, and call pillow_heif.register_heif_opener() first or run "
    "`ofpipe --plugin pillow_heif.HeifImagePlugin ...`"
)


class BadImageError(Exception):
    """Says that an image file cannot be decoded, and why."""


class UnclearImageError(BadImageError):
    """Says that a good file shows no picture without the argument that the message names."""


def read_header(data: Buffer, with_orientation: bool) -> tuple[int, int, int]:
    """Returns the width, the height and the EXIF orientation, which is 0 unless it is asked for."""
    with translate_errors(data):
        image = open_image(data)
        return *image.size, _orientation(image, data) if with_orientation else 0


def load(data: bytes, gray: bool, is_checked: bool, with_core: bool) -> Image.Image:
    """Returns the first frame in the file's own mode. Its errors need `translate_errors`.

    With `gray`, a JPEG gives its luma. `is_checked` says that the core has walked its scan.
    """
    if not data.startswith(_JPEG_START):
        return load_whole(data, with_core)
    image = _open_jpeg(data, gray)
    if is_checked and data.endswith(END_OF_IMAGE):
        return load_strictly(image, data)
    return _load_unchecked_jpeg(image, data, gray)


def open_image(data: Buffer) -> ImageFile.ImageFile:
    """Opens any format that Pillow has a plugin for. Its errors need `translate_errors`."""
    if data[:8] == png_chunks.SIGNATURE:
        return Image.open(io.BytesIO(png_chunks.without_notes(bytes(data))), formats=["PNG"])
    Image.init()
    # No EPS: reading it runs a PostScript interpreter.
    others = [name for name in Image.ID if name not in ("JPEG", "EPS")]
    return Image.open(io.BytesIO(data), formats=["JPEG", *others])


def load_whole(data: bytes, with_core: bool = True) -> ImageFile.ImageFile:
    """Decodes a file that is no JPEG, and refuses it where Pillow would leave rows black.

    With `with_core`, the core inflates and unfilters a PNG, and Pillow only unpacks it.
    """
    image = open_image(data)
    if cause := limits.refusal_of_size(*image.size):
        raise BadImageError(cause)
    if with_core and image.format == "PNG" and _load_in_core(image, data):
        return image
    if image.format == "TIFF" and _tiled_pixels(image) < image.width * image.height:
        raise BadImageError("truncated: the TIFF's strips end before the last row")
    width, height = image.size
    require_size(load_strictly(image, data), width, height)
    if image.format == "PNG" and _may_lack_rows(image) and not png_chunks.has_all_rows(data):
        raise BadImageError("truncated: the PNG's data ends before the last row")
    return image


def _may_lack_rows(png: Image.Image) -> bool:
    """Tells whether the row that comes last is black. If interlaced, that is the last odd one."""
    y = (png.height - 2) | 1 if png.info.get("interlace") else png.height - 1
    return y < 0 or not png.crop((0, y, png.width, y + 1)).tobytes().strip(b"\0")


def require_size(image: Image.Image, width: int, height: int) -> None:
    if image.size != (width, height):
        raise BadImageError(f"corrupt: the image is not {width} x {height}, as its header says")


def _load_in_core(png: Any, data: bytes) -> bool:
    """Fills an opened PNG with rows from the core, or returns False to leave it to Pillow."""
    if not (engine := _core.inline_engine()) or (rows := engine.get().png_rows(data, b"")) is None:
        return False
    _, _, _, raw_mode = png.tile.pop()
    png.im = Image.frombytes(png.mode, png.size, rows, "raw", raw_mode).im
    png.load()  # which applies the palette
    return True


def _tiled_pixels(image: ImageFile.ImageFile) -> int:
    boxes = [extents or (0, 0, *image.size) for _, extents, *_ in image.tile]
    return sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)


def _open_jpeg(data: bytes, gray: bool) -> ImageFile.ImageFile:
    image = open_image(data)
    image.decodermaxblock = len(data)  # one call without the GIL, not one per 64 kB
    if gray:
        image.draft("L", None)
    return image


def _load_unchecked_jpeg(image: ImageFile.ImageFile, data: bytes, gray: bool) -> Image.Image:
    """Decodes an opened JPEG, unless it lacks scans or blocks, which libjpeg would make up."""
    structure = jpeg_markers.read_structure(data, limits.max_jpeg_scans)
    if structure.scan_count > limits.max_jpeg_scans:
        raise BadImageError(limits.refusal("max_jpeg_scans", "the JPEG has too many scans"))
    if structure.unfinished:
        raise BadImageError("truncated: the JPEG's later scans are missing")
    if structure.is_arithmetic:  # its scans may stop early by design, so a cut cannot be told
        if not structure.has_end_marker:
            raise BadImageError("truncated: the arithmetic-coded JPEG has no end marker")
        return load_strictly(image, data)
    engine = _core.inline_engine()
    status = engine.get().check_scans(data, scan_limit()) if engine else Status.OPEN
    if status == Status.TRUNCATED_SCAN:
        raise BadImageError(CAUSES[Status.TRUNCATED_SCAN])
    if status == Status.DONE and structure.has_end_marker:
        return load_strictly(image, data)
    scans = data[: structure.last_scan_end].rstrip(b"\xff")

    def load_with(ending: bytes) -> Image.Image:
        return load_strictly(_open_jpeg(scans + ending + END_OF_IMAGE, gray), data)

    if status == Status.DONE:
        return load_with(b"")
    # A whole scan gives the same pixels whatever follows it, and a cut one reads on. If it was cut
    # between two intervals, it needs the restart marker that is due for that.
    first, second = (load_with(filler.join([b"", *_RESTARTS, b""])) for filler in _FILLERS)
    if first.tobytes() != second.tobytes():
        raise BadImageError(CAUSES[Status.TRUNCATED_SCAN])
    return first


def _orientation(image: Image.Image, data: Buffer) -> int:
    if image.format == "TIFF":  # Pillow turns these as it loads them
        return 1
    # A PNG's own method decodes the file, for the sake of chunks that seldom follow the pixels.
    is_known = image.format == "PNG" and not png_chunks.has_late_orientation(bytes(data))
    exif_of = Image.Image.getexif if is_known else type(image).getexif
    try:
        value = exif_of(image).get(ExifTags.Base.Orientation)
    except MemoryError:
        raise
    except Exception:  # unreadable EXIF is no reason to lose the pixels
        return 1
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


@contextmanager
def translate_errors(data: Buffer) -> Iterator[None]:
    """Turns Pillow's errors about the file into a BadImageError, and lets machine faults pass."""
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
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS:
        return f"a HEIF image that is damaged, or for which Pillow has no plugin: {_HEIF_ADVICE}"
    if start.startswith(_JPEG_XL_STARTS):
        return "a JPEG XL image that is damaged, or for which Pillow has no plugin registered"
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "not an image: it is HTML text"
    return f"not an image that Pillow reads: it starts with '{printable(start[:16])}'"
