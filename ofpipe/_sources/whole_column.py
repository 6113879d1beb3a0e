"""One field of all records. Where the index says where the image lies, that is not read."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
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
Span = tuple[int, int, int]  # file, start and end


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
        spans = self._catalog.spans(numbers).tolist()
        (file, first, _), (_, last, size) = spans[0][1], spans[-1][1]
        (entries,) = self._read([(file, first, last + size)])
        known: dict[int, Values | DataError] = {}
        wanted: list[Span] = []
        for number, ((file, offset, length), (_, at, size)) in enumerate(spans, int(numbers[0])):
            entry = entries[at - first : at - first + size]
            _, cut, _, end, _, _, _, label_kind, label = index.ENTRY.unpack_from(entry)
            if checksum(entry) != OF_SEALED or not LENGTH.size <= cut < end <= length:
                # Read whole, it gives its values or names the damage.
                known[number] = next(self._from_whole_records(np.array([number]), key))
            elif key == index.LABEL_KEY and label_kind in (1, 2) and not self._catalog.new_labels:
                known[number] = index.LABEL_KINDS[label_kind], [label]
            else:
                wanted += (
                    (file, offset + LENGTH.size, offset + cut),
                    (file, offset + end, offset + length),
                )
        pieces = iter(self._read(wanted))
        for number in numbers.tolist():
            if number in known:
                yield known[number]
            else:
                framed = bytes(LENGTH.size) + next(pieces) + next(pieces)
                yield _values(Record(self._catalog, number, framed), key)

    def _read(self, spans: list[Span]) -> list[bytes]:
        """Of one file."""
        if not spans:
            return []
        files, starts, ends = np.transpose(spans)
        memory, errors = self._source.storage.read(np.column_stack([files, starts, ends - starts]))
        if errors.any():
            name, error = self._catalog.files[files[0]].name, int(errors[errors.nonzero()[0][0]])
            cause = "it has become shorter" if error == FILE_ENDS else os.strerror(error)
            raise MachineError(f"cannot be read: {cause}", part=name)
        return [piece.tobytes() for piece in np.split(memory, (ends - starts).cumsum()[:-1])]


def _values(record: Record, key: str) -> Values | DataError:
    record.keys()  # raises for a record that does not parse
    try:
        return record.values(key)
    except DataError as error:
        return error
