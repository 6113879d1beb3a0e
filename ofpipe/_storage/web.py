"""Web servers. Importing this needs aiohttp, as fsspec's HTTP file system does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from ofpipe._storage.stores import Sink, Store, check_range, time_limit

_SILENCE = 15  # seconds without a byte, as in s3fs
_PASSING = (408, 425, 429)


class WebStore(Store):
    _wildcards = "*["  # a question mark starts the query

    def __init__(self, filesystem: Any, retries: int) -> None:
        # aiohttp's own limit is five minutes, whether or not bytes are arriving.
        limit = aiohttp.ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
        client = {"timeout": limit, "read_bufsize": 1 << 20} | filesystem.client_kwargs
        options = filesystem.storage_options | {"client_kwargs": client}
        super().__init__(HTTPFileSystem(**options), retries)

    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        """`cat_file` would gather the whole answer, even if that is the whole of a huge file."""
        filesystem = self.filesystem
        wanted = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        options = filesystem.kwargs | {
            "headers": {**filesystem.kwargs.get("headers", {}), **wanted}
        }

        async def request() -> int:
            session, at = await filesystem.set_session(), start
            async with session.get(filesystem.encode_url(path), **options) as response:
                response.raise_for_status()
                assumed = f"bytes {start}-" if response.status == 206 else None
                given = response.headers.get("Content-Range", assumed)
                check_range(path, start, end, given, response.content_length)
                async for data, _ in response.content.iter_chunks():
                    sink(at, memoryview(data))
                    at += len(data)
            return at - start

        with _translated(path):
            return int(sync(filesystem.loop, request, timeout=time_limit(end - start)))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        with _translated(path):
            try:
                return super()._call(method, path, size, **options)
            except FileNotFoundError as error:  # which `info` makes of any failure
                raise error.__cause__ or error from None


@contextmanager
def _translated(path: str) -> Iterator[None]:
    """An answer that will not change becomes an error that is not tried again."""
    try:
        yield
    except aiohttp.ClientResponseError as error:
        answer = f"{path}: HTTP {error.status} {error.message}"
        if error.status in (404, 410):
            raise FileNotFoundError(answer) from None
        if 400 <= error.status < 500 and error.status not in _PASSING:
            raise PermissionError(answer) from None
        raise
