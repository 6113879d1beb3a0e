"""OFRecordDataset: records by number."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import SupportsIndex

import numpy as np

from ofpipe import _core
from ofpipe._records.catalog import Catalog
from ofpipe._records.description import read_classes
from ofpipe._records.features import FeatureValue
from ofpipe._records.parts import Source, find_parts
from ofpipe._records.reader import RecordReader
from ofpipe._records.record import Sample
from ofpipe._records.storage import local_storage


class OFRecordDataset:
    """The records of OFRecord part files, as a sequence of dicts.

    Numeric features are 1-D NumPy arrays, and bytes features are lists of bytes. Nothing is
    written, and no index is needed; where there is one, each record's checksum is checked.

    Args:
        data: A folder of parts, a part file, a glob, or a list of those.
    """

    def __init__(self, data: Source) -> None:
        self._catalog = Catalog(find_parts(data))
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
        return (self[number] for number in range(len(self)))

    def __repr__(self) -> str:
        return f"OFRecordDataset({len(self)} records in {len(self.parts)} parts)"

    @cached_property
    def _fingerprint(self) -> str:
        """Tells datasets apart, wherever they lie and whether or not they have an index."""
        ends = self._catalog.spans(np.array([0, len(self) - 1]))[:, 0]
        contents = "".join(f"{value:08x}" for value in self._reader.storage.fetch(ends).checksums)
        return f"{len(self)} records, fingerprint {self._catalog.sizes_checksum:08x}{contents}"

    def _new_reader(self, engine: _core.Engine | None) -> RecordReader:
        return RecordReader(self._catalog, local_storage(self._catalog.parts, engine))
