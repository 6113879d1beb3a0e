"""Reads from web servers. Importing this needs aiohttp, as fsspec's HTTP file system does."""

from typing import Any
from urllib.parse import parse_qsl, quote

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from ofpipe._storage.stores import FileInfo, Sink, Store, time_limit

_SILENCE = 15  # seconds without a byte, as in s3fs
_RECEIVED_AT_ONCE = 1 << 20
_SAFE_IN_QUERY = "%/:=&+?@!$'()*,;"


class WebStore(Store):
    def __init__(self, filesystem: Any, retries: int, query: str) -> None:
        # aiohttp's own limit is five minutes, whether or not bytes are arriving.
        limit = aiohttp.ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
        client = {"timeout": limit, "read_bufsize": _RECEIVED_AT_ONCE} | filesystem.client_kwargs
        options = filesystem.storage_options | {"client_kwargs": client}
        super().__init__(HTTPFileSystem(**options), retries, query)

    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        """Streams the answer. `cat_file` would gather it, even if it is all of a huge file."""
        filesystem = self.filesystem
        wanted = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        headers = {**filesystem.kwargs.get("headers", {}), **wanted}
        options = filesystem.kwargs | {"headers": headers}

        async def request() -> int:
            session, offset = await filesystem.set_session(), start
            async with session.get(self._encoded(path), **options) as response:
                response.raise_for_status()
                assumed = f"bytes {start}-" if response.status == 206 else None
                given = response.headers.get("Content-Range", assumed)
                self._check_range(path, start, end, given, response.content_length)
                transport: Any = response.connection and response.connection.transport
                if hasattr(transport, "max_size"):  # asyncio takes only 256 kB a turn of its loop
                    transport.max_size = _RECEIVED_AT_ONCE
                async for data, _ in response.content.iter_chunks():
                    sink(offset, memoryview(data))
                    offset += len(data)
            return offset - start

        return int(sync(filesystem.loop, request, timeout=time_limit(end - start)))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        options["timeout"] = time_limit(size)
        if method == "ls":
            return self._links(path, **options)
        try:
            return getattr(self.filesystem, method)(self._encoded(path), **options)
        except FileNotFoundError as error:  # fsspec's `info` turns any failure into this
            raise error.__cause__ or error from None

    def _links(self, path: str, **options: Any) -> list[FileInfo]:
        """Lists a folder. fsspec joins its links to the URL, so the query must go apart."""
        settings = self.filesystem.storage_options | {"use_listings_cache": False}
        if self._query:
            settings["params"] = parse_qsl(self._query, keep_blank_values=True)
        links = HTTPFileSystem(**settings).ls(path, **options)
        return [link | {"name": link["name"].partition("?")[0]} for link in links]

    def _encoded(self, path: str) -> Any:
        """Returns the URL with its query as it was given, since a signature may cover that."""
        url = self.filesystem.encode_url(path)
        if not self._query:
            return url
        return type(url)(f"{url}?{quote(self._query, _SAFE_IN_QUERY)}", encoded=True)
