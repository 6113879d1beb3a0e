"""File systems of fsspec, with retries and time limits, and with errors that can be believed.

fsspec's own `isfile`, `isdir`, `exists` and `glob` take a failed request for a missing file.
"""

import fnmatch
import glob
import os
import pickle
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ofpipe._base.errors import MachineError
from ofpipe._base.threads import PerProcess
from ofpipe._storage.retry import with_retries

Entry = dict[str, Any]  # what fsspec knows of a file or folder
Sink = Callable[[int, memoryview], None]  # takes bytes, with their offset in the file

CONCURRENT_REQUESTS = 32
# These read the same in a listing and in the answer about one file, which not all times do.
_TAGS = ("ETag", "etag", "generation", "Last-Modified", "Content-MD5", "Digest")
_TIMES = ("mtime", "LastModified", "last_modified", "modificationTime", "modify", "created")
_PATIENCE, _SLOWEST_RATE = 30, 100_000  # seconds for a request, and bytes a second on top of that


def time_limit(size: int) -> float:
    return _PATIENCE + size / _SLOWEST_RATE


def check_range(name: str, start: int, end: int, given: str | None, length: int | None) -> None:
    """By an answer's Content-Range and Content-Length, before a whole huge file is read."""
    if given is None and (start or length != end):
        raise MachineError(
            "the server ignores range requests, and answers with the whole file: use one that "
            "honours them, or download the dataset",
            part=name,
        )
    if given is not None and not given.startswith(f"bytes {start}-"):
        raise MachineError("the server answers with another range", part=name)


class Store:
    """FileNotFoundError and PermissionError are the store's own word. Other failures are tried
    again, and end in a MachineError."""

    is_local = False
    # To those who may not list a folder, S3 and many servers deny a file that does not exist.
    absences: tuple[type[OSError], ...] = (FileNotFoundError, PermissionError)
    _wildcards = "*?["

    def __init__(self, filesystem: Any, retries: int) -> None:
        self._retries = retries
        # Clients of object stores do not survive a fork; unpickling makes new ones.
        self._filesystem = PerProcess(partial(_reopened, filesystem, os.getpid()))

    @property
    def filesystem(self) -> Any:
        return self._filesystem.get()

    def name(self, path: str) -> str:
        return str(self.filesystem.unstrip_protocol(path))

    def stream(self, path: str, start: int, end: int, sink: Sink) -> None:
        """Exactly those bytes, in order. A new try starts over."""

        def request() -> None:
            if (count := self._stream(path, start, end, sink)) != end - start:
                raise OSError(f"got {count:,} of {end - start:,} bytes; is the file truncated?")

        with_retries(request, self._retries, self.name(path))

    def read(self, path: str, start: int, end: int) -> bytes:
        pieces: list[memoryview] = []

        def gather(at: int, data: memoryview) -> None:
            if at == start:
                pieces.clear()
            pieces.append(data)

        self.stream(path, start, end, gather)
        return b"".join(pieces)

    def read_whole(self, path: str) -> bytes:
        return bytes(self._retried("cat_file", path))

    def info(self, path: str) -> Entry:
        self.filesystem.invalidate_cache(path)
        return dict(self._retried("info", path))

    def listing(self, path: str) -> dict[str, Entry]:
        """By name. A file's is empty."""
        self.filesystem.invalidate_cache(path)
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
        plain = next((i for i, name in enumerate(names) if self._is_pattern(name)), None)
        if plain is None:
            return []
        folder = "/".join(names[:plain]) or "/" * pattern.startswith("/")
        return list(set(self._matches(folder, names[plain:])))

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

    def _is_pattern(self, name: str) -> bool:
        return any(wildcard in name for wildcard in self._wildcards)

    def _children(self, path: str) -> dict[str, Entry]:
        try:
            return self.listing(path)
        except (FileNotFoundError, NotADirectoryError, NotImplementedError):
            return {}

    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        """Gives the number of bytes that came."""
        data = self._call("cat_file", path, end - start, start=start, end=end)
        if len(data) == end - start:
            sink(start, memoryview(data))
        return len(data)

    def _retried(self, method: str, path: str, **options: Any) -> Any:
        # A listing of a million names may take as long as this many bytes.
        request = partial(self._call, method, path, 64 << 20 if method == "ls" else 0, **options)
        return with_retries(request, self._retries, self.name(path))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        if self.filesystem.async_impl:  # only these can cancel a request
            options["timeout"] = time_limit(size)
        return getattr(self.filesystem, method)(path, **options)


class LocalStore(Store):
    """Raises each OSError as it is, at once."""

    is_local = True
    absences = (FileNotFoundError,)

    def name(self, path: str) -> str:
        return path

    def read(self, path: str, start: int, end: int) -> bytes:
        """Fewer bytes where the file ends."""
        return bytes(self.filesystem.cat_file(path, start=start, end=end))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def _retried(self, method: str, path: str, **options: Any) -> Any:
        return self._call(method, path, 0, **options)


class File(NamedTuple):
    store: Store
    path: str
    size: int
    version: str  # changes when the file does; empty where the store offers nothing

    @property
    def name(self) -> str:
        return self.store.name(self.path)

    def stream(self, start: int, end: int, sink: Sink) -> None:
        """Exactly those bytes, or a MachineError."""
        with self._named():
            self.store.stream(self.path, start, end, sink)

    def read(self, start: int, end: int) -> bytes:
        """Exactly those bytes, or a MachineError."""
        with self._named():
            data = self.store.read(self.path, start, end)
        if len(data) < end - start:
            raise MachineError("it has become shorter: open the dataset again", part=self.name)
        return data

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot be read: {type(error).__name__}: {error}"
            raise MachineError(cause, part=self.name) from error

    def is_replaced(self) -> bool:
        now = self.store.info(self.path)
        tag = _first_of(now, _TAGS)
        return bool(now["size"] != self.size or (tag and self.version and tag != self.version))


def file_of(store: Store, path: str, listed: Entry | None = None) -> File:
    """Asks the store, unless its entry in a listing tells enough."""
    if listed is None or listed.get("islink") or listed["size"] is None:
        listed = store.info(path)
    if listed["size"] is None:
        raise MachineError("the server does not tell its size", part=store.name(path))
    return File(store, path, int(listed["size"]), _first_of(listed, _TAGS + _TIMES))


def _first_of(entry: Entry, keys: tuple[str, ...]) -> str:
    return next((str(entry[key]) for key in keys if entry.get(key)), "")


def _reopened(filesystem: Any, made_by: int) -> Any:
    is_stale = filesystem.async_impl and os.getpid() != made_by
    return pickle.loads(pickle.dumps(filesystem)) if is_stale else filesystem
