"""The file systems of fsspec that are not asynchronous, such as archives, FTP and hf://."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any

from fsspec.caching import BaseCache
from fsspec.core import OpenFile
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ofpipe._base.threads import PerProcess
from ofpipe._storage.stores import Store
from ofpipe._storage.versions import version_of

_ONE_CONNECTION = ("ftp://", "sftp://")
_CACHES_THAT_LAST = ("mmap", "all", "parts")
# By file system, since fsspec gives several datasets the same one.
_locks = PerProcess[dict[int, threading.Lock]](dict)


def is_blocking(filesystem: Any) -> bool:
    # The wrapper for a folder passes for asynchronous, whatever it wraps.
    wrapped = _wrapped(filesystem)
    return not type(filesystem).async_impl or bool(wrapped and is_blocking(wrapped))


def _wrapped(filesystem: Any) -> Any:
    inner = getattr(filesystem, "fs", None)
    return inner if isinstance(inner, AbstractFileSystem) else None


class BlockingStore(Store):
    """Threads take turns to read, until a file shows that it has a position of its own."""

    _has_own_positions = False

    @property
    def _shares_all(self) -> bool:
        """Tells whether it has one connection, or is a wrapper, such as a cache of fsspec's."""
        return self.name("").startswith(_ONE_CONNECTION) or bool(_wrapped(self.filesystem))

    def identity(self, path: str) -> str:
        return f"{super().identity(path)} {self._version_of_archive}"

    @cached_property
    def _version_of_archive(self) -> str:
        """Members may keep their times when their archive is made anew."""
        if not isinstance(file := getattr(self.filesystem, "of", None), OpenFile):
            return ""
        return version_of(self._with_retries(partial(file.fs.info, file.path), ""))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        with self._turn(self._shares_all):
            return getattr(self.filesystem, method)(self.address(path), **options)

    def read_whole(self, path: str) -> bytes:
        size = self.info(path)["size"]
        return self.read(path, 0, size) if size else super().read_whole(path)

    def _read_range(self, path: str, start: int, end: int) -> bytes:
        filesystem, shares_all = self.filesystem, self._shares_all
        if not shares_all and type(filesystem).cat_file is not AbstractFileSystem.cat_file:
            return super()._read_range(path, start, end)
        turn = self._turn(shares_all or not self._has_own_positions)
        with turn, filesystem.open(self.address(path), "rb") as file:
            if isinstance(file, AbstractBufferedFile):
                self._has_own_positions = True
                if file.cache.name not in _CACHES_THAT_LAST:  # it would read megabytes ahead
                    file.cache = BaseCache(file.blocksize, file.cache.fetcher, file.size)
            file.seek(start)
            return bytes(file.read(end - start))

    def _turn(self, is_needed: bool) -> AbstractContextManager[Any]:
        lock = _locks.get().setdefault(hash(self.filesystem), threading.Lock())
        return lock if is_needed else nullcontext()
