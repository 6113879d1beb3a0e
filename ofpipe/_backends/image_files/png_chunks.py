"""Walks a PNG file's chunks, for what Pillow refuses without need or passes over in silence."""

import struct
import zlib
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from PIL import PngImagePlugin

SIGNATURE = b"\x89PNG\r\n\x1a\n"
BIT_DEPTH = 24  # its offset in the file
_CHUNK_START = struct.Struct(">I4s")
_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_ORIENTATION_KEYS = (b"exif", b"Raw profile type exif", b"XML:com.adobe.xmp")
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
# The first column and row of each pass, and its steps.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)


def without_notes(data: bytes) -> bytes:
    """Returns the file without its text and colour profile, which Pillow refuses if they are large.

    The first text of each kind that may hold the orientation stays, if it is short enough.
    """
    kept, copied, wanted = [], 0, set(_ORIENTATION_KEYS)
    for kind, start, end in _chunks(data):
        if kind in _NOTES and end + 4 <= len(data):
            key, _, text = data[start:end].partition(b"\0")
            if key in wanted and _is_short(kind, text):
                wanted.remove(key)
            else:
                kept.append(data[copied : start - _CHUNK_START.size])
                copied = end + 4
    return b"".join([*kept, data[copied:]]) if kept else data


def has_only_colors(data: bytes) -> bool:
    """Tells whether a file is a PNG of up to 8 bits, with neither alpha nor transparent colours."""
    if not data.startswith(SIGNATURE) or len(data) <= BIT_DEPTH + 1:
        return False
    early = takewhile(b"IDAT".__ne__, (kind for kind, _, _ in _chunks(data)))
    return data[BIT_DEPTH] <= 8 and not data[BIT_DEPTH + 1] & 4 and b"tRNS" not in early


def has_late_orientation(data: bytes) -> bool:
    """Tells whether a chunk after the first of the pixels may hold an orientation."""
    late = dropwhile(lambda chunk: chunk[0] != b"IDAT", _chunks(data))
    return any(
        kind == b"eXIf" or (kind in _NOTES and data.startswith(_ORIENTATION_KEYS, start))
        for kind, start, _ in late
    )


def has_all_rows(data: bytes) -> bool:
    """Tells whether a file that Pillow has opened holds all its rows. May raise zlib.error."""
    chunks = list(_chunks(data))
    header = next(start for kind, start, _ in chunks if kind == b"IHDR")
    width, height, depth, color, _, _, interlaced = struct.unpack_from(">II5B", data, header)
    missing = 0
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            row_bytes = 1 + (columns * depth * _CHANNELS[color] + 7) // 8
            missing += len(range(top, height, down)) * row_bytes
    stream = b"".join(data[start:end] for kind, start, end in chunks if kind == b"IDAT")
    return _inflated_size(stream, missing) == missing


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yields each chunk's kind, and the offsets at which its body starts and ends."""
    at, kind = len(SIGNATURE), b""
    while kind != b"IEND" and at + _CHUNK_START.size <= len(data):
        length, kind = _CHUNK_START.unpack_from(data, at)
        start = at + _CHUNK_START.size
        yield kind, start, start + length
        at = start + length + 4


def _is_short(kind: bytes, text: bytes) -> bool:
    """Tells whether a text chunk's body, less its key, is within Pillow's limits."""
    if kind == b"tEXt" or (kind == b"iTXt" and text.startswith(b"\0")):
        return len(text) <= PngImagePlugin.MAX_TEXT_MEMORY // 4
    stream = text[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else text[1:]
    try:
        return _inflated_size(stream, most := PngImagePlugin.MAX_TEXT_CHUNK) < most
    except zlib.error:
        return False


def _inflated_size(stream: bytes, most: int) -> int:
    """Counts the bytes that a zlib stream gives, up to `most`, in bounded memory."""
    inflater, size, step = zlib.decompressobj(), 0, 1 << 12
    for start in range(0, len(stream), step):
        if size >= most or inflater.eof:
            break
        size += len(inflater.decompress(stream[start : start + step], most - size))
    return size
