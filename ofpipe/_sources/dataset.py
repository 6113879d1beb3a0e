"""OFRecordDataset: records by number."""

import operator
import os
import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._listing.classes import numbered
from ofpipe._listing.labels import Label, Labels
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.other_sets import load_classes
from ofpipe._records.catalog import Catalog
from ofpipe._records.description import classes_by_folder, read_classes
from ofpipe._records.features import FeatureValue
from ofpipe._records.parts import Location, Locations, Part, find_parts, local_path
from ofpipe._records.record import Sample
from ofpipe._sources.ofrecord import OFRecordSource, cached_storage, unless_bad
from ofpipe._sources.whole_column import read_column
from ofpipe._storage.opening import Stores
from ofpipe._storage.page_folder import PageFolder
from ofpipe._storage.retry import DEFAULT_RETRIES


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
        classes: Numbers the stored classes anew, as InPlaceDataset's `classes` does.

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
        self._source = _opened(parts, cache_dir, cache_bytes)
        if classes is not None:
            renumbered = _renumbered(parts, load_classes(classes, ListingOptions()))
            self.classes, self._source.catalog.new_labels = renumbered

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_source" not in state and "_catalog" in state:  # pickled by an earlier release
            state = state | {"_old": _from_old_pickle(state["_catalog"], state["_ranges"])}
            state = {k: v for k, v in state.items() if k not in ("_catalog", "_ranges", "_reader")}
        vars(self).update(state)

    @cached_property
    def _source(self) -> OFRecordSource:
        """Only after an old pickle, which must load where its files are absent too."""
        return _opened(*vars(self)["_old"])

    @property
    def parts(self) -> list[str]:
        """The paths or whole URLs of the part files, in the order of their records."""
        return [part.url for part in self._source.catalog.parts]

    @cached_property
    def classes(self) -> list[str] | None:
        """The class names by label, if the dataset stores them."""
        return read_classes(self._source.catalog.parts)

    def column(self, key: str) -> NDArray[Any]:
        """One feature of all records, in their order. With an index, no image is read.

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
        if type(self).__getitem__ is not OFRecordDataset.__getitem__:
            yield from (self[number] for number in range(len(self)))
            return
        numbers = np.arange(len(self))
        for chunk in self._source.read_chunks(numbers, chunk_bytes=self._source.bytes_at_once):
            yield from (Sample(unless_bad(record).detached()) for record in chunk)

    def __repr__(self) -> str:
        return f"OFRecordDataset({len(self)} records in {len(self.parts)} parts)"


def _opened(
    parts: list[Part], cache_dir: str | os.PathLike[str] | None, cache_bytes: int
) -> OFRecordSource:
    catalog, cache = Catalog(parts), None
    if cache_dir is not None:
        cache = cached_storage(catalog, PageFolder(local_path("cache_dir", cache_dir), cache_bytes))
    return OFRecordSource(catalog, _core.new_engine(0), None, cache)


def _renumbered(
    parts: list[Part], classes: list[str] | str | None
) -> tuple[list[str] | None, list[dict[int, int | None]]]:
    """Gives the new class names, and for each part the new number of each label."""
    stored, tables = classes_by_folder(parts), dict[str, dict[int, int | None]]()
    pairs = []
    for folder, names in stored.items():
        for number, name in enumerate(names):
            if isinstance(classes, list) and name == str(number) and name not in classes:
                tables.setdefault(folder, {})[number] = None  # digits fill the gaps between ids
            else:
                pairs.append((folder, number, name))
    keeps_numbers = isinstance(classes, list)  # they tell apart two classes of one name
    found = Labels.of(Label(number if keeps_numbers else None, name) for _, number, name in pairs)
    found = numbered(found, classes, lambda row, cause: DataError(cause, part=pairs[row][0]))
    for row, (folder, number, _) in enumerate(pairs):
        if found[row].number != number:
            tables.setdefault(folder, {})[number] = found[row].number
    return found.classes, [tables.get(posixpath.dirname(part.name), {}) for part in parts if tables]


def _from_old_pickle(catalog: Any, ranges: Any) -> tuple[list[Part], Path | None, int]:
    stores = Stores({}, getattr(ranges, "_source", ranges)._retries)
    parts = [
        Part(
            stores.of(old.filesystem),
            old.path,
            old.size,
            old.index_size,
            old.version,
            old.index_version,
        )
        for old in catalog.parts
    ]
    return parts, getattr(ranges, "_folder", None), getattr(ranges, "_capacity", 0)


def open_source(
    data: Locations | OFRecordDataset,
    image_key: str | None,
    engine: _core.Engine | None,
    storage_options: dict[str, Any] | None = None,
) -> OFRecordSource:
    if not isinstance(data, OFRecordDataset):
        data = OFRecordDataset(data, storage_options=storage_options)
    elif storage_options is not None:
        raise ValueError("the dataset is already open: pass storage_options to OFRecordDataset")
    source = data._source.for_images(image_key, engine)
    source.dataset = data
    return source
