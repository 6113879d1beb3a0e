"""Keeps the seek points of images that are known only by their bytes. See docs/formats.md."""

import contextlib
import math
import os
import struct
import time
import weakref
from pathlib import Path

from ofpipe._base.checksums import OF_SEALED, checksum, sealed
from ofpipe._base.permissions import PRIVATE
from ofpipe._sources.index_folder import ENTRIES, KEYS, VERSION, OpenIndex, note_use

_NAME = "the photos that DataLoader reads"  # stands where other indexes name a folder
_SLOT = struct.Struct("<12sQI")  # a key, and its entry's offset and size
_BUCKET = 16 * _SLOT.size
_EMPTY = bytes(_SLOT.size)
# A key has one bucket in each table, and lies in the first that had room. So the file grows with
# the data, and no process ever has to move a key.
_TABLES = [(_BUCKET * 64 * (8**level - 1) // 7, 64 * 8**level) for level in range(8)]


class ContentIndex(OpenIndex):
    """Keeps a hash table on disk that all processes share without locks. No failure here raises.

    An entry repeats its key under a checksum, so a lost race or a kill only costs a new walk.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _NAME, owner=f" {os.getuid()}")  # one for each user
        self._first_use = time.time_ns()
        self._files: list[int] = []  # the descriptors of the keys and of the entries
        weakref.finalize(self, _close, self._files)
        for flags in os.O_RDWR, os.O_RDONLY:
            with contextlib.suppress(OSError):
                self._open(flags)
                break

    def find(self, key: bytes) -> bytes | None:
        """Returns the seek points of the image with this key, if it has been found whole."""
        if not self._files:
            return None
        self._stay_alive(time.monotonic())
        try:
            found, offset, size = _SLOT.unpack(self._slot_for(key)[1])
            # A damaged slot may claim any size, and the key ends in the image's.
            if found != key or size > int.from_bytes(key[-4:], "little"):
                return None
            entry = os.pread(self._files[1], size, offset)
        except (OSError, OverflowError):
            return None
        is_intact = entry.startswith(key) and checksum(entry) == OF_SEALED
        return entry[len(key) : -4] if is_intact else None

    def add(self, key: bytes, seek_points: bytes) -> None:
        entry = sealed(key + seek_points)
        size = len(entry) + _BUCKET
        counts_folder = size > self._claimed
        try:
            if self.is_storing and self._claim(size, [self.stem]):
                if counts_folder:  # now and then, since the cache may have been cleared
                    note_use(self.stem, _NAME)
                    self._open(os.O_RDWR | os.O_CREAT)
                keys, entries = self._files
                os.write(entries, entry)
                offset = max(os.lseek(entries, 0, os.SEEK_CUR) - len(entry), 0)
                os.pwrite(keys, _SLOT.pack(key, offset, len(entry)), self._slot_for(key)[0])
        except OSError as error:
            self._stop(f"{error.strerror}; OFPIPE_INDEX_DIR chooses another folder")

    def _slot_for(self, key: bytes) -> tuple[int, bytes]:
        """Returns the offset and content of the key's slot, or of the one that it would get."""
        number = int.from_bytes(key[:4], "little") ^ int.from_bytes(key[4:8], "little")
        for start, buckets in _TABLES:
            offset = start + number % buckets * _BUCKET
            bucket = os.pread(self._files[0], _BUCKET, offset).ljust(_BUCKET, b"\0")
            if (at := bucket.find(key)) >= 0 and at % _SLOT.size == 0:
                return offset + at, bucket[at : at + _SLOT.size]
            if bucket.endswith(_EMPTY):
                used = math.ceil(len(bucket.rstrip(b"\0")) / _SLOT.size)
                return offset + used * _SLOT.size, _EMPTY
        return offset, _EMPTY

    def _open(self, flags: int) -> None:
        path = f"{self.stem}-{VERSION:024x}"
        _close(self._files)
        try:
            self._files.append(os.open(path + KEYS, flags, PRIVATE))
            self._files.append(os.open(path + ENTRIES, flags | os.O_APPEND, PRIVATE))
        except OSError:
            _close(self._files)
            raise


def _close(files: list[int]) -> None:
    while files:
        os.close(files.pop())
