"""Reads numbered files in batches where they lie: loose on a disk, or within tar and zip files."""

import io
import os
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from stat import S_ISREG
from typing import Any

import numpy as np

from ofpipe import _core
from ofpipe._base.encoded import Buffer
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.file_sets import DiskFiles, FileSet
from ofpipe._listing.files.archives import ARCHIVE, METHOD, OFFSET, PACKED_SIZE, Archives
from ofpipe._listing.files.entries import IN_TAR, unzipping
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import translate_errors
from ofpipe._sources.cached_index import Keys, keys_of
from ofpipe._sources.samples import Integers, indices_of
from ofpipe._storage.interface import FILE_ENDS
from ofpipe._storage.local import LocalStorage

Faults = dict[int, DataError]  # by position among the members asked for; only their causes count

SHRUNK = "cannot be read: the file has become shorter just now"
_CHANGED = "the archive was changed or removed after it was opened: open the data again"
_MOST_BYTES = 2**32 - 1
_ZIP_HEADER = np.dtype([("signature", "S4"), ("", "V22"), ("name", "<u2"), ("extra", "<u2")])
_HEADERS_AT_ONCE = 1 << 14


def reader_of(files: FileSet) -> "MemberReader":
    assert isinstance(files, Archives | DiskFiles)
    return _ArchiveReader(files) if isinstance(files, Archives) else _LooseReader(files)


class MemberReader(ABC):
    """Finds the spans of members in its `storage`, and reads them."""

    storage: LocalStorage
    is_packed = False  # the bytes of a span must go through `unpack`

    def __init__(self, on_disk: DiskFiles) -> None:
        self.folder, self._paths = on_disk.folder, on_disk.names
        if not self._paths.content.isascii():  # the file system may have another encoding
            self._paths = Texts(os.fsencode(self._paths.content.decode(errors="surrogateescape")))

    @abstractmethod
    def spans(self, members: Integers) -> Integers:
        """Returns the spans as they were last seen. One that cannot be read has the length 0."""

    @abstractmethod
    def checked_spans(self, members: Integers) -> tuple[Integers, Faults]:
        """Returns the spans as they are now, for members that no checksum will vouch for."""

    @abstractmethod
    def keys(self, members: Integers | None) -> Callable[[], Keys]:
        """Returns a function that makes the index's keys for those members, and can be pickled."""

    def compresses(self, members: Any) -> bool:
        return False

    def unpack(self, member: int, stored: Buffer) -> Buffer:
        return stored

    def read(self, members: Integers) -> tuple[list[bytes], Faults]:
        """Returns the members' bytes and faults. The bytes of one with a fault mean nothing."""
        spans, faults = self.checked_spans(members)
        memory, errors = self.storage.read(spans)
        view, ends = memory.data, spans[:, 2].cumsum().tolist()
        found = [view[start:end].tobytes() for start, end in pairwise([0, *ends])]
        for i in indices_of(errors != 0):
            cause = f"cannot be read: {os.strerror(errors[i])}"
            faults[i] = MachineError(SHRUNK if errors[i] == FILE_ENDS else cause)
        for i, member in enumerate(members.tolist() if self.is_packed else ()):
            try:
                found[i] = b"" if i in faults else bytes(self.unpack(member, found[i]))
            except DataError as error:
                faults[i] = error
        return found, faults

    def change_times(self, members: Integers) -> Integers:
        """Returns when the file that holds each member last changed, in nanoseconds."""
        files, positions = np.unique(self.spans(members)[:, 0], return_inverse=True)
        return self._sizes_and_times(files)[1][positions]

    def _sizes_and_times(self, files: Integers) -> tuple[Integers, Integers]:
        """Returns the size and change time of each file. The size is -1 unless it is regular."""
        sizes, times = np.full(len(files), -1, np.int64), np.zeros(len(files), np.int64)
        if not _core.missing_reason:
            starts = self._paths.starts.take(files).astype(np.int64)
            folder = os.fsencode(self.folder)
            _core.native.file_sizes(folder, self._paths.content, starts, sizes, times)
            return sizes, times
        for i, number in enumerate(files.tolist()):
            with suppress(OSError):
                if S_ISREG((status := os.stat(self.folder + self._paths[number])).st_mode):
                    sizes[i], times[i] = status.st_size, status.st_ctime_ns
        return sizes, times


