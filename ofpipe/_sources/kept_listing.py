"""Keeps the listing of archives with their index. A tar has no directory, so listing it is slow."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from ofpipe._base.checksums import OF_SEALED, checksum, sealed
from ofpipe._base.limits import limits
from ofpipe._base.permissions import PRIVATE
from ofpipe._records.writer import replace_file
from ofpipe._sources import index_folder

_MAGIC = b"OFPIPELS\1\0\0\0"  # with the version
# A write within so many seconds of the last may leave a file's times as they are.
_CLOCK_TICK = 0.02


class KeptListing:
    """It serves while the archives keep their sizes and times. A failure costs only speed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, paths: list[Path], settings: str) -> bytes | None:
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
        time.sleep(min(max(max(found)[0] / 1e9 + _CLOCK_TICK - time.time(), 0), _CLOCK_TICK))
        return None

    def put(self, content: bytes) -> None:
        size, limit = len(content), limits.max_index_bytes
        with suppress(OSError):
            room = index_folder.make_room(self._folder, size, limit, time.time_ns(), [self._stem])
            if room > size:
                index_folder.note_use(self._stem, self._data)
                replace_file(self._path, sealed(self._start + content), PRIVATE)
