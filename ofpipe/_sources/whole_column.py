"""One field of all records. Where the index says where the image lies, that is not read."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ofpipe._base.checksums import OF_SEALED, checksum
from ofpipe._base.errors import DataError, MachineError
from ofpipe._records import index
from ofpipe._records.catalog import Catalog
from ofpipe._records.framing import LENGTH
from ofpipe._records.record import Record
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.samples import Integers
from ofpipe._storage.interface import FILE_ENDS

_RECORDS_AT_ONCE = 1024

Values = tuple[str | None, list[Any]]  # as Record.values gives them


def read_column(source: OFRecordSource, key: str) -> NDArray[Any]:
    def error(number: int, cause: str) -> DataError:
        part, record = source.catalog.place(number)
        return DataError(cause, part=part, record=record)

    return column_of(key, _Reader(source).all_values(key), len(source), error)


def column_of(
    key: str, rows: Iterable[Values | DataError], count: int, error: Callable[[int, str], DataError]
) -> NDArray[Any]:
    """docs/records.md says which form the array has. An error stands for a row without the key."""
    kinds: dict[str | None, int] = {}  # the first record with values of each
    counts, values = np.zeros(count, np.int64), []
    absent: list[DataError] = []
    is_present = False
    for number, found in enumerate(rows):
        if isinstance(found, DataError):
            absent = absent or [found]
            continue
        is_present, counts[number] = True, len(found[1])
        values += found[1]
        if found[1]:
            kinds.setdefault(found[0], number)
    if absent and not is_present:
        raise absent[0]
    if "bytes_list" in kinds and len(kinds) > 1:
        cause = f"feature {key!r:.80} holds bytes in some records, and numbers in others"
        raise error(sorted(kinds.values())[1], cause)
    return _laid_out(values, counts, set(kinds))


def _laid_out(values: list[Any], counts: Integers, kinds: set[str | None]) -> NDArray[Any]:
    dtype: Any = np.float32 if kinds == {"float_list"} else np.float64
    if "bytes_list" in kinds or kinds <= {"int32_list", "int64_list"}:
        dtype = object if "bytes_list" in kinds else np.int64
    flat = np.array(values, dtype)
    least, most = (int(counts.min()), int(counts.max())) if len(counts) else (1, 1)
    if least == most > 0:
        return flat if most == 1 else flat.reshape(-1, most)
    if most <= 1:  # some have none
        filled = np.full(len(counts), None if dtype is object else np.nan)
        filled[counts == 1] = flat
        return filled
    rows = np.empty(len(counts), object)
    for i, piece in enumerate(np.split(flat, counts.cumsum()[:-1])):
        rows[i] = piece.tolist() if dtype is object else piece
    return rows


class _Reader:
    def __init__(self, source: OFRecordSource) -> None:
        self._source = source
        self._catalog: Catalog = source.catalog

    def all_values(self, key: str) -> Iterator[Values | DataError]:
        """The error is that of a record without the key. Damage raises."""
        bounds = self._catalog.first_records.tolist()
        for part, image_key in enumerate(self._catalog.image_keys):
            for start in range(bounds[part], bounds[part + 1], _RECORDS_AT_ONCE):
                numbers = np.arange(start, min(start + _RECORDS_AT_ONCE, bounds[part + 1]))
                if image_key in (None, key):
                    yield from self._from_whole_records(numbers, key)
                else:
                    yield from self._around_images(numbers, key)

    def _from_whole_records(self, numbers: Integers, key: str) -> Iterator[Values | DataError]:
        for chunk in self._source.read_chunks(numbers):
            yield from (_values(unless_bad(record), key) for record in chunk)

    def _around_images(self, numbers: Integers, key: str) -> Iterator[Values | DataError]:
        """Takes all values from the part, since the index may be that of an earlier one."""
        records, entries = self._catalog.spans(numbers).transpose(1, 0, 2)
        places = [*self._places(entries, records[:, 2])]
        # One read takes all that lies between two images.
        (file, start, _), (lengths, _, firsts, lasts) = records[0], np.transpose(places)[:4]
        starts = np.append(start, records[:, 1] + lasts)
        ends = np.append(records[:, 1] + firsts, start + lengths.sum())
        content = io.BytesIO(self._read(file, starts, ends))
        for number, (length, cut, first, last, *label) in enumerate(places, int(numbers[0])):
            head, tail, found = content.read(first), content.read(length - last), None
            has_length = head.startswith(LENGTH.pack(length - LENGTH.size))
            if has_length and head.endswith(_varint(last - first)):
                found = self._checked_values(number, head[:cut] + tail, key, label)
            # Read whole, it gives its values or names the damage.
            yield found or next(self._from_whole_records(np.array([number]), key))

    def _places(self, entries: Integers, lengths: Integers) -> Iterator[tuple[int, ...]]:
        """Yields each record's length, where its entry says that the image lies, and its label."""
        (file, *_), end = entries[0], entries[-1:, 1] + entries[-1:, 2]
        content = io.BytesIO(self._read(file, entries[:1, 1], end))
        for size, length in zip(entries[:, 2].tolist(), lengths.tolist(), strict=True):
            entry = content.read(size)
            _, cut, first, last, _, _, _, *label = index.ENTRY.unpack_from(entry)
            if checksum(entry) != OF_SEALED or not LENGTH.size <= cut <= first < last <= length:
                cut, first, last = 0, 0, length  # so that nothing of it is read here
            yield length, cut, first, last, *label

    def _checked_values(
        self, number: int, framed: bytes, key: str, label: list[int]
    ) -> Values | DataError | None:
        """Returns None for a record that does not parse, or has another label than its entry."""
        with suppress(DecodeError, DataError):
            if key == index.LABEL_KEY and label[0]:
                if index.label_in(framed[LENGTH.size :]) != tuple(label):
                    return None
                if not self._catalog.new_labels:
                    return index.LABEL_KINDS[label[0]], label[1:]
            return _values(Record(self._catalog, number, framed), key)
        return None

    def _read(self, file: int, starts: Integers, ends: Integers) -> bytes:
        """Returns those stretches of a file, end to end."""
        spans = np.column_stack([np.full(len(starts), file), starts, ends - starts])
        memory, errors = self._source.storage.read(spans)
        if errors.any():
            name, error = self._catalog.files[file].name, int(errors[errors.nonzero()[0][0]])
            cause = "it has become shorter" if error == FILE_ENDS else os.strerror(error)
            raise MachineError(f"cannot be read: {cause}", part=name)
        return memory.tobytes()


def _varint(number: int) -> bytes:
    """Returns a length as protobuf writes it before the bytes."""
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


def _values(record: Record, key: str) -> Values | DataError:
    record.keys()  # raises for a record that does not parse
    try:
        return record.values(key)
    except DataError as error:
        return error