class _LooseReader(MemberReader):
    """Asks for a file's size only when it is wanted, since that is slow on a network disk."""

    def __init__(self, files: DiskFiles) -> None:
        super().__init__(files)
        self._files, self._sizes = files, np.zeros(len(files.names), np.uint32)  # 0 until known
        self.storage = LocalStorage(self._paths.content, folder=os.fsencode(self.folder))

    def spans(self, members: Integers) -> Integers:
        if not (sizes := self._sizes.take(members)).all():
            self._measure(members[sizes == 0])
        return np.column_stack([members, 0 * members, self._sizes.take(members)])

    def checked_spans(self, members: Integers) -> tuple[Integers, Faults]:
        sizes, faults = self._measure(members), Faults()
        for i in indices_of(sizes < 0):
            sizes[i] = 0
            try:
                size, _, fault = self._files.status(int(members[i]))
            except MachineError as error:
                faults[i] = error
                continue
            if fault is None and size <= _MOST_BYTES:
                sizes[i] = size
            elif os.path.isdir(self.folder):
                faults[i] = DataError(fault or f"the file has {size:,} bytes, which is too many")
            else:  # all files would be skipped, for a disk that is not mounted
                faults[i] = MachineError(f"{fault}; the folder {self.folder} is missing")
        return np.column_stack([members, 0 * members, sizes]), faults

    def _measure(self, members: Integers) -> Integers:
        sizes, _ = self._sizes_and_times(members)
        sizes[sizes > min(limits.max_record_bytes, _MOST_BYTES)] = -1
        self._sizes[members] = np.maximum(sizes, 0)
        return sizes

    def keys(self, members: Integers | None) -> Callable[[], Keys]:
        return partial(keys_of, self._paths.content, members)


class _ArchiveReader(MemberReader):
    def __init__(self, archives: Archives) -> None:
        on_disk = DiskFiles.of([*map(str, archives.paths)])
        super().__init__(on_disk)
        self.storage = LocalStorage(self.folder + name for name in on_disk.names)
        self._archives, table = archives, archives.table
        self._file_sizes, self._times = self._sizes_and_times(np.arange(len(archives.paths)))
        self._has_changed = np.zeros(len(archives.paths), bool)  # as of that time
        self._spans, self._misplaced = table[:, :METHOD].copy(), set[int]()
        in_zips = np.flatnonzero(table[:, METHOD] != IN_TAR)
        self.is_packed = len(in_zips) > 0
        for start in range(0, len(in_zips), _HEADERS_AT_ONCE):
            self._skip_headers(in_zips[start : start + _HEADERS_AT_ONCE])

    def compresses(self, members: Integers) -> bool:
        return bool((self._archives.table[members, METHOD] > zipfile.ZIP_STORED).any())

    def _skip_headers(self, members: Integers) -> None:
        """Moves the spans of zip members past their headers, whose lengths the directory lacks."""
        spans, sizes = self._spans[members], self._archives.table[members, PACKED_SIZE]
        spans[:, 1], spans[:, 2] = spans[:, 1].clip(0, 1 << 60), _ZIP_HEADER.itemsize
        memory, errors = self.storage.read(spans)
        if (errors > 0).any():
            path = self._archives.paths[spans[errors.argmax(), 0]]
            raise MachineError("cannot be read", part=str(path))
        headers = memory.view(_ZIP_HEADER)
        spans[:, 1] += spans[:, 2] + headers["name"] + headers["extra"]
        fits = spans[:, 1] + sizes <= self._file_sizes[spans[:, 0]]
        is_there = (errors == 0) & (headers["signature"] == b"PK\x03\x04") & fits
        spans[:, 2] = sizes * is_there
        self._spans[members] = spans
        self._misplaced.update(members[~is_there].tolist())

    def spans(self, members: Integers) -> Integers:
        return self._spans.take(members, axis=0)

    def checked_spans(self, members: Integers) -> tuple[Integers, Faults]:
        spans, faults = self.spans(members), Faults()
        files = np.array([*set(spans[:, 0].tolist())], np.int64)
        sizes, times = self._sizes_and_times(files)
        is_resized = sizes != self._file_sizes[files]
        # An archive may be written again, unless an image would then get another's label.
        for i in indices_of((times != self._times[files]) & ~is_resized):
            self._has_changed[files[i]] = not self._archives.is_as_listed(int(files[i]))
            self._times[files[i]] = times[i]
        changed = files[is_resized | self._has_changed[files]]
        for i in indices_of(np.isin(spans[:, 0], changed)) if len(changed) else ():
            spans[i, 2] = 0
            faults[i] = MachineError(_CHANGED)
        return spans, faults

    def keys(self, members: Integers | None) -> Callable[[], Keys]:
        return partial(keys_of, self._paths.content, *self._spans[members, :2].T)

    def unpack(self, member: int, stored: Buffer) -> Buffer:
        location = self._archives.table[member, OFFSET:ARCHIVE].tolist()
        _, size, method, _, checksum = location
        if member in self._misplaced:
            raise DataError("corrupt: the member is not where the zip's directory says")
        if method == IN_TAR or (method == zipfile.ZIP_STORED and zlib.crc32(stored) == checksum):
            return stored
        # Reading past the end makes zipfile compare the checksum.
        with translate_errors(name := self._archives.names[member]):
            return unzipping(io.BytesIO(stored), name, location).read(size + 1)
