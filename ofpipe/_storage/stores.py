"""Wraps the file systems of fsspec with retries, time limits and errors that can be believed.

fsspec's own `isfile`, `isdir`, `exists` and `glob` take a failed request for a missing file.
"""

import copy
import fnmatch
import glob
import os
import posixpath
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fsspec.asyn import reset_lock

from ofpipe._base.credentials import redacted, secrets_in
from ofpipe._base.errors import MachineError
from ofpipe._base.threads import PerProcess, Workers
from ofpipe._storage.retry import with_retries
from ofpipe._storage.versions import origin_of, tag_of, unsigned, version_of

T = TypeVar("T")
R = TypeVar("R")
FileInfo = dict[str, Any]  # what fsspec knows of a file or folder
Sink = Callable[[int, memoryview], None]  # takes bytes, with their offset in the file

CONCURRENT_REQUESTS = 32
_PATIENCE, _SLOWEST_RATE = 30, 100_000  # seconds for a request, and bytes a second on top of that
_NOTICEABLE_WAIT = 0.02  # seconds

# Before 2025.3.2, a forked child waits for ever for fsspec's thread, which only its parent has.
os.register_at_fork(after_in_child=reset_lock)


def time_limit(size: int) -> float:
    return _PATIENCE + size / _SLOWEST_RATE


class Store:
    """Lists and reads one file system.

    It raises FileNotFoundError and PermissionError only where the file system says so. Other
    failures are tried again, and end in a MachineError.
    """

    is_local = False
    # To those who may not list a folder, S3 and many servers deny a file that does not exist.
    absences: tuple[type[OSError], ...] = (FileNotFoundError, PermissionError)

    def __init__(self, filesystem: Any, retries: int, query: str = "") -> None:
        self._retries, self._query = retries, query  # a URL's query goes with each request
        # Clients of object stores do not survive a fork, and open archives would share a position.
        self._filesystem = PerProcess(partial(_reopened, filesystem, os.getpid()))

    @property
    def filesystem(self) -> Any:
        return self._filesystem.get()

    def name(self, path: str) -> str:
        """Returns the URL as it may be shown."""
        return redacted(self.filesystem.unstrip_protocol(path))

    def url(self, path: str) -> str:
        """Returns the URL with its secrets."""
        return str(self.filesystem.unstrip_protocol(self.address(path)))

    def address(self, path: str) -> str:
        """Returns the path as the file system takes it."""
        return f"{path}?{self._query}" if self._query else path

    def identity(self, path: str) -> str:
        """Returns what tells the file from all others, whichever credentials open it."""
        return f"{origin_of(self.filesystem.storage_options)} {unsigned(self.url(path))}"

    def stream(self, path: str, start: int, end: int, sink: Sink) -> None:
        """Passes exactly those bytes to the sink, in order. A new try starts over."""

        def request() -> None:
            if (count := self._stream(path, start, end, sink)) != end - start:
                raise OSError(f"got {count:,} of {end - start:,} bytes; is the file truncated?")

        self._with_retries(request, path)

    def read(self, path: str, start: int, end: int) -> bytes:
        received: list[memoryview] = []

        def gather(offset: int, data: memoryview) -> None:
            if offset == start:
                received.clear()
            received.append(data)

        self.stream(path, start, end, gather)
        return b"".join(received)

    def read_whole(self, path: str) -> bytes:
        return bytes(self._retried("cat_file", path))

    def info(self, path: str) -> FileInfo:
        return dict(self._retried("info", path))

    def listing(self, path: str) -> dict[str, FileInfo]:
        """Returns a folder's entries by name, and none for a file."""
        entries = {e["name"].rstrip("/"): e for e in self._retried("ls", path, detail=True)}
        return {posixpath.basename(name): e for name, e in entries.items() if name != path}

    def is_file(self, path: str) -> bool:
        try:
            return bool(self.info(path)["type"] != "directory")
        except (FileNotFoundError, NotADirectoryError):
            return False

    def is_folder(self, path: str) -> bool:
        return bool(self._children(path))

    def glob(self, pattern: str) -> list[str]:
        names = pattern.rstrip("/").split("/")
        first = next((i for i, name in enumerate(names) if glob.has_magic(name)), None)
        if first is None:
            return []
        folder = "/".join(names[:first]) or "/" * pattern.startswith("/")
        return sorted(set(self._matches(folder, names[first:])))

    def _matches(self, folder: str, names: list[str]) -> Iterator[str]:
        first, rest = names[0], names[1:]
        if first == "**":
            yield from self._matches(folder, rest) if rest else [folder]
        for name, entry in self._children(folder).items():
            if fnmatch.fnmatchcase(name, first):
                path = posixpath.join(folder, name)
                if entry["type"] == "directory" and (rest or first == "**"):
                    yield from self._matches(path, names if first == "**" else rest)
                elif not rest:
                    yield path

    def _children(self, path: str) -> dict[str, FileInfo]:
        try:
            return self.listing(path)
        except (FileNotFoundError, NotADirectoryError, NotImplementedError):
            return {}

    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        """Makes one try, and returns the number of bytes that came."""
        data = self._read_range(path, start, end)
        if len(data) == end - start:
            sink(start, memoryview(data))
        return len(data)

    def _read_range(self, path: str, start: int, end: int) -> bytes:
        return bytes(self._call("cat_file", path, end - start, start=start, end=end))

    def _check_range(
        self, path: str, start: int, end: int, given: str | None, length: int | None
    ) -> None:
        """Checks an answer's Content-Range and Content-Length, before a whole huge file is read."""
        if given is None and (start or length != end):
            raise MachineError(
                "the server ignores range requests, and answers with the whole file: use one that "
                "honours them, or download the dataset",
                part=self.name(path),
            )
        if given is not None and not given.startswith(f"bytes {start}-"):
            raise MachineError("the server answers with another range", part=self.name(path))

    def _retried(self, method: str, path: str, **options: Any) -> Any:
        # A listing of a million names may take as long as this many bytes.
        request = partial(self._call, method, path, 64 << 20 if method == "ls" else 0, **options)
        return self._with_retries(request, path)

    def _with_retries(self, request: Callable[[], T], path: str) -> T:
        def secrets() -> set[str]:
            return secrets_in(self.url(path), self.filesystem.storage_options)

        return with_retries(request, self._retries, self.name(path), secrets)

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        """Calls the file system once, with the time limit for `size` bytes."""
        call = getattr(self.filesystem, method)
        return call(self.address(path), timeout=time_limit(size), **options)


