"""Reads and writes the index file of one part. docs/formats.md describes it."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.checksums import checksum, sealed
from ofpipe._base.errors import DataError
from ofpipe._records.features import kind_and_values
from ofpipe._records.framing import LENGTH
from ofpipe._records.schema import OFRecord

MAGIC = b"OFPIPEIX"
VERSION = 1
_START = struct.Struct("<8sII")  # magic, version, checksum of all from here to the entries
_COUNTS = struct.Struct("<QQI")  # records, the part's size, the image key's size
_FIRST_READ = 1 << 15

# The record's checksum; where the image's feature starts, and where its bytes start and end;
# width, height, EXIF orientation; the label's kind and value. The seek points follow, then the
# entry's own checksum.
ENTRY = struct.Struct("<6I2Hi")
LABEL_KEY = "class/label"
LABEL_KINDS = (None, "int32_list", "int64_list")
BARE_ENTRY = ENTRY.size + 4  # the size of one without seek points

REBUILD = "`ofpipe index` rebuilds it"


class DamagedIndexError(Exception):
    """Says that an index is unusable, though its part may be sound."""


class NewerIndexError(DataError):
    """Says that an index is from a later release of ofpipe."""


class IndexTable(NamedTuple):
    """Holds all of an index but its entries."""

    image_key: str | None  # None for a part that was scanned, since it has no index
    record_sizes: NDArray[np.uint32]
    entry_sizes: NDArray[np.uint32]
    entries_start: int = 0
    first_bytes: bytes = b""  # they end in the table's checksum, so they identify the index


def pack_entry(
    framed: bytes,
    offsets: tuple[int, int, int] = (0, 0, 0),
    size: tuple[int, int] = (0, 0),
    orientation: int = 0,
    seek_points: bytes = b"",
) -> bytes:
    """Returns a record's entry. `offsets` come from `locate_image`, and a zero means unknown."""
    cut, _, end = offsets
    label = label_in(framed[LENGTH.size : cut] + framed[end:]) if end else (0, 0)
    return sealed(ENTRY.pack(checksum(framed), *offsets, *size, orientation, *label) + seek_points)


def label_in(message: bytes) -> tuple[int, int]:
    """Returns a record's label as an entry holds it: its kind and its value."""
    kind, values = kind_and_values(OFRecord.FromString(message).feature[LABEL_KEY])
    if kind in LABEL_KINDS and len(values) == 1 and -(2**31) <= values[0] < 2**31:
        return LABEL_KINDS.index(kind), values[0]
    return 0, 0


def pack_index(image_key: str, record_sizes: Sequence[int], entries: Sequence[bytes]) -> bytes:
    key = image_key.encode()
    table = np.array([record_sizes, [len(entry) for entry in entries]], "<u4")
    head = _COUNTS.pack(len(entries), sum(record_sizes), len(key)) + key + table.tobytes()
    return b"".join([_START.pack(MAGIC, VERSION, checksum(head)), head, *entries])


def read_table(
    read: Callable[[int, int], bytes], index_size: int, part_size: int, part: str
) -> IndexTable:
    """Reads and checks an index up to its entries, through `read(start, end)`."""
    data = read(0, min(index_size, _FIRST_READ)) if index_size else b""
    key_start = _START.size + _COUNTS.size
    if len(data) < key_start or not data.startswith(MAGIC):
        raise DamagedIndexError("it does not start as an index does")
    _, version, head_checksum = _START.unpack_from(data)
    if version > VERSION:
        raise NewerIndexError(
            f"its index has format version {version}, and this ofpipe reads up to {VERSION}: "
            "upgrade ofpipe, or run `ofpipe index --force`",
            part=part,
        )
    count, indexed_size, key_size = _COUNTS.unpack_from(data, _START.size)
    table_start = key_start + key_size
    entries_start = table_start + 8 * count
    if version < 1 or entries_start > index_size:
        raise DamagedIndexError("its header does not fit the file")
    if entries_start > len(data):
        data += read(len(data), entries_start)
    if len(data) < entries_start or checksum(data[_START.size : entries_start]) != head_checksum:
        raise DamagedIndexError("its checksum is wrong")
    table = np.frombuffer(data, "<u4", 2 * count, table_start).astype(np.uint32)
    record_sizes, entry_sizes = table.reshape(2, count)
    if indexed_size != part_size:
        # Reading on without the index could hide a part that was cut between two records.
        raise DataError(
            f"the part has {part_size:,} bytes, but its index was made for {indexed_size:,}: the "
            "part is damaged or the index is stale. If the part is as it should be, run "
            "`ofpipe index --force`",
            part=part,
        )
    if (
        int(record_sizes.sum()) != indexed_size
        or entries_start + int(entry_sizes.sum()) != index_size
        or (record_sizes <= LENGTH.size).any()
        or (entry_sizes < BARE_ENTRY).any()
    ):
        raise DamagedIndexError("its table does not fit the file")
    key = data[key_start:table_start].decode(errors="replace")
    return IndexTable(key, record_sizes, entry_sizes, entries_start, data[: _START.size])
