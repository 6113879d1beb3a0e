"""The members of tar and zip files, read where they lie."""

import io
import zipfile
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from ofpipe._base.encoded import Buffer
from ofpipe._base.errors import DataError, MachineError
from ofpipe._listing.packed import AS_IT_IS
from ofpipe._listing.places import ArchivedFiles
from ofpipe._listing.unreadable import explained
from ofpipe._sources.cached_index import keys_of
from ofpipe._sources.index_segments import Keys
from ofpipe._sources.paths import Paths
from ofpipe._sources.pieces import Faults, Pieces
from ofpipe._sources.samples import Integers, indices_of
from ofpipe._storage.local import LocalStorage

_ZIP_HEADER = np.dtype([("signature", "S4"), ("", "V22"), ("name", "<u2"), ("extra", "<u2")])
_HEADERS_AT_ONCE = 1 << 14


class ArchiveMembers(Pieces):
    def __init__(self, files: ArchivedFiles, images: Integers) -> None:
        self.paths = Paths.of(files.paths)
        self.storage = LocalStorage(self.paths.folder + name for name in self.paths.all_names())
        self._names, self._archives, self._archive_of, self._is_as_listed = files[2:]
        self._file_sizes, self._times = self.paths.sizes_and_times(np.arange(len(self.paths)))
        self._has_changed = np.zeros(len(self.paths), bool)  # as of that time
        self._spans = files.pieces[:, :3].copy()
        self._spans[self._spans[:, 0] < 0] = 0  # they lie in a compressed archive, and are unused
        self._misplaced: set[int] = set()
        methods = files.pieces[:, 3]
        in_zips = np.flatnonzero((methods != AS_IT_IS) & (files.pieces[:, 0] >= 0))
        self.is_packed = len(in_zips) > 0
        self.is_compressed = bool((methods[images] > zipfile.ZIP_STORED).any())
        if self.is_packed:
            self._packing = files.pieces[:, 2:].copy()
            for start in range(0, len(in_zips), _HEADERS_AT_ONCE):
                self._pass_headers(in_zips[start : start + _HEADERS_AT_ONCE])

    def _pass_headers(self, pieces: Integers) -> None:
        """A zip's directory says where a member's header starts, and only that how long it is."""
        spans, sizes = self._spans[pieces], self._packing[pieces, 2]
        spans[:, 1], spans[:, 2] = spans[:, 1].clip(0, 1 << 60), _ZIP_HEADER.itemsize
        memory, errors = self.storage.read(spans)
        if (errors > 0).any():
            raise MachineError("cannot be read", part=self.paths[spans[errors.argmax(), 0]])
        headers = memory.view(_ZIP_HEADER)
        spans[:, 1] += spans[:, 2] + headers["name"] + headers["extra"]
        fits = spans[:, 1] + sizes <= self._file_sizes[spans[:, 0]]
        is_there = (errors == 0) & (headers["signature"] == b"PK\x03\x04") & fits
        spans[:, 2] = sizes * is_there
        self._spans[pieces] = spans
        self._misplaced.update(pieces[~is_there].tolist())

    def files_of(self, pieces: Integers) -> Integers:
        return self._spans[:, 0].take(pieces)

    def spans(self, pieces: Integers) -> Integers:
        return self._spans.take(pieces, axis=0)

    def checked_spans(self, pieces: Integers) -> tuple[Integers, Faults]:
        spans, faults = self.spans(pieces), Faults()
        files = np.array([*set(spans[:, 0].tolist())], np.int64)
        sizes, times = self.paths.sizes_and_times(files)
        is_resized = sizes != self._file_sizes[files]
        # An image may be replaced, but not if it would then get another's label or caption.
        for i in indices_of((times != self._times[files]) & ~is_resized):
            path = self.paths.folder + self.paths.name(file := int(files[i]))
            self._has_changed[file] = not self._is_as_listed(file, path)
            self._times[file] = times[i]
        changed = files[is_resized | self._has_changed[files]]
        for i in indices_of(np.isin(spans[:, 0], changed)) if len(changed) else ():
            spans[i, 2] = 0
            faults[i] = MachineError(
                "the archive was changed or removed after it was opened: open the data again"
            )
        return spans, faults

    def keys(self, pieces: Integers | None) -> Callable[[], Keys]:
        return partial(_keys, self.paths.names, self._spans, pieces)

    def name(self, piece: int) -> str:
        return str(self._names[piece])

    def error(self, piece: int, cause: str) -> DataError:
        archive = self._archives[self._archive_of[piece]]
        return DataError(cause, part=archive, filename=self.name(piece))

    def unpack(self, piece: int, stored: Buffer) -> Buffer:
        size, method, packed_size, checksum = self._packing[piece].tolist()
        if piece in self._misplaced:
            raise DataError("corrupt: the member is not where the zip's directory says")
        if method == AS_IT_IS or (method == zipfile.ZIP_STORED and zlib.crc32(stored) == checksum):
            return stored
        info = zipfile.ZipInfo(self.name(piece))
        info.file_size, info.compress_type, info.compress_size = size, method, packed_size
        info.CRC = checksum
        with explained(info.filename):  # bounded, yet up to the checksum
            return zipfile.ZipExtFile(io.BytesIO(stored), "r", info).read(size + 1)


def _keys(names: bytes, spans: Integers, pieces: Integers | None) -> Keys:
    chosen = spans if pieces is None else spans[pieces]
    return keys_of(names, chosen[:, 0], chosen[:, 1])
