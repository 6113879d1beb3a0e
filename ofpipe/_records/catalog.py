"""Finds where each record and its index entry lie, with 16 bytes of memory a record."""

import contextlib
from collections.abc import Sequence
from functools import partial

import google_crc32c
import numpy as np

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, MachineError, warn
from ofpipe._records import framing, index
from ofpipe._records.parts import Part
from ofpipe._storage.interface import Integers
from ofpipe._storage.stores import side_by_side
from ofpipe._storage.streams import stream_of


class Catalog:
    """Locates the records of some parts. In a span, part p is file 2p, and its index is 2p + 1."""

    # With `classes=`, it maps each part's labels to new numbers, or to None for those left out.
    new_labels: Sequence[dict[int, int | None]] = ()

    def __init__(self, parts: Sequence[Part], use_index: bool = True) -> None:
        self.parts = list(parts)
        self.names = [part.name for part in parts]
        self.files = [file for part in parts for file in part.files]
        self.is_local = all(part.is_local for part in parts)
        tables = side_by_side(partial(_table_of, use_index=use_index), parts, self.is_local)
        if any(not part.is_local and part.size and part.index_size is None for part in parts):
            warn(
                "remote parts without an index are read whole just to open them: run `ofpipe "
                "index` on a local copy, and upload ofpipe-index/ too"
            )
        self.image_keys = [table.image_key for table in tables]
        self._first_index_bytes = [table.first_bytes for table in tables]
        self.largest_record = max(int(table.record_sizes.max(initial=0)) for table in tables)
        counts = [len(table.record_sizes) for table in tables]
        self.first_records: Integers = np.cumsum([0, *counts], dtype=np.int64)
        self.sizes_checksum = checksum(self.first_records.tobytes())
        # These are offsets as if all parts, and all entries, were laid end to end.
        self._offsets = np.zeros((len(self) + 1, 2), np.int64)
        for first, (_, sizes, entry_sizes, *_) in zip(self.first_records, tables, strict=False):
            self.sizes_checksum = google_crc32c.extend(self.sizes_checksum, sizes.tobytes())
            self._offsets[first + 1 : first + 1 + len(sizes)].T[:] = sizes, entry_sizes
        self._offsets.cumsum(axis=0, out=self._offsets)
        self.size = int(self._offsets[-1, 0])  # of all parts, in bytes
        self._files = np.arange(2 * len(parts)).reshape(-1, 2)
        self._file_starts = self._offsets[self.first_records[:-1]]
        self._file_starts[:, 1] -= [table.entries_start for table in tables]

    def __len__(self) -> int:
        return int(self.first_records[-1])

    def spans(self, records: Integers) -> Integers:
        """Returns the span of each record and of its index entry, in shape (records, 2, 3)."""
        parts = self.parts_of(records)
        starts = self._offsets.take(records, axis=0)  # several times quicker than indexing
        spans = np.empty((len(records), 2, 3), np.int64)
        spans[:, :, 0] = self._files.take(parts, axis=0)
        spans[:, :, 1] = starts - self._file_starts.take(parts, axis=0)
        spans[:, :, 2] = self._offsets[1:].take(records, axis=0) - starts
        return spans

    def lengths(self, records: Integers) -> Integers:
        ends: Integers = self._offsets[1:].take(records, axis=0)
        return (ends - self._offsets.take(records, axis=0))[:, 0]

    def replaced_file(self, record: int) -> str | None:
        """Returns "part" or "index" if that file has been replaced since it was opened."""
        number = int(self.parts_of(record))
        part, opened = self.parts[number], self._first_index_bytes[number]
        own, its_index = part.files
        with contextlib.suppress(OSError):
            if own.is_replaced():
                return "part"
            if opened and its_index.is_replaced():
                return "index"
            if opened and part.is_local:  # a local file has no version to compare
                start = part.store.read(part.index_path, 0, len(opened))
                return "index" if start != opened and start.startswith(index.MAGIC) else None
        return None

    def parts_of(self, records: Integers | int) -> Integers:
        return self.first_records[1:].searchsorted(records, side="right")

    def error(self, record: int, cause: str, filename: str | None = None) -> DataError:
        part = int(self.parts_of(record))
        number = record - int(self.first_records[part])
        return DataError(cause, part=self.names[part], record=number, filename=filename)


def read_index_table(part: Part) -> index.IndexTable | None:
    """Returns None without an index. Raises DamagedIndexError, or DataError if stale or newer."""
    if part.index_size is None:
        return None

    def read(start: int, end: int) -> bytes:
        try:
            return part.store.read(part.index_path, start, end)
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            cause = f"it cannot be read: {error.strerror or error}"
            raise index.DamagedIndexError(cause) from error

    return index.read_table(read, part.index_size, part.size, part.name)


def _table_of(part: Part, use_index: bool) -> index.IndexTable:
    """Returns the sizes of a part's records: from its index, or else by scanning the part."""
    try:
        try:
            if use_index and (table := read_index_table(part)):
                return table
        except index.DamagedIndexError as damage:
            warn(f"the index of {part.name} is damaged and not used ({damage}); {index.REBUILD}")
        with stream_of(part.files[0]) as file:
            sizes = np.fromiter(framing.scan(file, part.size, part.name), np.int64)
    except OSError as error:
        raise MachineError(f"cannot be read: {error.strerror or error}", part=part.name) from error
    return index.IndexTable(None, sizes.astype(np.uint32), np.zeros(len(sizes), np.uint32))
