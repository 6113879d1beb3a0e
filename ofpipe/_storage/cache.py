"""Copies pages of remote files to a local folder, and reads them there."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.errors import printable
from ofpipe._base.threads import PerProcess, Task, Workers
from ofpipe._storage.interface import BytesAndErrors, Hold, Integers, Storage
from ofpipe._storage.local import LocalStorage
from ofpipe._storage.page_folder import PageFolder
from ofpipe._storage.remote import RemoteStorage, wait_for
from ofpipe._storage.stores import File

_CONCURRENT_PAGES = 8
_CALLS_UNTIL_WARM = 64  # after so many calls that miss no page, reading ahead stops
_UNKNOWN, _ON_ITS_WAY, _HERE, _NO_ROOM = range(4)


class _PageStates:
    """Holds what one process knows of each page."""

    def __init__(self, page_count: int) -> None:
        self.lock = threading.Lock()
        self.pages = np.full(page_count, _UNKNOWN, np.int8)
        self.requests: dict[int, Task[None]] = {}  # by page
        self.is_full = False
        self.calls_until_warm = 0


@dataclass
class _CacheHold:
    storage: "CachedStorage"
    spans: Integers
    holds: list[Hold]

    def wait(self, seconds: float) -> bool:
        are_copied = wait_for(self.storage.start_copying(self.spans), seconds)
        return are_copied and all(hold.wait(seconds) for hold in self.holds)


class CachedStorage(Storage):
    """Reads the pages that have room in the folder from there, and the others from their store.

    Args:
        has_checksums: It tells for each file whether its reader would notice damage and call
            `check`. Pages of the other files are checked whole before their first use.
    """

    def __init__(
        self, files: Sequence[File], folder: PageFolder, has_checksums: Sequence[bool]
    ) -> None:
        if unversioned := [file.name for file in files if file.size and not file.version]:
            raise ValueError(
                f"the store tells no version, ETag or time of {printable(unversioned[0])}, so a "
                "cache could not notice that it was replaced: leave out cache_dir, or download "
                "the dataset"
            )
        self._files, self._folder, self._has_checksums = files, folder, has_checksums
        counts = [-(-file.size // folder.page_size) for file in files]
        self._first_pages: Integers = np.cumsum([0, *counts], dtype=np.int64)
        self._keys = [f"{f.store.identity(f.path)} {f.size} {f.version}" for f in files]
        pages = zip(self._keys, counts, strict=True)
        paths = (folder.path(key, page) for key, count in pages for page in range(count))
        self._local = LocalStorage(paths, folder.page_size, self._first_pages.tolist())
        self._remote = RemoteStorage(files)  # for what has no room
        self._workers = Workers(_CONCURRENT_PAGES, awaited_at_exit=False)
        self._state = PerProcess(partial(_PageStates, sum(counts)))

    @property
    def is_slow(self) -> bool:
        return self._state.get().calls_until_warm > 0 or self._local.is_slow

    def hold(self, spans: Integers) -> Hold:
        holds = [self._local.hold(spans)] if self._local.is_slow else []
        if self._state.get().is_full:
            holds.append(self._remote.hold(spans))
        return _CacheHold(self, spans, holds)

    def fetch(self, spans: Integers) -> None:
        self.start_copying(spans)
        if self._local.is_slow:
            self._local.fetch(spans[self._are_here(spans)])
        if self._state.get().is_full:
            self._remote.fetch(spans[~self._are_here(spans)])

    def files_for(self, spans: Integers) -> "_core.native.FileSet | None":
        self._state.get().calls_until_warm -= 1
        are_here = self._are_here(spans).all() or self._copy_now(spans).all()
        return self._local.files_for(spans) if are_here else None

    def read(self, spans: Integers) -> BytesAndErrors:
        is_here = self._copy_now(spans)
        memory, errors = self._local.read(spans)
        if (elsewhere := ~is_here | (errors != 0)).any():
            self._remote.read_into(memory.data, spans[:, 2].cumsum()[elsewhere], spans[elsewhere])
        return memory, np.zeros_like(errors)

    def check(self, spans: Integers) -> None:
        """Drops the damaged pages of these spans, so that the next read gets the original bytes."""
        state = self._state.get()
        for page in set(self._pages_of(spans)[0].tolist()):
            if state.pages[page] != _ON_ITS_WAY and not self._folder.is_intact(self._path(page)):
                state.pages[page] = _UNKNOWN
        self._local.reopen()  # a descriptor may be that of a page which has been replaced

    def _copy_now(self, spans: Integers) -> NDArray[np.bool_]:
        """Waits for the pages of these spans, and tells which spans are then on the disk."""
        for task in self.start_copying(spans):
            task.result()
        return self._are_here(spans)

    def start_copying(self, spans: Integers) -> list[Task[None]]:
        """Starts to put the pages of these spans on the disk, as far as there is room."""
        state, pages = self._state.get(), self._pages_of(spans)[0]
        requests = []
        with state.lock:
            for page in dict.fromkeys(pages[state.pages[pages] != _HERE].tolist()):
                if state.pages[page] == _UNKNOWN:
                    self._look_for(state, page)
                if state.pages[page] != _HERE:
                    state.calls_until_warm = _CALLS_UNTIL_WARM
                if page in state.requests:
                    requests.append(state.requests[page])
        return requests

    def _look_for(self, state: _PageStates, page: int) -> None:
        is_there = self._folder.use(self._path(page))
        state.requests.pop(page, None)
        if is_there and self._has_checksums[self._file_of(page)]:
            state.pages[page] = _HERE
        elif not is_there and state.is_full:
            state.pages[page] = _NO_ROOM
        else:
            state.pages[page] = _ON_ITS_WAY
            state.requests[page] = self._workers.start(partial(self._copy, state, page))

    def _copy(self, state: _PageStates, page: int) -> None:
        outcome, path, number = _UNKNOWN, self._path(page), self._file_of(page)
        try:
            is_here = self._folder.is_intact(path)
            if not is_here and not state.is_full:
                file, size = self._files[number], self._folder.page_size
                start = (page - int(self._first_pages[number])) * size
                is_here = self._folder.store(path, file.read(start, min(start + size, file.size)))
            state.is_full |= not is_here
            outcome = _HERE if is_here else _NO_ROOM
        finally:
            state.pages[page] = outcome

    def _pages_of(self, spans: Integers) -> tuple[Integers, Integers]:
        """Returns all pages that the spans touch, and for each page the row of its span."""
        files, offsets, lengths = spans.T
        firsts = offsets // self._folder.page_size
        counts = ((offsets + lengths - 1) // self._folder.page_size - firsts + 1) * (lengths > 0)
        rows = np.arange(len(spans)).repeat(counts)
        shifts = self._first_pages[files] + firsts + counts - counts.cumsum()
        return shifts[rows] + np.arange(len(rows)), rows

    def _are_here(self, spans: Integers) -> NDArray[np.bool_]:
        pages, rows = self._pages_of(spans)
        found = np.ones(len(spans), np.bool_)
        found[rows[self._state.get().pages[pages] != _HERE]] = False
        return found

    def _file_of(self, page: int) -> int:
        return int(self._first_pages.searchsorted(page, "right")) - 1

    def _path(self, page: int) -> str:
        file = self._file_of(page)
        return self._folder.path(self._keys[file], page - int(self._first_pages[file]))
