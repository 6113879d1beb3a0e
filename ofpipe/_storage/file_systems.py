"""Opens a URL with the kind of Store that suits its file system."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any

import fsspec
from fsspec.asyn import sync
from fsspec.caching import BaseCache
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ofpipe._base.credentials import redacted, secrets_in
from ofpipe._base.threads import PerProcess
from ofpipe._storage.retry import with_retries
from ofpipe._storage.stores import CONCURRENT_REQUESTS, LocalStore, Sink, Store, time_limit
from ofpipe._storage.versions import version_of

LOCAL = LocalStore(LocalFileSystem(), retries=0)
_RECEIVED_AT_ONCE = 1 << 20
_ONE_CONNECTION = ("ftp://", "sftp://")
_CACHES_THAT_LAST = ("mmap", "all", "parts")
# A lock belongs to a file system, since fsspec gives several datasets the same one.
_locks = PerProcess[dict[int, threading.Lock]](dict)


def open_url(
    url: str, options: dict[str, Any], retries: int, stores: dict[Any, Store]
) -> tuple[Store, str]:
    """Returns the URL's store and its path there. URLs share the `stores` and their connections."""
    if url.startswith(("s3://", "s3a://")):
        # botocore allows 10 connections, and its own retries would not heed Retry-After.
        config = {"max_pool_connections": CONCURRENT_REQUESTS, "retries": {"max_attempts": 0}}
        options = options | {"config_kwargs": config | (options.get("config_kwargs") or {})}
    opening, query = partial(fsspec.url_to_fs, url, **options), ""
    filesystem, path = with_retries(opening, 0, redacted(url), lambda: secrets_in(url, options))
    if path.startswith(("http://", "https://")):
        path, _, query = path.partition("?")
    if isinstance(filesystem, LocalFileSystem):
        return LOCAL, path
    if (filesystem, query) not in stores:
        filesystem.invalidate_cache()  # its listings may be from before a change
        stores[filesystem, query] = _store_class(filesystem)(filesystem, retries, query)
    return stores[filesystem, query], path


def _store_class(filesystem: Any) -> type[Store]:
    if type(filesystem).__module__ == "fsspec.implementations.http":
        from ofpipe._storage.web import WebStore

        return WebStore
    if type(filesystem).__module__ == "s3fs.core":
        return S3Store
    return BlockingStore if _is_blocking(filesystem) else Store


def _is_blocking(filesystem: Any) -> bool:
    # fsspec's wrapper for a folder claims to be asynchronous, whatever it wraps.
    wrapped = _wrapped(filesystem)
    return not type(filesystem).async_impl or bool(wrapped and _is_blocking(wrapped))


def _wrapped(filesystem: Any) -> Any:
    inner = getattr(filesystem, "fs", None)
    return inner if isinstance(inner, AbstractFileSystem) else None


class S3Store(Store):
    """Streams from s3fs, whose `cat_file` gathers the whole answer and so doubles the memory."""

    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        filesystem = self.filesystem
        bucket, key, version = filesystem.split_path(path)
        options = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}"}
        options |= filesystem.req_kw | ({"VersionId": version} if version else {})

        async def request() -> int:
            answer, offset = await filesystem._call_s3("get_object", **options), start
            try:
                length = answer.get("ContentLength")
                self._check_range(path, start, end, answer.get("ContentRange"), length)
                while data := await answer["Body"].read(_RECEIVED_AT_ONCE):
                    sink(offset, memoryview(data))
                    offset += len(data)
            finally:
                answer["Body"].close()
            return offset - start

        return int(sync(filesystem.loop, request, timeout=time_limit(end - start)))


class BlockingStore(Store):
    """Reads a file system that is not asynchronous, such as an archive, FTP or hf://.

    Threads take turns, until a file shows that it has a position of its own.
    """

    _has_own_positions = False

    @property
    def _is_serial(self) -> bool:
        """Tells whether it has one connection, or is a wrapper, such as a cache of fsspec's."""
        return self.name("").startswith(_ONE_CONNECTION) or bool(_wrapped(self.filesystem))

    def identity(self, path: str) -> str:
        return f"{super().identity(path)} {self._version_of_archive}"

    @cached_property
    def _version_of_archive(self) -> str:
        """Returns the archive's own version, since members may keep their times in a new one."""
        if not isinstance(file := getattr(self.filesystem, "of", None), OpenFile):
            return ""
        return version_of(self._with_retries(partial(file.fs.info, file.path), ""))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        with self._turn(self._is_serial):
            return getattr(self.filesystem, method)(self.address(path), **options)

    def read_whole(self, path: str) -> bytes:
        size = self.info(path)["size"]
        return self.read(path, 0, size) if size else super().read_whole(path)

    def _read_range(self, path: str, start: int, end: int) -> bytes:
        filesystem, is_serial = self.filesystem, self._is_serial
        if not is_serial and type(filesystem).cat_file is not AbstractFileSystem.cat_file:
            return super()._read_range(path, start, end)
        turn = self._turn(is_serial or not self._has_own_positions)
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
