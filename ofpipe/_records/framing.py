"""Frames the records of a part: each is a 64-bit length and then that many bytes."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits

LENGTH = struct.Struct("<q")


def frame(payload: bytes) -> bytes:
    if len(payload) > limits.max_record_bytes:
        raise ValueError(too_long(len(payload)))
    return LENGTH.pack(len(payload)) + payload


def too_long(length: int) -> str:
    """Returns the message that refuses a record of this length."""
    return limits.refusal("max_record_bytes", f"the record has {length:,} bytes")


def scan(file: BinaryIO, size: int, name: str) -> Iterator[int]:
    """Yields the size of each record with its length field, from a part of `size` bytes."""
    offset = record = 0
    while offset < size:
        file.seek(offset)
        field = file.read(LENGTH.size)
        room = size - offset - LENGTH.size
        if len(field) < LENGTH.size:
            cause = f"truncated: the part ends inside the record's length, at byte {offset:,}"
        elif (length := LENGTH.unpack(field)[0]) <= 0:
            cause = f"the record's length is {length}, at byte {offset:,}; it must be above 0"
        elif length > room:
            cause = f"truncated: the record's length is {length:,}, but {room:,} bytes are left"
        elif length > limits.max_record_bytes:
            cause = too_long(length)
        else:
            yield LENGTH.size + length
            offset, record = offset + LENGTH.size + length, record + 1
            continue
        if record == 0:
            cause += " (is this an OFRecord file?)"
        raise DataError(cause, part=name, record=record)
