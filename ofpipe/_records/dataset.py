"""OFRecordDataset: records by number."""

import operator
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np

from ofpipe import _core
from ofpipe._base import checks
from ofpipe._records.catalog import Catalog, Integers
from ofpipe._records.description import read_classes
from ofpipe._records.features import FeatureValue
from ofpipe._records.parts import Source, find_parts
from ofpipe._records.reader import RecordReader, sound
from ofpipe._records.record import Sample
from ofpipe._storage.cache import CachedRanges
from ofpipe._storage.local import local_storage
from ofpipe._storage.ranges import FileSystemRanges, RangeSource
from ofpipe._storage.remote import BlockStorage, RangeStorage
from ofpipe._storage.retry import DEFAULT_RETRIES

_READ_AT_ONCE = 1024


class OFRecordDataset:
    """The records of OFRecord part files, as a sequence of dicts.

    Numeric features are 1-D NumPy arrays, and bytes features are lists of bytes. Nothing is
    written, and no index is needed; where there is one, each record's checksum is checked.

    Args:
        data: A folder of parts, a part file, a glob, an fsspec URL of any of those, or a list.
        storage_options: For the URL's file system, such as credentials.
        cache_dir: A local folder that keeps what was read, for later epochs and runs.
        cache_bytes: The most that it holds.
        retries: How often a failed remote request is tried again.
    """

    def __init__(
        self,
        data: Source,
        *,
        storage_options: dict[str, Any] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_bytes: int = 10 << 30,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        checks.integer("cache_bytes", cache_bytes, 1)
        checks.integer("retries", retries, 0)
        parts = find_parts(data, storage_options, retries=retries)
        self._catalog = Catalog(parts, retries=retries)
        self._ranges: RangeSource = FileSystemRanges(parts, retries)
        self._is_cached = cache_dir is not None
        self._is_local = all(part.is_local for part in parts) and not self._is_cached
        if cache_dir is not None:
            self._ranges = CachedRanges(self._ranges, Path(cache_dir), cache_bytes)
        self._reader = self._new_reader(_core.new_engine(threads=0))

    @property
    def parts(self) -> list[str]:
        """The paths of the part files, in the order of their records."""
        return list(self._catalog.names)

    @cached_property
    def classes(self) -> list[str] | None:
        """The class names by label, if the dataset stores them."""
        return read_classes(self._catalog.parts)

    def __len__(self) -> int:
        return len(self._catalog)

    def __getitem__(self, index: SupportsIndex) -> dict[str, FeatureValue]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"record {number} is out of range: the dataset has {len(self)}")
        return Sample(self._reader.read(np.array([number % len(self)]))[0])

    def __iter__(self) -> Iterator[dict[str, FeatureValue]]:
        if self._is_local or type(self).__getitem__ is not OFRecordDataset.__getitem__:
            yield from (self[number] for number in range(len(self)))
            return
        for start in range(0, len(self), _READ_AT_ONCE):
            numbers = np.arange(start, min(start + _READ_AT_ONCE, len(self)))
            for chunk in self._reader.read_chunks(numbers):
                yield from (Sample(sound(record)) for record in chunk)

    def __repr__(self) -> str:
        return f"OFRecordDataset({len(self)} records in {len(self.parts)} parts)"

    @cached_property
    def _fingerprint(self) -> str:
        """Tells datasets apart, wherever they lie and whether or not they have an index."""
        ends = self._catalog.spans(np.array([0, len(self) - 1]))[:, 0]
        contents = "".join(f"{value:08x}" for value in self._reader.storage.fetch(ends).checksums)
        return f"{len(self)} records, fingerprint {self._catalog.sizes_checksum:08x}{contents}"

    def _new_reader(self, engine: _core.Engine | None) -> RecordReader:
        if self._is_local:
            return RecordReader(self._catalog, local_storage(self._catalog.parts, engine))
        return RecordReader(self._catalog, RangeStorage(self._ranges))

    def _new_block_reader(self, bounds: Integers, capacity: int) -> RecordReader:
        return RecordReader(
            self._catalog, BlockStorage(self._ranges, self._catalog, bounds, capacity)
        )
