"""Defines OFRecordDataset, which gives the records of parts by their number."""

import operator
import os
import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._listing.labels import Label, Labels, numbered
from ofpipe._listing.opening import load_classes
from ofpipe._listing.options import ListingOptions
from ofpipe._records.catalog import Catalog
from ofpipe._records.description import classes_by_folder, read_classes
from ofpipe._records.features import FeatureValue
from ofpipe._records.parts import Location, Locations, Part, find_parts, local_path
from ofpipe._records.record import Sample
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.whole_column import read_column
from ofpipe._storage.cache import CachedStorage
from ofpipe._storage.page_folder import PageFolder
from ofpipe._storage.retry import DEFAULT_RETRIES


class OFRecordDataset:
    """Reads the records of OFRecord part files, as a sequence of dicts.

    Numeric features are 1-D NumPy arrays, and bytes features are lists of bytes. Nothing is
    written, and no index is needed; where there is one, each record's checksum is checked.

    Args:
        data: It names a folder of parts, a part file or a glob, by a path or an fsspec URL. It
            may also be a list of those.
        storage_options: They go to the URL's file system, and may hold its credentials.
        cache_dir: This local folder keeps what was read, for later epochs and runs.
        cache_bytes: The cache holds at most this many bytes.
        retries: A failed remote request is tried again this many times.
        classes: It numbers the stored classes anew, as `InPlaceDataset`'s `classes` does.

    Example:
        record = ofpipe.OFRecordDataset("data/")[0]
        print(record["class/label"][0], len(record["encoded"][0]))
    """

    def __init__(
        self,
        data: Locations,
        *,
        storage_options: dict[str, Any] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_bytes: int = 10 << 30,
        retries: int = DEFAULT_RETRIES,
        classes: Location | Sequence[str] | None = None,
    ) -> None:
        checks.integer("cache_bytes", cache_bytes, 1)
        checks.integer("retries", retries, 0)
        parts = find_parts(data, storage_options, retries=retries)
        catalog, cache = Catalog(parts), None
        if cache_dir is not None:
            folder = PageFolder(local_path("cache_dir", cache_dir), cache_bytes)
            # An index has checksums for two files: its part and itself.
            has_checksums = [key is not None for key in catalog.image_keys for _ in range(2)]
            cache = CachedStorage(catalog.files, folder, has_checksums)
        self._source = OFRecordSource(catalog, _core.inline_engine(), None, cache)
        if classes is not None:
            wanted = load_classes(classes, ListingOptions())
            self.classes, catalog.new_labels = _renumbered(parts, wanted)

    @property
    def parts(self) -> list[str]:
        """Returns the paths or whole URLs of the part files, in the order of their records."""
        return [part.url for part in self._source.catalog.parts]

    @cached_property
    def classes(self) -> list[str] | None:
        """Returns the class names by label, or None if the dataset stores none."""
        return read_classes(self._source.catalog.parts)

    def column(self, key: str) -> NDArray[Any]:
        """Returns one feature of all records, in their order. With an index, no image is read.

        One value a record gives a 1-D array, and `k` values one of shape (records, k). Integers
        are int64, and bytes are objects. If some records have no value, those are NaN among
        numbers, which then are floats, and None among bytes. Other unequal counts give an array
        of objects, with each record's values.

        Raises:
            DataError: No record has the feature, or a record is damaged or not the indexed one.
        """
        return read_column(self._source, key)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: SupportsIndex) -> dict[str, FeatureValue]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"record {number} is out of range: the dataset has {len(self)}")
        return Sample(self._source.read(np.array([number % len(self)]))[0])

    def __iter__(self) -> Iterator[dict[str, FeatureValue]]:
        if type(self).__getitem__ is not OFRecordDataset.__getitem__:  # a subclass has its own
            yield from (self[number] for number in range(len(self)))
            return
        numbers = np.arange(len(self))  # a subclass may be shorter than its parts
        for chunk in self._source.read_chunks(numbers, chunk_bytes=self._source.bytes_at_once):
            yield from (Sample(unless_bad(record).detached()) for record in chunk)

    def __repr__(self) -> str:
        return f"OFRecordDataset({len(self)} records in {len(self.parts)} parts)"


def _renumbered(
    parts: list[Part], classes: list[str] | str | None
) -> tuple[list[str] | None, list[dict[int, int | None]]]:
    """Returns the new class names, and for each part the new number of each label."""
    stored, tables = classes_by_folder(parts), dict[str, dict[int, int | None]]()
    entries = []
    for folder, names in stored.items():
        for number, name in enumerate(names):
            if isinstance(classes, list) and name == str(number) and name not in classes:
                tables.setdefault(folder, {})[number] = None  # digits fill the gaps between ids
            else:
                entries.append((folder, number, name))
    keeps_numbers = isinstance(classes, list)  # they tell apart two classes of one name
    found = Labels.of(Label(number if keeps_numbers else None, name) for _, number, name in entries)
    found = numbered(found, classes, lambda row, cause: DataError(cause, part=entries[row][0]))
    for row, (folder, number, _) in enumerate(entries):
        if found[row].number != number:
            tables.setdefault(folder, {})[number] = found[row].number
    return found.classes, [tables.get(posixpath.dirname(part.name), {}) for part in parts if tables]


def open_source(
    data: Locations | OFRecordDataset,
    image_key: str | None,
    engine: _core.Engine | None,
    storage_options: dict[str, Any] | None = None,
) -> OFRecordSource:
    """Returns a source of these parts for one image key, which shares an open dataset's catalog."""
    if not isinstance(data, OFRecordDataset):
        data = OFRecordDataset(data, storage_options=storage_options)
    elif storage_options is not None:
        raise ValueError("the dataset is already open: pass storage_options to OFRecordDataset")
    source = data._source.for_images(image_key, engine)
    source.dataset = data
    return source
