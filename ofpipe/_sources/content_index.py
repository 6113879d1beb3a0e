"""The seek points of images that are known only by their bytes. docs/formats.md has the files."""

import contextlib
import os
import struct
import time
import weakref
from pathlib import Path

from ofpipe._base.checksums import OF_SEALED, checksum, sealed
from ofpipe._base.errors import warn
from ofpipe._base.limits import limits
from ofpipe._base.permissions import PRIVATE
from ofpipe._sources import index_folder
from ofpipe._sources.index_folder import ENTRIES, KEYS, VERSION

_NAME = "the photos that DataLoader reads"  # stands where other indexes name a folder
_SLOT = struct.Struct("<12sQI")  # a key, and its entry's offset and size
_BUCKET = 16 * _SLOT.size
_EMPTY = bytes(_SLOT.size)
# A key has one bucket in each table, and lies in the first that had room. So the file grows with
# the data, and no process ever has to move a key.
_TABLES = [(_BUCKET * 64 * (8**level - 1) // 7, 64 * 8**level) for level in range(8)]
_CLAIMED_SHARE = 256  # a writer counts the folder anew after this part of the room that was left
_TOUCH_SECONDS = 60


class ContentIndex:
    """A hash table on disk that all processes share without locks. No failure here raises.

    An entry repeats its key under a checksum, so a lost race or a kill only costs a new walk.
    """

    def __init__(self, folder: Path) -> None:
        self._stem = index_folder.stem_for(folder, f"{_NAME} {os.getuid()}")  # one for each user
        self._files: list[int] = []  # the keys, and the entries
        self._claimed = 0
        self._opened, self._next_touch = time.time_ns(), 0.0
        self.is_storing = True
        weakref.finalize(self, _close, self._files)
        for flags in os.O_RDWR, os.O_RDONLY:
            with contextlib.suppress(OSError):
                self._open(flags)
                break

    def find(self, key: bytes) -> bytes | None:
        """Gives the seek points of the image with this key, if it has been found whole."""
        if not self._files:
            return None
        if (now := time.monotonic()) > self._next_touch:
            self._next_touch = now + _TOUCH_SECONDS
            index_folder.touch(self._stem)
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
        try:
            if self.is_storing and self._claim(len(entry) + _BUCKET):
                keys, entries = self._files
                os.write(entries, entry)
                offset = max(os.lseek(entries, 0, os.SEEK_CUR) - len(entry), 0)
                os.pwrite(keys, _SLOT.pack(key, offset, len(entry)), self._slot_for(key)[0])
        except OSError as error:
            self._stop(f"{error.strerror}; OFPIPE_INDEX_DIR chooses another folder")

    def _slot_for(self, key: bytes) -> tuple[int, bytes]:
        """Gives the place and content of the key's slot, or else of the one that it would get."""
        number = int.from_bytes(key[:4], "little") ^ int.from_bytes(key[4:8], "little")
        for start, buckets in _TABLES:
            place = start + number % buckets * _BUCKET
            bucket = os.pread(self._files[0], _BUCKET, place).ljust(_BUCKET, b"\0")
            if (at := bucket.find(key)) >= 0 and at % _SLOT.size == 0:
                return place + at, bucket[at : at + _SLOT.size]
            if bucket.endswith(_EMPTY):
                return place - -len(bucket.rstrip(b"\0")) // _SLOT.size * _SLOT.size, _EMPTY
        return place, _EMPTY

    def _open(self, flags: int) -> None:
        path = f"{self._stem}-{VERSION:024x}"
        _close(self._files)
        try:
            self._files.append(os.open(path + KEYS, flags, PRIVATE))
            self._files.append(os.open(path + ENTRIES, flags | os.O_APPEND, PRIVATE))
        except OSError:
            _close(self._files)
            raise

    def _claim(self, size: int) -> bool:
        if size > self._claimed:
            folder, limit = self._stem.parent, limits.max_index_bytes
            room = index_folder.make_room(folder, size, limit, self._opened, [self._stem])
            if room < size:
                why = limits.refusal("max_index_bytes", "the indexes in use would grow")
                self._stop(f"{why}; `ofpipe cache --clear` makes room")
                return False
            index_folder.note_use(self._stem, _NAME)
            self._open(os.O_RDWR | os.O_CREAT)  # the cache may have been cleared
            self._claimed = max(size, room // _CLAIMED_SHARE)
        self._claimed -= size
        return True

    def _stop(self, why: str) -> None:
        self.is_storing = False
        message = f"the index in {self._stem.parent} cannot be stored, which costs only speed"
        warn(f"{message}: {why}", RuntimeWarning)


def _close(files: list[int]) -> None:
    while files:
        os.close(files.pop())
