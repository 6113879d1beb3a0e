"""One field of all records. Where the index says where the image lies, that is not read."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ofpipe._base.checksums import OF_SEALED, checksum
from ofpipe._base.errors import DataError, MachineError
from ofpipe._records import index
from ofpipe._records.catalog import Catalog
from ofpipe._records.features import KINDS
from ofpipe._records.framing import LENGTH
from ofpipe._records.record import Record
from ofpipe._sources.interface import Needs
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.record_columns import gathered_columns
from ofpipe._sources.samples import OPEN, Integers, SampleTable
from ofpipe._storage.interface import FILE_ENDS

_RECORDS_AT_ONCE = 1024

Values = tuple[str | None, list[Any]]  # as Record.values gives them


class Run(NamedTuple):
    """Has the values of several rows end to end, and each row has equally many."""

    kind: str | None
    values: list[Any]
    rows: int


Found = Values | Run | DataError


def read_column(source: OFRecordSource, key: str) -> NDArray[Any]:
    def error(number: int, cause: str) -> DataError:
        part, record = source.catalog.place(number)
        return DataError(cause, part=part, record=record)

    return column_of(key, _Reader(source, key).all_values(), len(source), error)


def column_of(
    key: str, rows: Iterable[Found], count: int, error: Callable[[int, str], DataError]
) -> NDArray[Any]:
    """docs/records.md says which form the array has. An error stands for a row without the key."""
    kinds: dict[str | None, int] = {}  # the first record with values of each
    counts, values = np.zeros(count, np.int64), []
    absent: list[DataError] = []
    is_present, end = False, 0
    for found in rows:
        number = end
        end += found.rows if isinstance(found, Run) else 1
        if isinstance(found, DataError):
            absent = absent or [found]
            continue
        is_present, counts[number:end] = True, len(found[1]) // (end - number)
        values += found[1]
        if found[1]:
            kinds.setdefault(found[0], number)
    if absent and not is_present:
        raise absent[0]
    if "bytes_list" in kinds and len(kinds) > 1:
        cause = f"feature {key!r:.80} holds bytes in some records, and numbers in others"
        raise error(max(kinds.pop("bytes_list"), min(kinds.values())), cause)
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
    def __init__(self, source: OFRecordSource, key: str) -> None:
        self._source, self._key = source, key
        self._catalog: Catalog = source.catalog

    def all_values(self) -> Iterator[Found]:
        bounds = self._catalog.first_records.tolist()
        for part, image_key in enumerate(self._catalog.image_keys):
            read = self._whole if image_key in (None, self._key) else self._around_images
            for start in range(bounds[part], bounds[part + 1], _RECORDS_AT_ONCE):
                numbers = np.arange(start, min(start + _RECORDS_AT_ONCE, bounds[part + 1]))
                for samples in read(numbers):
                    if not self._catalog.new_labels and (run := self._run_of(samples)):
                        yield run
                    else:
                        yield from map(self._values, self._source.records_of(samples))

    def _run_of(self, samples: SampleTable) -> Run | None:
        """Gives the stored values of all samples at once, if they have one kind and count."""
        engine = self._source._engine if samples.all_are(OPEN) else None
        found = engine and gathered_columns(engine, samples, [self._key])
        if not found or min(kind := found[0].common_kind, found[0].common_count) <= 0:
            return None
        values = found[0].values[kind]
        return Run(KINDS[kind], values if type(values) is list else values.tolist(), len(samples))

    def _values(self, record: Record | DataError) -> Values | DataError:
        """The error is that of a record without the key. Damage raises."""
        (record := unless_bad(record)).keys()  # raises for a record that does not parse
        try:
            return record.values(self._key)
        except DataError as error:
            return error

    def _whole(self, numbers: Integers) -> Iterator[SampleTable]:
        chunks = self._source.all_chunks(numbers, 1, self._source.bytes_at_once)
        return (self._source.locate(chunk, Needs()) for chunk in chunks)

    def _around_images(self, numbers: Integers) -> Iterator[SampleTable]:
        """Takes all values from the part, since the index may be that of an earlier one."""
        records, places = self._catalog.spans(numbers).transpose(1, 0, 2)
        (file, start, _), lengths = records[0], records[:, 2]
        cuts, firsts, lasts, label_kinds, labels = self._entries(places, lengths)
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
        pieces = np.column_stack([cuts, firsts - cuts, lengths - lasts]).ravel()
        samples, sizes = SampleTable(numbers), cuts + lengths - lasts
        samples.buffers.append(content[np.tile([True, False, True], len(cuts)).repeat(pieces)])
        samples.data[:] = np.column_stack([0 * sizes, sizes.cumsum() - sizes, sizes])
        if self._key == index.LABEL_KEY:
            is_sound &= (labels == self._stored_labels(samples)) | (label_kinds == 0)
        end = 0
        for are_sound, run_of_rows in groupby(is_sound.tolist()):
            rows = slice(end, end := end + len([*run_of_rows]))
            # Read whole, the others give their values or name the damage.
            some = numbers[rows]
            yield from [samples.copy(some, rows)] if are_sound else self._whole(some)

    def _entries(self, places: Integers, lengths: Integers) -> Integers:
        """Gives five rows: the place of each image, and the kind and value of each label."""
        (file, start, _), ends = places[0], places[:, 1] + places[:, 2]
        content = self._read(file, places[:1, 1], ends[-1:]).tobytes()
        entries = [content[at:end] for at, end in pairwise([0, *(ends - start).tolist()])]
        numbers = np.fromiter(chain.from_iterable(map(index.ENTRY.unpack_from, entries)), np.int64)
        found: Integers = numbers.reshape(len(entries), -1).T[[1, 2, 3, 7, 8]]
        cuts, firsts, lasts = found[:3]
        is_sound = np.array([*map(checksum, entries)]) == OF_SEALED
        is_sound &= (cuts >= LENGTH.size) & (cuts <= firsts) & (firsts < lasts) & (lasts <= lengths)
        found[:2, ~is_sound], lasts[~is_sound] = 0, lengths[~is_sound]  # so none of it is read here
        return found

    def _stored_labels(self, samples: SampleTable) -> list[Any]:
        run = self._run_of(samples)
        if run and run.kind == "int64_list" and len(run.values) == run.rows:
            return run.values
        return [_label_in(bytes(samples.bytes_of(span))) for span in samples.data.tolist()]

    def _read(self, file: int, starts: Integers, ends: Integers) -> NDArray[np.uint8]:
        """Returns those stretches of a file, end to end."""
        spans = np.column_stack([np.full(len(starts), file), starts, ends - starts])
        memory, errors = self._source.storage.read(spans)
        if errors.any():
            name, error = self._catalog.files[file].name, int(errors[errors.nonzero()[0][0]])
            cause = "it has become shorter" if error == FILE_ENDS else os.strerror(error)
            raise MachineError(f"cannot be read: {cause}", part=name)
        return memory


def _have_varints(content: NDArray[np.uint8], ends: Integers, numbers: Integers) -> Any:
    """Tells where a number stands before its end, as protobuf writes the length of bytes."""
    places = np.arange(5)[:, None]
    rests = numbers >> 7 * places
    is_used = rests > 0
    found = content.take(ends - is_used.sum(axis=0) + places, mode="clip")
    return ((found == rests & 127 | 128 * (rests > 127)) | ~is_used).all(axis=0)


def _label_in(framed: bytes) -> float:
    """Gives NaN, which equals no label, for a record that has none or does not parse."""
    with suppress(DecodeError):
        kind, label = index.label_in(framed[LENGTH.size :])
        return label if kind else np.nan
    return np.nan
