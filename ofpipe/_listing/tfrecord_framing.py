"""A TFRecord file is a run of frames: a 64-bit length, its checksum, the bytes, their checksum."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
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
    """The offset and size of each frame's body, which is its bytes with their checksum.

    Reads only the headers, and seeks only forward. Raises DataError where the framing breaks.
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
    """The bytes of a body that `scan` found. Raises DataError if their checksum is wrong."""
    data = body[: -_FOOTER.size]
    if body[-_FOOTER.size :] != _FOOTER.pack(_masked_checksum(data)):
        raise DataError("corrupt: the record's checksum is wrong")
    return data
