"""Keeps pages of remote files in a local folder of bounded size."""

import contextlib
import fcntl
import hashlib
import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from ofpipe._base.checksums import OF_SEALED, checksum, sealed
from ofpipe._base.threads import PerProcess, wait_for
from ofpipe._storage.ranges import RangeSource

_SUFFIX = ".ofpipe-page"
_LARGEST_PAGE = 16 << 20

Page = tuple[int, int]  # file, number


@dataclass
class _State:
    lock: threading.Lock = field(default_factory=threading.Lock)
    # Whether the page is on the disk and intact. Pending while a thread finds out or fetches it.
    pages: dict[Page, Future[bool]] = field(default_factory=dict)
    is_full: bool = False


class CachedRanges:
    """Makes room by dropping pages that nobody has used since this cache was opened.

    After that it admits no more. Each record is read once an epoch, so replacing one page of the
    dataset by another would gain nothing. Processes may share the folder.
    """

    def __init__(self, source: RangeSource, folder: Path, capacity: int) -> None:
        self.files = source.files
        self._source, self._folder, self._capacity = source, folder.absolute(), capacity
        self._page_size = min(max(capacity // 16, 4096), _LARGEST_PAGE)
        self._state = PerProcess(_State)
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._locked() as ledger:
            ledger.write_text(str(self._shrink_to(capacity, older_than=math.inf)))
            self._opened = ledger.stat().st_mtime_ns  # the time by the file system's own clock

    def read(self, file: int, start: int, end: int) -> bytes:
        size, state = self._page_size, self._state.get()
        numbers = range(start // size, (end - 1) // size + 1)
        with state.lock:
            mine = [number for number in numbers if (file, number) not in state.pages]
            state.pages.update({(file, number): Future() for number in mine})
            futures = {number: state.pages[file, number] for number in numbers}
        fetched: dict[int, bytes] = {}
        try:
            missing = [number for number in mine if not self._is_intact((file, number))]
            if not state.is_full:
                fetched = self._fetch(file, missing)
            for number in mine:
                stored = number in fetched and self._store((file, number), fetched[number])
                futures[number].set_result(stored or number not in missing)
        finally:
            for number in mine:
                if not futures[number].done():  # the next reader tries again
                    del state.pages[file, number]
                    futures[number].set_result(False)

        pieces: dict[int, bytes | None] = {}
        for number in numbers:
            low, high = max(start - number * size, 0), min(end - number * size, size)
            if number in fetched:
                pieces[number] = fetched[number][low:high]
            elif wait_for(futures[number]):
                pieces[number] = self._read_stored((file, number), low, high)
        result = []
        for is_here, group in groupby(numbers, lambda number: pieces.get(number) is not None):
            run = list(group)
            if is_here:
                result += [pieces[number] or b"" for number in run]
            else:
                low, high = max(start, run[0] * size), min(end, (run[-1] + 1) * size)
                result.append(self._source.read(file, low, high))
        return b"".join(result)

    def _fetch(self, file: int, numbers: list[int]) -> dict[int, bytes]:
        """Neighbouring pages come in one request."""
        size = self._page_size
        pages: dict[int, bytes] = {}
        for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
            run = [number for _, number in group]
            end = min((run[-1] + 1) * size, self.files[file].size)
            data = self._source.read(file, run[0] * size, end)
            pages |= {number: data[i * size : (i + 1) * size] for i, number in enumerate(run)}
        return pages

    def _path(self, page: Page) -> Path:
        identity = ascii((self.files[page[0]], self._page_size, page[1]))
        return self._folder / (hashlib.sha256(identity.encode()).hexdigest()[:32] + _SUFFIX)

    def _is_intact(self, page: Page) -> bool:
        try:
            os.utime(self._path(page))
            return checksum(self._path(page).read_bytes()) == OF_SEALED
        except OSError:
            return False

    def _read_stored(self, page: Page, start: int, end: int) -> bytes | None:
        try:
            with open(self._path(page), "rb") as file:
                file.seek(start)
                data = file.read(end - start)
        except OSError:  # another process needed the room
            return None
        return data if len(data) == end - start else None

    def _store(self, page: Page, data: bytes) -> bool:
        content = sealed(data)
        # A full or lost disk makes loading slower, not wrong.
        with contextlib.suppress(OSError), self._locked() as ledger:
            noted = ledger.read_text()
            used = int(noted) if noted.isdecimal() else self._capacity
            if used + len(content) > self._capacity:
                # Listing the folder is slow, so one listing makes room for many pages.
                used = self._shrink_to(self._capacity * 7 // 8, older_than=self._opened)
            fits = used + len(content) <= self._capacity
            ledger.write_text(str(used + fits * len(content)))
            if fits:
                incoming = self._folder / f"incoming{_SUFFIX}"
                incoming.write_bytes(content)
                incoming.replace(self._path(page))
                return True
        self._state.get().is_full = True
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
        """Gives the lock file, which also holds how many bytes the pages take."""
        path = self._folder / "ofpipe-cache.lock"
        with open(path, "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield path
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, had the process forked
