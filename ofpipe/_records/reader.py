"""Reads records by number and checks them against the index."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._records import framing, index
from ofpipe._records.catalog import Catalog
from ofpipe._records.record import Record
from ofpipe._storage.local import Fetched, Storage

CHUNK_BYTES = 32 << 20

_DAMAGED_ENTRY = f"corrupt: the record's entry in the index is damaged; {index.REBUILD}"
_WRONG_CHECKSUM = (
    "corrupt: the record's checksum is not the one in the index, so the part is damaged or the "
    "index is stale. If the part is as it should be, run `ofpipe index`"
)
_CHANGED = "corrupt: the part has changed since it was opened"


class RecordReader:
    def __init__(self, catalog: Catalog, storage: Storage) -> None:
        self.catalog = catalog
        self.storage = storage

    def read(self, indices: NDArray[np.int64]) -> list[Record]:
        """Raises at the first bad record."""
        return [sound(item) for chunk in self.read_chunks(indices, len(indices)) for item in chunk]

    def expect(self, indices: NDArray[np.int64]) -> None:
        self.storage.expect(self.catalog.spans(indices).reshape(-1, 3))

    def read_chunks(
        self, indices: NDArray[np.int64], at_least: int = 1, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[list[Record | DataError]]:
        """The records in order, about `chunk_bytes` or `at_least` records at a time."""
        spans = self.catalog.spans(indices)
        numbers, sizes = indices.tolist(), spans[:, 0, 2].tolist()
        refused = {}
        if max(sizes, default=0) - framing.LENGTH.size > limits.max_record_bytes:
            for row, size in enumerate(sizes):
                if size - framing.LENGTH.size > limits.max_record_bytes:
                    refused[row] = framing.too_long(size - framing.LENGTH.size)
                    spans[row, :, 2] = 0
        for start, end in _chunks(sizes, at_least, chunk_bytes):
            fetched = self.storage.fetch(spans[start:end].reshape(-1, 3))
            for row, cause in refused.items():
                if start <= row < end:
                    fetched.failures[2 * (row - start)] = cause
            yield self._check(numbers[start:end], spans[start:end, 0, 0].tolist(), fetched)

    def _check(
        self, numbers: list[int], files: list[int], fetched: Fetched
    ) -> list[Record | DataError]:
        catalog = self.catalog
        results: list[Record | DataError] = []
        pieces, checksums, failures = fetched
        record: Record | DataError
        for at, number, file in zip(range(0, len(pieces), 2), numbers, files, strict=True):
            framed, entry_bytes = pieces[at], pieces[at + 1]
            if failures and at in failures:
                record = self._error(number, b"", failures[at])
            elif failures and at + 1 in failures:
                record = self._error(number, framed, f"its index file: {failures[at + 1]}")
            elif not entry_bytes:
                if framing.LENGTH.unpack_from(framed)[0] == len(framed) - framing.LENGTH.size:
                    record = Record(catalog, number, framed)
                else:
                    record = self._error(number, b"", _CHANGED)
            elif checksums[at + 1] != index.SOUND_ENTRY:
                record = self._error(number, framed, _DAMAGED_ENTRY)
            elif (entry := index.ENTRY.unpack_from(entry_bytes))[0] != checksums[at]:
                record = self._error(number, framed, _WRONG_CHECKSUM)
            else:
                key = catalog.image_keys[file >> 1]
                record = Record(catalog, number, framed, key, entry, entry_bytes)
            results.append(record)
        return results

    def _error(self, number: int, framed: bytes | memoryview, cause: str) -> DataError:
        return Record(self.catalog, number, framed).error(cause)


def sound(item: Record | DataError) -> Record:
    if isinstance(item, DataError):
        raise item
    return item


def _chunks(sizes: list[int], at_least: int, chunk_bytes: int) -> Iterator[tuple[int, int]]:
    start = total = 0
    if sum(sizes) > chunk_bytes:
        for row, size in enumerate(sizes):
            if total + size > chunk_bytes and row - start >= at_least:
                yield start, row
                start, total = row, 0
            total += size
    if sizes:
        yield start, len(sizes)
