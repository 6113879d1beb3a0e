"""Makes a source of an InPlaceDataset, whose images and fields are loaded where they lie."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ofpipe import _core
from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, MachineError, warn
from ofpipe._base.memory import BufferPool
from ofpipe._listing.annotations.boxes import FITTED_KEYS
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.names import folder_of
from ofpipe._records.features import KINDS
from ofpipe._records.index import LABEL_KEY
from ofpipe._sources.cached_index import open_index
from ofpipe._sources.in_place import InPlaceDataset, ListedRecord
from ofpipe._sources.interface import CHUNK_BYTES, Column, Needs, StoredSource
from ofpipe._sources.members import SHRUNK
from ofpipe._sources.record_columns import parsed_columns
from ofpipe._sources.samples import OPEN, Integers, SampleTable, Status, indices_of
from ofpipe._storage.interface import FILE_ENDS

_BYTES, _INT64 = map(KINDS.index, ["bytes_list", "int64_list"])
_SIDES = ("width", "height")
_MEASURED = 64  # the size of the data is estimated from so many samples


class ListedSource(StoredSource):
    dataset: InPlaceDataset
    has_fields = True

    def __init__(
        self, dataset: InPlaceDataset, engine: _core.Engine | None, needs_labels: bool = True
    ) -> None:
        self.dataset, self._engine, self._needs_labels = dataset, engine, needs_labels
        self._manifest = manifest = dataset._manifest
        self._reader, count = dataset._readers[manifest.files], len(manifest)
        self.name, self.storage = self._reader.folder, self._reader.storage
        self.first_samples = np.array([0, count])
        some = np.linspace(0, count - 1, min(count, _MEASURED)).astype(np.int64)
        self.size = int(self.lengths(some).mean() * count)
        self._is_compressed = self._reader.compresses(manifest.images)
        self._buffers = BufferPool(kept=4)
        self._attached = {key: each for each in manifest.attached for key in each.keys}
        self._wanted: dict[str, Integers] = {}  # the attached members of the fields in use
        if isinstance(manifest.files, Archives):
            files = self.spans(np.arange(count))[:, 0]
            if (np.diff(files) >= 0).all():  # then no block lies in two shards
                self.first_samples = np.append(np.unique(files, True)[1], count)

    def fingerprint(self) -> str:
        """Returns checksums of the names, of their ends, of the labels and of their numbers."""
        names, labels = self._manifest.names, self._manifest.labels
        codes = labels.codes if labels else np.zeros(len(self), np.uint8)
        text, ends = names.content.replace(b"\0", b""), names.starts - np.arange(len(self) + 1)
        if not text.isascii():
            encoded = [name.encode(errors="surrogatepass") for name in names]
            text, ends = b"".join(encoded), np.cumsum([0, *map(len, encoded)])
        sums = [text, ends.astype(np.int64), codes, self.dataset._numbers]
        if isinstance(self._manifest.files, Archives):  # shards may number their members alike
            sums.append(self.lengths(np.arange(len(self))))
        digits = "".join(f"{checksum(bytes(each)):08x}" for each in sums)
        return f"{len(self)} images in place, fingerprint {digits}"

    def fits(self, fingerprint: str) -> bool:
        """Tells whether a state fits. A loader that needs no labels ignores their checksums."""
        own = self.fingerprint()
        start = own.rindex(" ") + 17  # the labels have the third and fourth of the checksums
        as_saved = own[:start] + fingerprint[start : start + 16] + own[start + 16 :]
        return fingerprint == (own if self._needs_labels else as_saved)

    def store_index_in(self, folder: Path) -> None:
        real = Path(os.path.realpath(folder))
        existing = next(path for path in (real, *real.parents) if os.path.exists(path))
        if existing != real and str(existing) in self._folders_of_classes():
            warn(f"a new folder {folder} would be a class, so the index goes into {existing}")
            folder = existing
        if self._engine:
            keys = self._reader.keys(self._manifest.images)
            self._index = open_index(self._engine, folder, self._reader.folder, self.size, keys)

    def _folders_of_classes(self) -> set[str]:
        """Returns the real paths of folders that may hold class folders, judged by a few images."""
        if isinstance(self._manifest.files, Archives):
            return set()
        names = self._manifest.files.names
        folders = {folder_of(names[i]) for i in range(0, len(names), len(names) // 64 + 1)}
        found = {above for above, count in Counter(map(folder_of, folders)).items() if count > 1}
        found |= {""} if self._manifest.kind.endswith("folder") else set()
        return {os.path.realpath(self._reader.folder + name) for name in found}

    def lengths(self, numbers: Integers) -> Integers:
        return self._reader.spans(self._manifest.members(numbers))[:, 2]

    def spans(self, numbers: Integers) -> Integers:
        beside = [key for key in self._wanted if self._attached[key].files is self._manifest.files]
        others = (self._wanted[key].take(numbers) for key in beside)
        members = np.concatenate([self._manifest.members(numbers), *others])
        return self._reader.spans(members[members >= 0])

    def _change_times(self, numbers: Integers) -> Integers:
        return self._reader.change_times(self._manifest.members(numbers))

    def locate(self, numbers: Integers, needs: Needs) -> SampleTable:
        samples, members = SampleTable(numbers), self._manifest.members(numbers)
        for i, number in enumerate(numbers.tolist() if self._manifest.faults else ()):
            if fault := self._manifest.faults.get(number):
                samples.fail(i, fault)
        index = self.index if needs.uses_index else None
        # The core can neither read a compressed member by itself, nor search its stored bytes.
        if index and not needs.whole and not self._is_compressed:
            spans = self._reader.spans(members)
            samples.files = self._reader.storage.files_for(spans)
            if not index.attach(samples, needs.seek_points, needs.orientation, spans):
                self._read(samples, members, needs)
        elif index:
            self._read(samples, members, None)
            index.attach(samples, needs.seek_points, needs.orientation)
        else:
            self._read(samples, members, None if self._is_compressed else needs)
        return samples

    def _read(self, samples: SampleTable, members: Integers, searched: Needs | None) -> None:
        """Reads the samples that were not left in their files, and finds what is `searched`."""
        began, rows = time.perf_counter(), samples.open_in_memory().nonzero()[0]
        spans = np.zeros((len(samples), 3), np.int64)
        spans[rows], faults = self._reader.checked_spans(members[rows])
        for i, fault in faults.items():
            _fail(samples, int(rows[i]), fault)
        sizes, storage = spans[rows, 2], self._reader.storage
        ranges = np.column_stack([0 * sizes + len(samples.buffers), sizes.cumsum() - sizes, sizes])
        samples.data[rows] = samples.image[rows] = ranges
        if self._engine and (files := storage.files_for(spans)):
            samples.buffers.append(self._buffers.take(int(sizes.sum())))
            samples.seconds["read"] += time.perf_counter() - began
            search = searched.seek_point_search() if searched and searched.images else None
            reading, decoding = self._engine.get().read_images(
                samples.table, samples.buffers, spans, files, search
            )
            samples.seconds["decode"] += decoding
        else:
            memory, samples.error[:] = storage.read(spans)
            samples.buffers.append(memory)
            samples.status[samples.error > 0] = Status.UNREADABLE
            reading = time.perf_counter() - began
        for i in indices_of(samples.error == FILE_ENDS):
            samples.fail(i, SHRUNK, Status.UNREADABLE)
        began = time.perf_counter()
        for i in indices_of(samples.open_in_memory()) if self._reader.is_packed else ():
            try:
                data = self._reader.unpack(int(members[i]), samples.bytes_of(samples.data[i]))
                samples.data[i] = samples.image[i] = samples.add_buffer(data)
            except DataError as error:
                _fail(samples, i, error)
        samples.seconds["read"] += reading + time.perf_counter() - began

    def _named(self, samples: SampleTable, i: int, cause: str) -> DataError:
        return ListedRecord(self.dataset, int(samples.numbers[i])).error(cause)

    def read_chunks(
        self, numbers: Integers, at_least: int = 1, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[list[ListedRecord | DataError]]:
        """Yields samples with all their files, in chunks. Only a fault of the machine raises."""
        for chunk in self.all_chunks(numbers, at_least, chunk_bytes):
            records: list[ListedRecord | DataError] = []
            for record in (ListedRecord(self.dataset, number) for number in chunk.tolist()):
                try:
                    record.read_files()
                    records.append(record)
                except MachineError:
                    raise
                except DataError as error:
                    records.append(error.with_traceback(None))
            yield records

    def columns(self, samples: SampleTable, keys: Sequence[str]) -> list[Column]:
        def record_of(i: int) -> ListedRecord:
            (width, height), orientation = samples.size[i].tolist(), samples.orientation.item(i)
            header = (width, height, orientation) if width and orientation else ()
            record = ListedRecord(self.dataset, int(samples.numbers[i]), header)
            try:
                if has_boxes:
                    record.fit_boxes()
            except DataError as error:
                _fail(samples, i, error)
            return record

        found = {key: self._column(samples, key) for key in keys}
        if rest := [key for key, column in found.items() if column is None]:
            has_boxes = not {*rest}.isdisjoint(FITTED_KEYS)
            found.update(zip(rest, parsed_columns(samples, rest, record_of), strict=True))
        return [column for key in keys if (column := found[key])]

    def _column(self, samples: SampleTable, key: str) -> Column | None:
        """Returns a field of all samples at once, or None if each must be asked for it."""
        if key in self.dataset._image_keys:
            return _full(_BYTES, [bytes(samples.bytes_of(span)) for span in samples.image.tolist()])
        if key == LABEL_KEY and (labels := self._manifest.labels):
            return _full(_INT64, self.dataset._numbers[labels.codes[samples.numbers]])
        if key in _SIDES:
            return _full(_INT64, samples.size[:, _SIDES.index(key)].copy())
        if (attached := self._attached.get(key)) is None:
            return None
        if key not in self._wanted:
            self._wanted = self._wanted | {key: attached.column(key, len(self))}
        if ((members := self._wanted[key].take(samples.numbers)) < 0).any():
            return None
        values, faults = self.dataset._readers[attached.files].read(members)
        for i, fault in faults.items():
            if samples.status[i] <= OPEN:
                name = attached.files.path(int(members[i]))
                _fail(samples, i, type(fault)(f"{name}: {fault.cause}"))
        return _full(_BYTES, values)


def _fail(samples: SampleTable, i: int, error: DataError) -> None:
    status = Status.UNREADABLE if isinstance(error, MachineError) else Status.BAD_DATA
    samples.fail(i, error.cause, status)


def _full(kind: int, values: Sequence[bytes] | Integers) -> Column:
    """Makes a column with one value for each sample."""
    counts = np.ones(len(values), np.int64)
    return Column(kind * counts, counts, {kind: values}, {}, kind, 1)
