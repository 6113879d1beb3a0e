"""Opens the store that a URL names, and many files side by side."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ofpipe._base.credentials import redacted, secrets_in
from ofpipe._base.errors import MachineError
from ofpipe._base.threads import Workers
from ofpipe._storage.blocking import BlockingStore, is_blocking
from ofpipe._storage.retry import with_retries
from ofpipe._storage.s3 import S3Store
from ofpipe._storage.stores import CONCURRENT_REQUESTS, LocalStore, Store

T = TypeVar("T")
R = TypeVar("R")

LOCAL = LocalStore(LocalFileSystem(), retries=0)
_NOTICEABLE_WAIT = 0.02


class Stores:
    """One Store for each file system and query, so that its connections are shared."""

    def __init__(self, options: dict[str, Any], retries: int) -> None:
        self._options, self._retries = options, retries
        self._stores: dict[Any, Store] = {}

    def open(self, url: str) -> tuple[Store, str]:
        """With the path in it."""
        options = self._options
        if url.startswith(("s3://", "s3a://")):
            # botocore allows 10 connections, and its own retries would not heed Retry-After.
            config = {"max_pool_connections": CONCURRENT_REQUESTS, "retries": {"max_attempts": 0}}
            options = options | {"config_kwargs": config | (options.get("config_kwargs") or {})}
        opening, query = partial(fsspec.url_to_fs, url, **options), ""
        filesystem, path = with_retries(opening, 0, redacted(url), lambda: secrets_in(url, options))
        if path.startswith(("http://", "https://")):
            path, _, query = path.partition("?")
        return self.of(filesystem, query), path

    def of(self, filesystem: Any, query: str = "") -> Store:
        if (filesystem, query) not in self._stores:
            filesystem.invalidate_cache()  # its listings may be from before a change
            self._stores[filesystem, query] = self._new_store(filesystem, query)
        return self._stores[filesystem, query]

    def _new_store(self, filesystem: Any, query: str) -> Store:
        if isinstance(filesystem, LocalFileSystem):
            return LOCAL
        if type(filesystem).__module__ == "fsspec.implementations.http":
            from ofpipe._storage.web import WebStore

            return WebStore(filesystem, self._retries, query)
        if type(filesystem).__module__ == "s3fs.core":
            return S3Store(filesystem, self._retries)
        kind = BlockingStore if is_blocking(filesystem) else Store
        return kind(filesystem, self._retries, query)


def side_by_side(function: Callable[[T], R], items: Sequence[T], is_local: bool) -> list[R]:
    """Local files get threads only once they have kept us waiting: on a fast disk those cost."""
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