class LocalStore(Store):
    """Reads the local disk without retries, and raises each OSError as it is."""

    is_local = True
    absences = (FileNotFoundError,)

    def name(self, path: str) -> str:
        return path

    url = name

    def read(self, path: str, start: int, end: int) -> bytes:
        """Returns those bytes, or fewer where the file ends."""
        return bytes(self.filesystem.cat_file(path, start=start, end=end))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def _retried(self, method: str, path: str, **options: Any) -> Any:
        return getattr(self.filesystem, method)(path, **options)


class File(NamedTuple):
    """Reads exactly the wanted bytes of one file of a store, or raises a MachineError."""

    store: Store
    path: str
    size: int
    version: str  # changes when the file does; empty where the store offers nothing

    @property
    def name(self) -> str:
        return self.store.name(self.path)

    def stream(self, start: int, end: int, sink: Sink) -> None:
        with self._as_machine_error():
            self.store.stream(self.path, start, end, sink)

    def read(self, start: int, end: int) -> bytes:
        with self._as_machine_error():
            data = self.store.read(self.path, start, end)
        if len(data) < end - start:
            raise MachineError("it has become shorter: open the dataset again", part=self.name)
        return data

    @contextmanager
    def _as_machine_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot be read: {type(error).__name__}: {error}"
            raise MachineError(cause, part=self.name) from error

    def is_replaced(self) -> bool:
        self.store.filesystem.invalidate_cache()
        now = self.store.info(self.path)
        tag = tag_of(now)
        return bool(now["size"] != self.size or (tag and self.version and tag != self.version))


def file_of(store: Store, path: str, listed: FileInfo | None = None) -> File:
    """Finds a file's size and version. It asks the store, unless the `listed` entry has them."""
    if listed is None or listed.get("islink") or listed["size"] is None:
        listed = store.info(path)
    if listed["size"] is None:
        raise MachineError("the server does not tell its size", part=store.name(path))
    return File(store, path, int(listed["size"]), version_of(listed))


def side_by_side(function: Callable[[T], R], items: Sequence[T], is_local: bool) -> list[R]:
    """Maps a function that waits for a store over the items, in many threads.

    Local files get threads only once they have kept us waiting, since on a fast disk those cost.
    """
    results: list[R] = []
    began, worked = time.perf_counter(), time.thread_time()

    def has_waited() -> bool:
        busy = time.thread_time() - worked
        return time.perf_counter() - began - busy > _NOTICEABLE_WAIT + 2 * busy

    while len(results) < len(items) and (len(items) == 1 or (is_local and not has_waited())):
        results.append(function(items[len(results)]))
    rest = items[len(results) :]
    workers = Workers(min(CONCURRENT_REQUESTS, len(rest)), awaited_at_exit=False)
    try:
        return results + workers.map(function, rest)
    except MachineError:
        if not is_local:
            raise
    return results + [function(item) for item in rest]  # the threads may have lacked descriptors


def _reopened(filesystem: Any, made_by: int) -> Any:
    return filesystem if os.getpid() == made_by else copy.deepcopy(filesystem)
