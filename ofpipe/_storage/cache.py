"""Storage that copies pages of remote files to a local folder, and reads them there."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.errors import printable
from ofpipe._base.threads import PerProcess, Task, Workers
from ofpipe._storage.interface import Fetched, Hold, Integers, Storage
from ofpipe._storage.local import LocalStorage
from ofpipe._storage.page_folder import PageFolder
from ofpipe._storage.remote import RemoteStorage, Requests, wait_until_here
from ofpipe._storage.stores import File

_CONCURRENT_PAGES = 8
_CALLS_UNTIL_WARM = 64  # without a page that had to be fetched
_UNKNOWN, _ON_ITS_WAY, _HERE, _NO_ROOM = range(4)


class _State:
    def __init__(self, page_count: int) -> None:
        self.lock = threading.Lock()
        self.pages = np.full(page_count, _UNKNOWN, np.int8)
        self.requests: dict[int, Task[None]] = {}  # by page
        self.is_full = False
        self.calls_until_warm = 0


@dataclass
class _Held:
    storage: "CachedStorage"
    spans: Integers
    holds: list[Hold] = field(default_factory=list)

    def wait(self, seconds: float) -> bool:
        return all(hold.wait(seconds) for hold in [self.storage.bring(self.spans), *self.holds])


class CachedStorage(Storage):
    """
    Args:
        has_checksums: By file, whether its reader would notice damage and call `check`. Pages of
            the other files are checked whole before their first use.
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
        self._keys = [
            f"{file.store.identity(file.path)} {file.size} {file.version}" for file in files
        ]
        paths = (
            folder.path(k, n) for k, c in zip(self._keys, counts, strict=True) for n in range(c)
        )
        self._local = LocalStorage(paths, folder.page_size, self._first_pages.tolist())
        self._remote = RemoteStorage(files)  # for what has no room
        self._requests = Workers(_CONCURRENT_PAGES, awaited_at_exit=False)
        self._state = PerProcess(partial(_State, sum(counts)))

    @property
    def is_slow(self) -> bool:
        return self._state.get().calls_until_warm > 0 or self._local.is_slow

    def keep(self, files: Integers) -> None:
        """Their pages are at hand anyway."""

    def hold(self, spans: Integers) -> Hold:
        held = _Held(self, spans)
        if self._local.is_slow:
            held.holds.append(self._local.hold(spans))
        if self._state.get().is_full:
            held.holds.append(self._remote.hold(spans))
        return held

    def fetch(self, spans: Integers) -> None:
        self.bring(spans)
        if self._local.is_slow:
            self._local.fetch(spans[self._are_here(spans)])
        if self._state.get().is_full:
            self._remote.fetch(spans[~self._are_here(spans)])

    def files_for(self, spans: Integers) -> "_core.native.FileSet | None":
        state = self._state.get()
        state.calls_until_warm -= 1
        if not self._are_here(spans).all():
            wait_until_here(self.bring(spans))
            if not self._are_here(spans).all():
                return None
        return self._local.files_for(spans)

    def read(self, spans: Integers) -> Fetched:
        wait_until_here(self.bring(spans))
        is_here = self._are_here(spans)
        memory, errors = self._local.read(spans)
        if (elsewhere := ~is_here | (errors != 0)).any():
            starts = spans[:, 2].cumsum() - spans[:, 2]
            self._remote.read_into(memory.data, starts[elsewhere], spans[elsewhere])
        return Fetched(memory, np.zeros_like(errors))

    def check(self, spans: Integers) -> None:
        state = self._state.get()
        for page in set(self._pages_of(spans)[0].tolist()):
            if state.pages[page] != _ON_ITS_WAY and not self._folder.is_intact(self._path(page)):
                state.pages[page] = _UNKNOWN
        self._local.reopen()  # a descriptor may be that of a page which has been replaced

    def bring(self, spans: Integers) -> Hold:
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
        return Requests(requests)

    def _look_for(self, state: _State, page: int) -> None:
        is_there = self._folder.use(self._path(page))
        state.requests.pop(page, None)
        if is_there and self._has_checksums[self._file_of(page)]:
            state.pages[page] = _HERE
        elif not is_there and state.is_full:
            state.pages[page] = _NO_ROOM
        else:
            state.pages[page] = _ON_ITS_WAY
            state.requests[page] = self._requests.start(partial(self._copy, state, page))

    def _copy(self, state: _State, page: int) -> None:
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
        """All that they touch, and the span of each."""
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
