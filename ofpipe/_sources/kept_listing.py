"""Keeps the listing of archives with their index. A tar has no directory, so listing it is slow."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from ofpipe._base.checksums import OF_SEALED, checksum, sealed
from ofpipe._base.permissions import PRIVATE
from ofpipe._records.writer import replace_file
from ofpipe._sources import index_folder

_MAGIC = b"OFPIPELS\1\0\0\0"  # with the version
# A write within so many seconds of the last may leave a file's times as they are.
_CLOCK_TICK = 0.02


class KeptListing:
    """Stores a listing that serves while its archives are unchanged. A failure costs only speed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, paths: list[Path], settings: str) -> bytes | None:
        """Returns the listing of these archives, or None, after which `put` may store it."""
        self._data = os.path.realpath(os.path.commonpath([path.parent for path in paths]))
        self._stem = index_folder.stem_for(self._folder, self._data)
        name = hashlib.sha256(ascii((paths, settings)).encode()).hexdigest()[:24]
        self._path = Path(f"{self._stem}-{name}{index_folder.LISTING}")
        found = [(s.st_ctime_ns, s.st_mtime_ns, s.st_size, s.st_ino) for s in map(os.stat, paths)]
        self._start = _MAGIC + hashlib.sha256(repr(found).encode()).digest()
        index_folder.touch(self._stem)
        with suppress(OSError):
            content = self._path.read_bytes()
            if content.startswith(self._start) and checksum(content) == OF_SEALED:
                return content[len(self._start) : -4]
        # Wait out the tick of the latest change, so that any later one shows in the times.
        time.sleep(min(max(max(found)[0] / 1e9 + _CLOCK_TICK - time.time(), 0), _CLOCK_TICK))
        return None

    def put(self, content: bytes) -> None:
        size = len(content)
        with suppress(OSError):
            if index_folder.make_room(self._folder, size, time.time_ns(), [self._stem]) > size:
                index_folder.note_use(self._stem, self._data)
                replace_file(self._path, sealed(self._start + content), PRIVATE)
