"""Makes a source of OFRecord parts."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from ofpipe import _core
from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, MachineError
from ofpipe._listing.file_sets import DiskFiles
from ofpipe._records.catalog import Catalog
from ofpipe._records.record import Record
from ofpipe._sources.cached_index import CachedIndex, Keys, keys_of, open_index
from ofpipe._sources.interface import CHUNK_BYTES, Column, Needs, StoredSource
from ofpipe._sources.record_columns import encoded_key, gathered_columns, parsed_columns
from ofpipe._sources.record_reader import RecordReader
from ofpipe._sources.samples import READ_FAILURES, Integers, SampleTable, Status, indices_of
from ofpipe._storage.cache import CachedStorage
from ofpipe._storage.interface import Storage
from ofpipe._storage.local import LocalStorage
from ofpipe._storage.remote import RemoteStorage

R = TypeVar("R")

_LOCAL_CHUNK_BYTES = 1 << 19
_MISMATCHES = (Status.FILE_ENDS, Status.WRONG_CHECKSUM, Status.DAMAGED_ENTRY)


class OFRecordSource(StoredSource):
    """Locates records and their images. Without `image_key`, each part's index names the key."""

    has_fields = True

    def __init__(
        self,
        catalog: Catalog,
        engine: _core.Engine | None,
        image_key: str | None = None,
        cache: CachedStorage | None = None,
    ) -> None:
        self.catalog, self._engine, self._image_key, self._cache = catalog, engine, image_key, cache
        self.name, self.size = catalog.names[0], catalog.size
        self.first_samples, self.is_cached = catalog.first_records, cache is not None
        self.is_local = catalog.is_local and not self.is_cached
        self.storage: Storage = cache or (
            LocalStorage(file.path for file in catalog.files)
            if self.is_local
            else RemoteStorage(catalog.files)
        )
        is_indexed = np.array([image_key in (None, key) for key in catalog.image_keys])
        self._reader = RecordReader(self.storage, engine, is_indexed, catalog.largest_record)
        self._fingerprint, self._has_own_index = "", bool(is_indexed.all())

    @property
    def bytes_at_once(self) -> int:
        """Returns the chunk size for a pass in one thread. Small chunks stay in the CPU's cache."""
        return _LOCAL_CHUNK_BYTES if self.is_local and not self.storage.is_slow else CHUNK_BYTES

    def for_images(self, key: str | None, engine: _core.Engine | None) -> "OFRecordSource":
        return OFRecordSource(self.catalog, engine, key, self._cache)

    def store_index_in(self, folder: Path) -> None:
        if self._engine and self.is_local and len(self) and not self._has_own_index:
            paths = DiskFiles.of([part.path for part in self.catalog.parts])
            keys = partial(_keys, self.catalog, paths, encoded_key(self._image_key or ""))
            self._index = open_index(self._engine, folder, paths.folder, self.size, keys)

    def fingerprint(self) -> str:
        if not self._fingerprint:
            ends = np.array([0, len(self) - 1])
            spans = self.spans(ends)[::2].copy()
            if self._cache:
                self._cache.check(spans)
            memory, errors = self.storage.read(spans)
            if errors.any():
                self.read(ends)  # names the record and the cause, if they last
                raise MachineError("its first or last record could not be read", part=self.name)
            checksums = [checksum(record.tobytes()) for record in np.split(memory, spans[:1, 2])]
            sums = "".join(f"{n:08x}" for n in [self.catalog.sizes_checksum, *checksums])
            self._fingerprint = f"{len(self)} records, fingerprint {sums}"
        return self._fingerprint

    def spans(self, numbers: Integers) -> Integers:
        spans = self.catalog.spans(numbers)
        spans[self._reader.too_long(spans), :, 2] = 0
        return spans.reshape(-1, 3)

    def keep_index(self, most_bytes: int) -> None:
        indexes = [(i, 0, file.size) for i, file in enumerate(self.catalog.files) if i % 2]
        if sum(size for *_, size in indexes) <= most_bytes:
            self.storage.keep(np.array(indexes, np.int64))

    def lengths(self, numbers: Integers) -> Integers:
        return self.catalog.lengths(numbers)

    def _change_times(self, numbers: Integers) -> Integers:
        files, positions = np.unique(self.catalog.spans(numbers)[:, 0, 0], return_inverse=True)
        times = [os.stat(self.catalog.files[file].path).st_ctime_ns for file in files.tolist()]
        return np.array(times, np.int64)[positions]

    def locate(self, numbers: Integers, needs: Needs) -> SampleTable:
        if (index := self.index) and needs.uses_index:
            return self._locate_by(index, numbers, needs)
        samples = self._locate(numbers, needs)
        failed = samples.failed() if self._cache else []
        if self._cache and (unread := [i for i in failed if samples.status[i] in READ_FAILURES]):
            self._cache.check(self.spans(numbers[unread]))  # the fault may be the copy's alone
            return self._locate(numbers, needs)
        return samples

    def _locate_by(self, index: CachedIndex, numbers: Integers, needs: Needs) -> SampleTable:
        """Locates the samples of parts that have no index of their own, by the cached one."""
        if needs.whole:
            samples = self._locate(numbers, needs._replace(seek_points=False))
            index.attach(samples, needs.seek_points, needs.orientation)
            samples.components[samples.seek_points[:, 2] == 0] = 0  # they are yet to be walked
            return samples
        samples, spans = SampleTable(numbers), self.spans(numbers)[::2].copy()
        samples.files = self.storage.files_for(spans)
        if not index.attach(samples, needs.seek_points, needs.orientation, spans):
            rest = samples.open_in_memory().nonzero()[0]
            samples.put(rest, self._locate(numbers[rest], needs))
        return samples

    def _locate(self, numbers: Integers, needs: Needs) -> SampleTable:
        samples, key = SampleTable(numbers), self._image_key if needs.images else None
        name = None if key is None else encoded_key(key)
        imageless = self._reader.read(samples, self.catalog.spans(numbers), needs, name)
        if key is not None:
            self._parse_images(samples, imageless, key)
        return samples

    def find_images(self, samples: SampleTable, key: str) -> None:
        """Finds the images of samples in memory that were located without an image key."""
        if set(self.catalog.image_keys) - {key, None}:
            parts = self.catalog.parts_of(samples.numbers).tolist()
            of_other_key = np.flatnonzero([self.catalog.image_keys[p] != key for p in parts])
            samples.set_image(of_other_key, None)
        if self._engine:
            _core.native.find_images(samples.table, samples.buffers, encoded_key(key))
        self._parse_images(samples, indices_of(samples.image[:, 0] < 0), key)

    def _parse_images(self, samples: SampleTable, chosen: list[int], key: str) -> None:
        """Finds the images with protobuf, which can also say what is wrong with a record."""
        for i in chosen:
            try:
                samples.image[i] = samples.add_buffer(self._record(samples, i).single_bytes(key))
            except DataError as error:
                samples.fail(i, error.cause)

    def columns(self, samples: SampleTable, keys: Sequence[str]) -> list[Column]:
        record_of = partial(self._record, samples)
        engine = None if self.catalog.new_labels else self._engine  # a Record renumbers them
        gathered = engine and gathered_columns(engine, samples, keys, record_of)
        return gathered or parsed_columns(samples, keys, record_of)

    def _record(self, samples: SampleTable, i: int) -> Record:
        cut_out = self._image_key if samples.file[i, 0] >= 0 else None
        framed = samples.bytes_of(samples.data[i])
        return Record(self.catalog, int(samples.numbers[i]), framed, cut_out)

    def _named(self, samples: SampleTable, i: int, cause: str) -> DataError:
        record = self._record(samples, i)
        if samples.status[i] in _MISMATCHES and (file := self.catalog.replaced_file(record.index)):
            samples.status[i] = Status.UNREADABLE
            cause = f"its {file} was replaced after the dataset was opened: open the dataset again"
        return record.error(cause)

    def read(self, numbers: Integers) -> list[Record]:
        """Returns those records as objects, and raises at the first bad one."""
        return list(map(unless_bad, self.records_of(self.locate(numbers, Needs()))))

    def read_chunks(
        self, numbers: Integers | None = None, at_least: int = 1, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[list[Record | DataError]]:
        """Yields those records, or all, in chunks. Only a fault of the machine raises."""
        numbers = np.arange(len(self)) if numbers is None else numbers
        for chunk in self.all_chunks(numbers, at_least, chunk_bytes):
            yield self.records_of(self.locate(chunk, Needs()))

    def records_of(self, samples: SampleTable) -> list[Record | DataError]:
        """Returns a Record or an error for each row. A fault of the machine raises."""
        numbers, catalog = samples.numbers, self.catalog
        records: list[Record | DataError] = []
        ends = samples.image[:, 1] + samples.image[:, 2] - samples.data[:, 1]
        parts = catalog.parts_of(numbers)
        rows = np.column_stack([numbers, parts, samples.cut, ends, samples.data])
        for i, (number, part, cut, end, *data) in enumerate(rows.tolist()):
            record = catalog, number, samples.bytes_of(data)
            known = (catalog.image_keys[part], samples.encoded_image(i), (cut, end)) if cut else ()
            records.append(Record(*record, *known))
        for i in samples.failed():
            records[i] = error = self.error(samples, i)
            if isinstance(error, MachineError):
                raise error
        return records


def _keys(catalog: Catalog, paths: DiskFiles, image_key: bytes) -> Keys:
    names = paths.names.content.replace(b"\0", b"/%b\0" % image_key.replace(b"\0", b""))
    parts = np.arange(len(paths.names)).repeat(np.diff(catalog.first_records))
    return keys_of(names, parts, np.arange(len(catalog)) - catalog.first_records[parts])


def unless_bad(record: R | DataError) -> R:
    if isinstance(record, DataError):
        raise record
    return record
