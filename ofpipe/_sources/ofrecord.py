"""The source for OFRecord parts."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ofpipe import _core
from ofpipe._base.errors import DataError, MachineError
from ofpipe._records.catalog import Catalog
from ofpipe._records.record import Record
from ofpipe._sources.interface import CHUNK_BYTES, Column, Needs, StoredSource
from ofpipe._sources.reading import RecordReader
from ofpipe._sources.record_columns import encoded_key, gathered_columns, parsed_columns
from ofpipe._sources.samples import Integers, Samples, Status, indices_of
from ofpipe._storage.local import LocalStorage
from ofpipe._storage.ranges import FileSystemRanges, RangeSource
from ofpipe._storage.remote import BlockStorage, RangeStorage
from ofpipe._storage.retry import DEFAULT_RETRIES

_CHUNKED_AT_ONCE = 4096
_MISMATCHES = (Status.FILE_ENDS, Status.WRONG_CHECKSUM, Status.DAMAGED_ENTRY)


def ranges_of(catalog: Catalog, retries: int = DEFAULT_RETRIES) -> RangeSource:
    files = [file for part in catalog.parts for file in part.files]
    filesystems = [part.filesystem for part in catalog.parts for _ in range(2)]
    return FileSystemRanges(files, filesystems, retries)


class OFRecordSource(StoredSource):
    """Without an `image_key` it gives records alone, each with the image that its index knows."""

    has_fields = True

    def __init__(
        self,
        catalog: Catalog,
        engine: _core.Engine | None,
        image_key: str | None = None,
        ranges: RangeSource | None = None,
        is_cached: bool = False,
    ) -> None:
        self.catalog, self._engine, self._image_key = catalog, engine, image_key
        self.name, self.size = catalog.names[0], catalog.size
        self.first_samples, self.is_cached = catalog.first_records, is_cached
        self.is_local = all(part.is_local for part in catalog.parts) and not is_cached
        self._ranges = ranges or ranges_of(catalog)
        paths = [file.path for file in self._ranges.files]
        self._reader = RecordReader(
            LocalStorage(paths) if self.is_local else RangeStorage(self._ranges),
            engine,
            np.array([image_key in (None, key) for key in catalog.image_keys]),
            catalog.largest_record,
        )
        self._fingerprint = ""

    def for_images(self, key: str | None, engine: _core.Engine | None) -> "OFRecordSource":
        return OFRecordSource(self.catalog, engine, key, self._ranges, self.is_cached)

    def fingerprint(self) -> str:
        if not self._fingerprint:
            ends = np.array([0, len(self) - 1])
            errors, checksums = self._reader.storage.read(self.catalog.spans(ends)[:, 0]).results
            if errors.any():
                self.read(ends)  # names the record and the cause, if they last
                raise MachineError("its first or last record could not be read", part=self.name)
            sums = "".join(f"{n:08x}" for n in [self.catalog.sizes_checksum, *checksums])
            self._fingerprint = f"{len(self)} records, fingerprint {sums}"
        return self._fingerprint

    def in_blocks(self, bounds: Integers, capacity: int) -> StoredSource:
        firsts = self.catalog.spans(bounds[:-1]).reshape(-1, 3)
        lasts = self.catalog.spans(bounds[1:] - 1).reshape(-1, 3)
        ends, counts = lasts[:, 1] + lasts[:, 2], np.diff(bounds).repeat(2)
        source = copy.copy(self)
        # A block's index entries are a block of their own.
        blocks = np.column_stack([firsts[:, :2], ends, counts])
        storage = BlockStorage(self._ranges, blocks, 2 * capacity)
        source._reader, source.is_local = replace(self._reader, storage=storage), False
        return source

    def expect(self, numbers: Integers) -> None:
        self._reader.storage.expect(self.catalog.spans(numbers).reshape(-1, 3))

    def lengths(self, numbers: Integers) -> Integers:
        return self.catalog.lengths(numbers)

    def locate(self, numbers: Integers, needs: Needs) -> Samples:
        samples, key = Samples(numbers), self._image_key if needs.images else None
        name = None if key is None else encoded_key(key)
        imageless = self._reader.read(samples, self.catalog.spans(numbers), needs, name)
        if key is not None:
            self._parse_images(samples, imageless, key)
        return samples

    def find_images(self, samples: Samples, key: str) -> None:
        """Of samples in memory that were located without an image key."""
        if set(self.catalog.image_keys) - {key, None}:
            parts = self.catalog.parts_of(samples.numbers).tolist()
            samples.set_image(
                np.flatnonzero([self.catalog.image_keys[p] != key for p in parts]), None
            )
        if self._engine:
            _core.native.find_images(samples.table, samples.buffers, encoded_key(key))
        self._parse_images(samples, indices_of(samples.image[:, 0] < 0), key)

    def _parse_images(self, samples: Samples, chosen: list[int], key: str) -> None:
        """By protobuf, which can also say what is wrong."""
        for i in chosen:
            try:
                samples.image[i] = samples.add_buffer(self._record(samples, i).single_bytes(key))
            except DataError as error:
                samples.fail(i, error.cause)

    def columns(self, samples: Samples, keys: Sequence[str]) -> list[Column]:
        record_of = partial(self._record, samples)
        gathered = gathered_columns(samples, keys, record_of) if self._engine else None
        return gathered or parsed_columns(samples, keys, record_of)

    def _record(self, samples: Samples, i: int) -> Record:
        cut_out = self._image_key if samples.file[i, 0] >= 0 else None
        framed = samples.bytes_of(samples.data[i])
        return Record(self.catalog, int(samples.numbers[i]), framed, cut_out)

    def _named(self, samples: Samples, i: int, cause: str) -> DataError:
        record = self._record(samples, i)
        if samples.status[i] in _MISMATCHES and (file := self.catalog.replaced_file(record.index)):
            samples.status[i] = Status.UNREADABLE
            cause = f"its {file} was replaced after the dataset was opened: open the dataset again"
        return record.error(cause)

    def read(self, numbers: Integers) -> list[Record]:
        """An object per record, for those who want one. Raises at the first bad record."""
        return list(map(unless_bad, self.records_of(self.locate(numbers, Needs()))))

    def read_chunks(
        self, numbers: Integers | None = None, at_least: int = 1, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[list[Record | DataError]]:
        """Those records, or all, in bounded memory. A fault of the machine raises."""
        numbers = np.arange(len(self)) if numbers is None else numbers
        for start in range(0, len(numbers), _CHUNKED_AT_ONCE):
            some = numbers[start : start + _CHUNKED_AT_ONCE]
            for chunk in self.chunks(some, at_least, chunk_bytes):
                yield self.records_of(self.locate(some[chunk], Needs()))

    def records_of(self, samples: Samples) -> list[Record | DataError]:
        numbers, catalog = samples.numbers, self.catalog
        records: list[Record | DataError] = []
        ends = samples.image[:, 1] + samples.image[:, 2] - samples.data[:, 1]
        rows = np.column_stack(
            [numbers, catalog.parts_of(numbers), samples.cut, ends, samples.data]
        )
        for i, (number, part, cut, end, *data) in enumerate(rows.tolist()):
            record = catalog, number, samples.bytes_of(data)
            known = (catalog.image_keys[part], samples.encoded_image(i), (cut, end)) if cut else ()
            records.append(Record(*record, *known))
        for i in samples.failed():
            records[i] = error = self.error(samples, i)
            if isinstance(error, MachineError):
                raise error
        return records


def unless_bad(record: Record | DataError) -> Record:
    if isinstance(record, DataError):
        raise record
    return record
