"""The source for an InPlaceDataset: its images, with the listing's labels and other fields."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ofpipe import _core
from ofpipe._base.errors import DataError, MachineError, warn
from ofpipe._listing.interface import LABEL_KEY
from ofpipe._listing.names import folder_of
from ofpipe._listing.places import NONE
from ofpipe._records.features import KINDS
from ofpipe._sources.archive_members import ArchiveMembers
from ofpipe._sources.files import FileSource, fail
from ofpipe._sources.in_place import InPlaceDataset, ListedRecord
from ofpipe._sources.interface import ABSENT, CHUNK_BYTES, Column
from ofpipe._sources.record_columns import parsed_columns
from ofpipe._sources.samples import OPEN, Integers, Samples, indices_of

_BYTES, _INT64 = map(KINDS.index, ["bytes_list", "int64_list"])
_SIDES = ("width", "height")


class ListedSource(FileSource):
    dataset: InPlaceDataset
    has_fields = True

    def __init__(self, dataset: InPlaceDataset, engine: _core.Engine | None) -> None:
        super().__init__(dataset._pieces, dataset._images, len(dataset), engine)
        self.dataset = dataset
        self._wanted: frozenset[str] = frozenset()  # the other files, to be read ahead too
        if isinstance(self._pieces, ArchiveMembers):
            files = self._pieces.files_of(self._pieces_of(np.arange(len(dataset))))
            if (np.diff(files) >= 0).all():  # then no block lies in two shards
                self.first_samples = np.append(np.unique(files, True)[1], len(dataset))

    def fingerprint(self) -> str:
        return f"{len(self)} images in place, fingerprint {self.dataset._fingerprint}"

    def store_index_in(self, folder: Path) -> None:
        real = Path(os.path.realpath(folder))
        existing = next(place for place in (real, *real.parents) if os.path.exists(place))
        if existing != real and str(existing) in self._folders_of_classes():
            warn(f"a new folder {folder} would be a class, so the index goes into {existing}")
            folder = existing
        super().store_index_in(folder)

    def _folders_of_classes(self) -> set[str]:
        """The real paths of those that may hold class folders, judged by some of the images."""
        if isinstance(self._pieces, ArchiveMembers):
            return set()
        paths = self._pieces.paths
        folders = {folder_of(paths.name(i)) for i in range(0, len(paths), len(paths) // 64 + 1)}
        found = {above for above, count in Counter(map(folder_of, folders)).items() if count > 1}
        if self.dataset._is_folder:
            found.add("")
        return {os.path.realpath(paths.folder + name) for name in found}

    def spans(self, numbers: Integers) -> Integers:
        others = [self.dataset._others[key].take(numbers) for key in self._wanted]
        pieces = np.concatenate([self._pieces_of(numbers), *others])
        return self._pieces.spans(pieces[pieces >= 0])

    def read_chunks(
        self, numbers: Integers, at_least: int = 1, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[list[ListedRecord | DataError]]:
        """Those samples with all their files, in bounded memory. A fault of the machine raises."""
        for chunk in self.all_chunks(numbers, at_least, chunk_bytes):
            records: list[ListedRecord | DataError] = []
            for record in map(self.dataset._record, chunk.tolist()):
                try:
                    record.read_files()
                    records.append(record)
                except MachineError:
                    raise
                except DataError as error:
                    records.append(error.with_traceback(None))
            yield records

    def _new_samples(self, numbers: Integers) -> Samples:
        samples, faults = Samples(numbers), self.dataset._faults
        for i, number in enumerate(numbers.tolist() if faults else ()):
            if number in faults:
                samples.fail(i, faults[number])
        return samples

    def columns(self, samples: Samples, keys: Sequence[str]) -> list[Column]:
        found = {key: self._column(samples, key) for key in keys}
        if rest := [key for key, column in found.items() if column is None]:
            numbers = samples.numbers.tolist()
            parsed = parsed_columns(samples, rest, lambda i: self.dataset._record(numbers[i]))
            found.update(zip(rest, parsed, strict=True))
        return [column for key in keys if (column := found[key])]

    def _column(self, samples: Samples, key: str) -> Column | None:
        """None for a field that takes a look at each sample."""
        dataset = self.dataset
        if key in dataset._image_keys:
            return _full(_BYTES, [bytes(samples.bytes_of(span)) for span in samples.image.tolist()])
        if key == LABEL_KEY and dataset._all_have_labels:
            labels = dataset._label_of.take(samples.numbers)
            return _full(_INT64, dataset._label_numbers.take(labels))
        if key in _SIDES:
            return _full(_INT64, samples.size[:, _SIDES.index(key)].copy())
        return self._files(samples, key) if key in dataset._others else None

    def _files(self, samples: Samples, key: str) -> Column:
        self._wanted |= {key}
        pieces = self.dataset._others[key].take(samples.numbers)
        rows = (pieces >= 0).nonzero()[0]
        values, faults = self._pieces.read(pieces[rows])
        for at, fault in faults.items():
            if samples.status[rows[at]] <= OPEN:
                cause = f"{self._pieces.name(int(pieces[rows[at]]))}: {fault.cause}"
                fail(samples, int(rows[at]), type(fault)(cause))
        if len(rows) == len(pieces):
            return _full(_BYTES, values)
        causes = {}
        for i in indices_of((pieces == NONE) & samples.have_fields()):
            try:
                self.dataset._record(int(samples.numbers[i])).values(key)
            except DataError as error:
                causes[i] = error.cause
        kinds, counts = np.where(pieces == NONE, ABSENT, _BYTES), (pieces >= 0).astype(np.int64)
        return Column(kinds, counts, {_BYTES: values}, causes)


def _full(kind: int, values: Sequence[bytes] | Integers) -> Column:
    """One value for each sample."""
    counts = np.ones(len(values), np.int64)
    return Column(kind * counts, counts, {kind: values}, {}, kind, 1)
