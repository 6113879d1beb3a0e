"""Where each record and its index entry lie: 16 bytes of memory a record."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import MachineError, warn
from ofpipe._records import framing, index
from ofpipe._records.parts import Part
from ofpipe._storage.opening import side_by_side
from ofpipe._storage.streams import stream_of

Integers = NDArray[np.int64]


@dataclass
class _Layout:
    image_key: str | None  # None without an index
    record_sizes: NDArray[np.uint32]
    entry_sizes: NDArray[np.uint32]
    entries_start: int
    index_start: bytes = b""


class Catalog:
    """Files are numbered: part p is file 2p, and its index file 2p + 1."""

    new_labels: Sequence[dict[int, int | None]] = ()  # by part, for other classes of the user's

    def __init__(self, parts: Sequence[Part], use_index: bool = True) -> None:
        self.parts = list(parts)
        self.names = [part.name for part in parts]
        self.files = [file for part in parts for file in part.files]
        is_local = all(part.is_local for part in parts)
        layouts = side_by_side(partial(_layout, use_index=use_index), parts, is_local)
        if any(not part.is_local and part.size and part.index_size is None for part in parts):
            warn(
                "remote parts without an index are read whole just to open them: run `ofpipe "
                "index` on a local copy, and upload ofpipe-index/ too"
            )
        self.image_keys = [layout.image_key for layout in layouts]
        self._index_starts = [layout.index_start for layout in layouts]
        self.largest_record = max(int(layout.record_sizes.max(initial=0)) for layout in layouts)
        counts = [len(layout.record_sizes) for layout in layouts]
        self.first_records: Integers = np.cumsum([0, *counts], dtype=np.int64)
        self.sizes_checksum = checksum(self.first_records.tobytes())
        # Offsets as if all parts, and all entries, were laid end to end.
        self._offsets = np.zeros((len(self) + 1, 2), np.int64)
        for first, layout in zip(self.first_records.tolist(), layouts, strict=False):
            self.sizes_checksum = google_crc32c.extend(
                self.sizes_checksum, layout.record_sizes.tobytes()
            )
            sizes = np.stack([layout.record_sizes, layout.entry_sizes], axis=1)
            ends = self._offsets[first] + np.cumsum(sizes, axis=0, dtype=np.int64)
            self._offsets[first + 1 : first + 1 + len(sizes)] = ends
        self._files = np.arange(2 * len(parts)).reshape(-1, 2)
        self._file_starts = self._offsets[self.first_records[:-1]]
        self._file_starts[:, 1] -= [layout.entries_start for layout in layouts]

    def __len__(self) -> int:
        return int(self.first_records[-1])

    @property
    def size(self) -> int:
        """Of all parts, in bytes."""
        return int(self._offsets[-1, 0])

    def spans(self, indices: Integers) -> Integers:
        """(file, offset, length) of each record and of its entry, in shape (records, 2, 3)."""
        parts = self.parts_of(indices)
        starts = self._offsets.take(indices, axis=0)  # several times quicker than indexing
        spans = np.empty((len(indices), 2, 3), np.int64)
        spans[:, :, 0] = self._files.take(parts, axis=0)
        spans[:, :, 1] = starts - self._file_starts.take(parts, axis=0)
        spans[:, :, 2] = self._offsets[1:].take(indices, axis=0) - starts
        return spans

    def lengths(self, records: Integers) -> Integers:
        ends: Integers = self._offsets[1:].take(records, axis=0)
        return (ends - self._offsets.take(records, axis=0))[:, 0]

    def replaced_file(self, record: int) -> str | None:
        """Gives "part" or "index" if another has taken the place of the one that was opened."""
        number = int(self.parts_of(record))
        part, opened = self.parts[number], self._index_starts[number]
        with contextlib.suppress(OSError):
            if not part.is_local:
                own, its_index = part.files
                if own.is_replaced():
                    return "part"
                return "index" if opened and its_index.is_replaced() else None
            if os.path.getsize(part.path) != part.size:
                return "part"
            if opened:
                with open(part.index_path, "rb") as file:
                    start = file.read(len(opened))
                is_other = start != opened and start.startswith(index.MAGIC)
                if is_other or os.path.getsize(part.index_path) != part.index_size:
                    return "index"
        return None

    def parts_of(self, records: Integers | int) -> Integers:
        return self.first_records[1:].searchsorted(records, side="right")

    def place(self, record: int) -> tuple[str, int]:
        """The part's name, and the record's number in it."""
        part = int(self.parts_of(record))
        return self.names[part], record - int(self.first_records[part])


def read_index_table(part: Part) -> index.IndexTable | None:
    """None without an index. Raises DamagedIndexError, or DataError for a stale or newer one."""
    if part.index_size is None:
        return None

    def read(start: int, end: int) -> bytes:
        try:
            return part.store.read(part.index_path, start, end)
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise index.DamagedIndexError(
                f"it cannot be read: {error.strerror or error}"
            ) from error

    return index.read_table(read, part.index_size, part.size, part.name)


def scan_part(part: Part) -> Integers:
    """The size of each record, from the part itself."""
    with stream_of(part.files[0]) as file:
        return framing.scan(file, part.size, part.name)


def _layout(part: Part, use_index: bool) -> _Layout:
    try:
        return _read_layout(part, use_index)
    except OSError as error:
        raise MachineError(f"cannot be read: {error.strerror or error}", part=part.name) from error


def _read_layout(part: Part, use_index: bool) -> _Layout:
    try:
        if use_index and (table := read_index_table(part)):
            sizes = table.record_sizes.astype(np.uint32), table.entry_sizes.astype(np.uint32)
            return _Layout(table.image_key, *sizes, table.entries_start, table.start)
    except index.DamagedIndexError as damage:
        warn(f"the index of {part.name} is damaged and not used ({damage}); {index.REBUILD}")
    record_sizes = scan_part(part).astype(np.uint32)
    return _Layout(None, record_sizes, np.zeros_like(record_sizes), 0)
