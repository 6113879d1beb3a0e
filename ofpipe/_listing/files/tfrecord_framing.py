"""Reads TFRecord's frames: a 64-bit length, its checksum, the bytes, and their checksum."""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._listing.files import entries
from ofpipe._records.framing import too_long

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")


def _masked_checksum(data: bytes) -> int:
    value = checksum(data)
    return ((value >> 15 | value << 17) + 0xA282EAD8) & 0xFFFFFFFF


def starts_with_frame(start: bytes) -> bool:
    if len(start) < _HEADER.size:
        return False
    return bool(_HEADER.unpack_from(start)[1] == _masked_checksum(start[:8]))


def scan(stream: BinaryIO, name: str) -> Iterator[tuple[int, int]]:
    """Yields the offset and size of each frame's body, which is its bytes with their checksum.

    It reads only the headers, and seeks only forward. Raises DataError where the framing breaks.
    """
    offset = number = 0
    while header := stream.read(_HEADER.size):
        cause = None
        if len(header) < _HEADER.size:
            cause = f"truncated: the file ends inside the record's length, at byte {offset:,}"
        elif not starts_with_frame(header):
            cause = f"corrupt: the checksum of the record's length is wrong, at byte {offset:,}"
        elif (length := _HEADER.unpack(header)[0]) > limits.max_record_bytes:
            cause = too_long(length)
        else:
            start, size = offset + _HEADER.size, length + _FOOTER.size
            offset = start + size
            stream.seek(offset - 1)
            if not stream.read(1):
                cause = f"truncated: the file ends inside the record's {length:,} bytes"
        if cause:
            raise DataError(cause, part=name, record=number)
        yield start, size
        number += 1


def payload(body: bytes) -> bytes:
    """Returns the bytes of a body that `scan` found. Raises DataError for a wrong checksum."""
    data = body[: -_FOOTER.size]
    if body[-_FOOTER.size :] != _FOOTER.pack(_masked_checksum(data)):
        raise DataError("corrupt: the record's checksum is wrong")
    return data


def unpacker_for(start: bytes) -> Callable[[Any], Any] | None:
    """Returns the decompressor for a file with this start, if any. TensorFlow also writes zlib."""
    if starts_with_frame(start) or entries.is_tar(start):
        return None
    # zlib has no magic number, only a method and a check of its first two bytes (RFC 1950).
    is_zlib = len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0
    return _Inflater if is_zlib else entries.unpacker_for(start)


class _Inflater:
    """Reads and seeks forward in a zlib stream, for which the zlib module has no file object."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._state, self._position = stream, zlib.decompressobj(), 0

    def seek(self, offset: int) -> None:
        self.read(offset - self._position)

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            state = self._state
            packed = state.unused_data or state.unconsumed_tail or self._stream.read(1 << 16)
            if state.eof and not packed:
                break
            if state.eof:  # several files were joined end to end
                self._state = zlib.decompressobj()
            more = self._state.decompress(packed, size - len(data))
            data += more
            if not (packed or more or self._state.eof):
                raise EOFError("the compressed data ends before its end marker")
        self._position += len(data)
        return bytes(data)
