"""Keeps checksummed pages of remote files in a local folder of bounded size."""

import contextlib
import fcntl
import hashlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from ofpipe._base.checksums import OF_SEALED, checksum
from ofpipe._base.permissions import is_shared, make_private, make_private_folder, privately

_SUFFIX = ".ofpipe-page"
_LARGEST_PAGE = 16 << 20


class PageFolder:
    """Makes room by dropping pages that nobody has used since it was opened.

    After that it admits no more. Each record is read once an epoch, so replacing one page of the
    dataset by another would gain nothing. One user's processes may share the folder.
    """

    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder, self._capacity = folder.absolute(), capacity
        self.page_size = min(max(capacity // 16, 4096), _LARGEST_PAGE)
        make_private_folder(self._folder)
        with self._locked() as lock_file:
            if is_shared(lock_file.stat()):  # as earlier releases left it
                for path in *self._folder.glob(f"*{_SUFFIX}"), lock_file:
                    make_private(path)
            lock_file.write_text(str(self._shrink_to(capacity, older_than=math.inf)))
            self._opened = lock_file.stat().st_mtime_ns  # by the file system's own clock

    def path(self, file_key: str, number: int) -> str:
        identity = ascii((file_key, self.page_size, number))
        return f"{self._folder}/{hashlib.sha256(identity.encode()).hexdigest()[:32]}{_SUFFIX}"

    def use(self, path: str) -> bool:
        """Tells whether the page is there, and marks it as used, so that it is not dropped."""
        try:
            os.utime(path)
        except OSError:
            return False
        return True

    def is_intact(self, path: str) -> bool:
        """Tells whether the page is there and has its checksum. It drops one that is damaged."""
        with contextlib.suppress(OSError):
            if checksum(Path(path).read_bytes()) == OF_SEALED:
                return True
            os.unlink(path)
        return False

    def store(self, path: str, data: bytes) -> bool:
        """Writes a page, and tells whether there was room for it."""
        seal = checksum(data).to_bytes(4, "little")
        size = len(data) + len(seal)
        # A full or lost disk makes loading slower, not wrong.
        with contextlib.suppress(OSError), self._locked() as lock_file:
            if self.use(path) and self.is_intact(path):  # another rank was quicker
                return True
            noted = lock_file.read_text()
            used = int(noted) if noted.isdecimal() else self._capacity
            if used + size > self._capacity:
                # Listing the folder is slow, so one listing makes room for many pages.
                used = self._shrink_to(self._capacity * 7 // 8, older_than=self._opened)
            fits = used + size <= self._capacity
            lock_file.write_text(str(used + fits * size))
            if fits:
                incoming = self._folder / f"incoming{_SUFFIX}"
                with open(incoming, "wb", opener=privately) as file:
                    file.writelines([data, seal])
                incoming.replace(path)
                return True
        return False

    def _shrink_to(self, size: int, older_than: float) -> int:
        """Drops the pages unused for longest, and returns the bytes that are left."""
        pages = [(path.stat(), path) for path in self._folder.glob(f"*{_SUFFIX}")]
        used = sum(status.st_size for status, _ in pages)
        for status, path in sorted(pages, key=lambda page: page[0].st_mtime_ns):
            if used <= size or status.st_mtime_ns >= older_than:
                break
            path.unlink()
            used -= status.st_size
        return used

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Path]:
        """Yields the lock file, which also holds how many bytes the pages take."""
        path = self._folder / "ofpipe-cache.lock"
        with open(path, "a", opener=privately) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield path
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, had the process forked
