"""Holds records that were read once, for several `nn` modules that each take one feature."""

import threading
from functools import cached_property
from pathlib import Path

from ofpipe import _core
from ofpipe._base.errors import DataError
from ofpipe._base.threads import PerProcess
from ofpipe._records.record import Record
from ofpipe._sources.cached_index import CachedIndex
from ofpipe._sources.image_list import ImageList, Naming
from ofpipe._sources.interface import Column, Needs
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.samples import Integers, SampleTable


class Indexes:
    """Opens a cached index for each image key, as a reader does not know which will be decoded."""

    def __init__(
        self, source: OFRecordSource, engine: _core.Engine | None, folder: Path | None
    ) -> None:
        self._source, self._engine, self._folder = source, engine, folder
        self._by_key: dict[str, OFRecordSource] = {}
        self._lock = PerProcess(threading.Lock)

    def of(self, key: str) -> CachedIndex | None:
        if self._folder is None:
            return None
        with self._lock.get():
            if key not in self._by_key:
                source = self._source.for_images(key, self._engine)
                source.store_index_in(self._folder)
                self._by_key[key] = source
            return self._by_key[key].index


class _IndexedImages(ImageList):
    """Translates between positions in the list and the record numbers that the index goes by."""

    def __init__(self, samples: SampleTable, name: Naming, index: CachedIndex) -> None:
        super().__init__(samples, name)
        self._index = index

    def locate(self, numbers: Integers, needs: Needs) -> SampleTable:
        samples = self.samples.copy(self.samples.numbers[numbers], numbers)
        if needs.uses_index:
            self._index.attach(samples, needs.seek_points, needs.orientation)
        samples.numbers = numbers
        return samples

    def remember(self, samples: SampleTable) -> None:
        self._index.remember(samples.copy(self.samples.numbers[samples.numbers], slice(None)))


class HeldRecords:
    """Gives the columns and images of records in memory. It raises at the first bad record."""

    def __init__(self, source: OFRecordSource, indexes: Indexes, samples: SampleTable) -> None:
        self._source, self._indexes, self._samples = source, indexes, samples
        self._check(samples)

    @classmethod
    def read(cls, source: OFRecordSource, indexes: Indexes, numbers: Integers) -> "HeldRecords":
        return cls(source, indexes, source.locate(numbers, Needs(images=False)))

    def __len__(self) -> int:
        return len(self._samples)

    def some(self, rows: slice) -> "HeldRecords":
        samples = self._samples.copy(self._samples.numbers[rows], rows)
        return HeldRecords(self._source, self._indexes, samples)

    @cached_property
    def records(self) -> list[Record]:
        return list(map(unless_bad, self._source.records_of(self._samples)))

    def column(self, key: str) -> Column:
        return self._source.columns(self._samples, [key])[0]

    def images(self, key: str) -> ImageList:
        samples = self._samples.copy(self._samples.numbers, slice(None))
        self._source.find_images(samples, key)
        self._check(samples)
        if index := self._indexes.of(key):
            return _IndexedImages(samples, self._error, index)
        return ImageList(samples, self._error)

    def _error(self, i: int, cause: str) -> DataError:
        return self.records[i].error(cause)

    def _check(self, samples: SampleTable) -> None:
        if failed := samples.failed():
            raise self._source.error(samples, failed[0])
