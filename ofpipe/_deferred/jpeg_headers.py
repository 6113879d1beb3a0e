"""Opens a JPEG file by reusing what Pillow has parsed from an earlier, equal header.

Pillow parses a header in Python, which takes longer than the core needs for a small photo. The
headers of a dataset mostly differ only in the size and in the Huffman tables, which Pillow skips.
"""

import io
from functools import lru_cache
from typing import Any, NamedTuple

from PIL import Image, JpegImagePlugin

from ofpipe._deferred.notes import is_past_pixel_limit
from ofpipe._deferred.opened_files import IM
from ofpipe._deferred.scope import in_scope

_MOST_BYTES = 1024
_HUFFMAN_TABLE, _SCAN = 0xC4, 0xDA
_FRAMES = 0xC0, 0xC1, 0xC2
# Reading these gives no warning, and nothing that depends on their offset in the file: JFIF's and
# Adobe's segments, quantization tables, the restart interval and comments.
_PLAIN = {0xE0, 0xEE, 0xDB, 0xDD, 0xFE, _SCAN}


class _ParsedHeader(NamedTuple):
    """Holds the attributes that Pillow sets, grouped by how deep a copy each needs."""

    constants: dict[str, Any]
    containers: dict[str, Any]
    quantization: dict[int, list[int]]
    tile: Any


def open_jpeg(self: Any) -> Any:
    """Replaces `JpegImageFile._open`."""
    # Seeking a frame of an MPO file comes here too.
    file, is_new = self.fp, self.__dict__.get(IM, False) is None and not self.info
    if not is_new or type(file) not in (io.BufferedReader, io.BytesIO) or not file.seekable():
        return NotImplemented
    head = file.read(_MOST_BYTES)
    common, size, end = _split(head)
    if is_past_pixel_limit(size) or not (known := common and _parsed(common)):
        file.seek(-len(head), io.SEEK_CUR)
        return NotImplemented
    file.seek(end - len(head), io.SEEK_CUR)
    (constants, containers, tables, tile), own = known, self.__dict__
    own.update(constants)
    for name, container in containers.items():
        own[name] = container.copy()
    own["quantization"] = {number: table[:] for number, table in tables.items()}
    extents = tile[1] and (0, 0, *size)  # None from Pillow 13.1 on
    tile = tuple.__new__(type(tile), (tile[0], extents, *tile[2:]))  # a named tuple from 11.0 on
    own["_size"], own["tile"] = size, [tile]
    return None


def _split(head: bytes) -> tuple[bytes, tuple[int, int], int]:
    """Returns the header without its size and Huffman tables, that size, and the header's length.

    The first is empty unless the header has only plain segments, and all of them lie in `head`.
    """
    kept, size, end, last = [head[:2]], (0, 0), 2, len(head) - 9
    while end <= last and head[end] == 0xFF:
        start, marker = end, head[end + 1]
        end += 2 + head[end + 2] * 256 + head[end + 3]
        if marker == _HUFFMAN_TABLE and end >= start + 4:
            continue
        if marker in _PLAIN:
            kept.append(head[start:end])
            if marker == _SCAN and end <= len(head):
                return b"".join(kept), size, end
        elif marker in _FRAMES and end > start + 9 and size == (0, 0):
            size = head[start + 7] << 8 | head[start + 8], head[start + 5] << 8 | head[start + 6]
            kept += head[start : start + 5], b"\0\1\0\1", head[start + 9 : end]
        else:
            break
    return b"", size, end


@lru_cache(maxsize=512)
def _parsed(header: bytes) -> _ParsedHeader | None:
    """Has Pillow parse a header. Returns None if that fails, so that the real file raises."""
    image: Any = Image.Image.__new__(JpegImagePlugin.JpegImageFile)
    vars(image).update({"fp": io.BytesIO(header), "info": {}, IM: None})
    try:
        in_scope(None, image._open)
        own = vars(image)
        (tile,), tables, rest = own.pop("tile"), own.pop("quantization"), own.pop("fp").read()
        containers = {name: own.pop(name) for name in [*own] if type(own[name]) in (list, dict)}
        for each in own, *containers.values():  # raises if a shallow copy would share something
            hash(tuple(each.values() if type(each) is dict else each))
        return None if rest else _ParsedHeader(own, containers, tables, tile)
    except Exception:
        return None
