"""Reads one field of all records, without the images wherever the index says where those lie."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ofpipe._base.checksums import OF_SEALED, checksum
from ofpipe._base.errors import DataError, MachineError
from ofpipe._records import index
from ofpipe._records.features import KINDS
from ofpipe._records.framing import LENGTH
from ofpipe._records.record import Record
from ofpipe._sources.interface import Needs
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.record_columns import gathered_columns
from ofpipe._sources.samples import OPEN, Integers, SampleTable
from ofpipe._storage.interface import FILE_ENDS

_RECORDS_AT_ONCE = 1024


class RowValues(NamedTuple):
    """Holds the values of one or more rows end to end. Each row has equally many."""

    kind: str | None
    values: list[Any]
    rows: int = 1


def read_column(source: OFRecordSource, key: str) -> NDArray[Any]:
    return column_of(key, _ColumnReader(source, key).all_rows(), len(source), source.catalog.error)


def column_of(
    key: str,
    rows: Iterable[RowValues | DataError],
    count: int,
    error: Callable[[int, str], DataError],
) -> NDArray[Any]:
    """Joins rows into the array of docs/records.md. An error stands for a row without the key."""
    kinds: dict[str | None, int] = {}  # the first record with values of each
    counts, values = np.zeros(count, np.int64), []
    absence, is_present, number = None, False, 0
    for found in rows:
        if isinstance(found, DataError):
            absence, number = absence or found, number + 1
            continue
        counts[number : number + found.rows] = len(found.values) // found.rows
        values += found.values
        if found.values:
            kinds.setdefault(found.kind, number)
        is_present, number = True, number + found.rows
    if absence and not is_present:
        raise absence
    if "bytes_list" in kinds and len(kinds) > 1:
        cause = f"feature {key!r:.80} holds bytes in some records, and numbers in others"
        raise error(max(kinds.pop("bytes_list"), min(kinds.values())), cause)
    return _as_array(values, counts, set(kinds))


def _as_array(values: list[Any], counts: Integers, kinds: set[str | None]) -> NDArray[Any]:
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
    for i, row in enumerate(np.split(flat, counts.cumsum()[:-1])):
        rows[i] = row.tolist() if dtype is object else row
    return rows


class _ColumnReader:
    def __init__(self, source: OFRecordSource, key: str) -> None:
        self._source, self._catalog, self._key = source, source.catalog, key

    def all_rows(self) -> Iterator[RowValues | DataError]:
        bounds = self._catalog.first_records.tolist()
        for part, image_key in enumerate(self._catalog.image_keys):
            read = self._whole if image_key in (None, self._key) else self._around_images
            for start in range(bounds[part], bounds[part + 1], _RECORDS_AT_ONCE):
                numbers = np.arange(start, min(start + _RECORDS_AT_ONCE, bounds[part + 1]))
                for samples in read(numbers):
                    if not self._catalog.new_labels and (rows := self._gathered(samples)):
                        yield rows
                    else:
                        yield from map(self._values, self._source.records_of(samples))

    def _gathered(self, samples: SampleTable) -> RowValues | None:
        """Returns the stored values of all samples at once, if they have one kind and count."""
        engine = self._source._engine if samples.all_are(OPEN) else None
        found = engine and gathered_columns(engine, samples, [self._key])
        if not found or min(kind := found[0].common_kind, found[0].common_count) <= 0:
            return None
        values = found[0].values[kind]
        values = values if type(values) is list else values.tolist()
        return RowValues(KINDS[kind], values, len(samples))

    def _values(self, record: Record | DataError) -> RowValues | DataError:
        """Returns a record's values, or the error that it lacks the key. Damage raises."""
        record = unless_bad(record)
        record.keys()  # raises for a record that does not parse
        try:
            return RowValues(*record.values(self._key))
        except DataError as error:
            return error

    def _whole(self, numbers: Integers) -> Iterator[SampleTable]:
        chunks = self._source.all_chunks(numbers, 1, self._source.bytes_at_once)
        return (self._source.locate(chunk, Needs()) for chunk in chunks)

    def _around_images(self, numbers: Integers) -> Iterator[SampleTable]:
        """Yields the records with their images cut out. It takes only offsets from the index.

        The index may be that of an earlier part, and checksums need the images. So a record must
        agree with its entry in its length, its image's length and its label, or is read whole.
        """
        records, entries = self._catalog.spans(numbers).transpose(1, 0, 2)
        (file, start, _), lengths = records[0], records[:, 2]
        cuts, firsts, lasts, label_kinds, labels = self._entries(entries, lengths)
        if not firsts.any():
            yield from self._whole(numbers)
            return
        # One read takes all that lies between two images.
        starts = np.append(start, records[:, 1] + lasts)
        content = self._read(file, starts, np.append(records[:, 1] + firsts, start + lengths.sum()))
        heads = np.append(0, (firsts + lengths - lasts).cumsum()[:-1])
        stated = content.take(heads[:, None] + np.arange(LENGTH.size), mode="clip").view("<i8")
        is_sound = (firsts > 0) & (stated[:, 0] == lengths - LENGTH.size)
        is_sound &= _have_varints(content, heads + firsts, lasts - firsts)
        # Without the rest of the image's feature, each record is a whole message.
        runs = np.column_stack([cuts, firsts - cuts, lengths - lasts]).ravel()
        samples, sizes = SampleTable(numbers), cuts + lengths - lasts
        samples.buffers.append(content[np.tile([True, False, True], len(cuts)).repeat(runs)])
        samples.data[:] = np.column_stack([0 * sizes, sizes.cumsum() - sizes, sizes])
        if self._key == index.LABEL_KEY:
            is_sound &= (labels == self._stored_labels(samples)) | (label_kinds == 0)
        for first, last in pairwise([0, *np.flatnonzero(np.diff(is_sound)) + 1, len(numbers)]):
            if is_sound[first]:
                yield samples.copy(numbers[first:last], slice(first, last))
            else:
                yield from self._whole(numbers[first:last])

    def _entries(self, spans: Integers, lengths: Integers) -> Integers:
        """Returns five rows: the three offsets of each image, and each label's kind and value."""
        (file, start, _), ends = spans[0], spans[:, 1] + spans[:, 2]
        content = self._read(file, spans[:1, 1], ends[-1:]).tobytes()
        entries = [content[at:end] for at, end in pairwise([0, *(ends - start).tolist()])]
        numbers = np.fromiter(chain.from_iterable(map(index.ENTRY.unpack_from, entries)), np.int64)
        found: Integers = numbers.reshape(len(entries), -1).T[[1, 2, 3, 7, 8]]
        cuts, firsts, lasts = found[:3]
        is_sound = np.array([*map(checksum, entries)]) == OF_SEALED
        is_sound &= (cuts >= LENGTH.size) & (cuts <= firsts) & (firsts < lasts) & (lasts <= lengths)
        found[:2, ~is_sound], lasts[~is_sound] = 0, lengths[~is_sound]  # so none of it is read here
        return found

    def _stored_labels(self, samples: SampleTable) -> list[Any]:
        found = self._gathered(samples)
        if found and found.kind == "int64_list" and len(found.values) == found.rows:
            return found.values
        return [_label_in(bytes(samples.bytes_of(span))) for span in samples.data.tolist()]

    def _read(self, file: int, starts: Integers, ends: Integers) -> NDArray[np.uint8]:
        """Returns those byte ranges of a file, end to end."""
        spans = np.column_stack([np.full(len(starts), file), starts, ends - starts])
        memory, errors = self._source.storage.read(spans)
        if errors.any():
            name, error = self._catalog.files[file].name, int(errors[errors.nonzero()[0][0]])
            cause = "it has become shorter" if error == FILE_ENDS else os.strerror(error)
            raise MachineError(f"cannot be read: {cause}", part=name)
        return memory


def _have_varints(content: NDArray[np.uint8], ends: Integers, numbers: Integers) -> Any:
    """Tells for each number whether it stands before its end, as a varint of protobuf."""
    digits = np.arange(5)[:, None]
    rests = numbers >> 7 * digits
    is_used = rests > 0
    found = content.take(ends - is_used.sum(axis=0) + digits, mode="clip")
    return ((found == rests & 127 | 128 * (rests > 127)) | ~is_used).all(axis=0)


def _label_in(framed: bytes) -> float:
    """Returns a record's label, or NaN, which equals none, if it has none or does not parse."""
    with suppress(DecodeError):
        kind, label = index.label_in(framed[LENGTH.size :])
        return label if kind else np.nan
    return np.nan
