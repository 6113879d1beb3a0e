"""Web servers. Importing this needs aiohttp, as fsspec's HTTP file system does."""

from typing import Any
from urllib.parse import parse_qsl, quote

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from ofpipe._storage.stores import Entry, Sink, Store, check_range, time_limit

_SILENCE = 15  # seconds without a byte, as in s3fs
_PIECE = 1 << 20
_PLAIN = "%/:=&+?@!$'()*,;"  # in a query


class WebStore(Store):
    def __init__(self, filesystem: Any, retries: int, query: str) -> None:
        # aiohttp's own limit is five minutes, whether or not bytes are arriving.
        limit = aiohttp.ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
        client = {"timeout": limit, "read_bufsize": _PIECE} | filesystem.client_kwargs
        options = filesystem.storage_options | {"client_kwargs": client}
        super().__init__(HTTPFileSystem(**options), retries, query)

    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        """`cat_file` would gather the whole answer, even if that is the whole of a huge file."""
        filesystem = self.filesystem
        wanted = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        options = filesystem.kwargs | {
            "headers": {**filesystem.kwargs.get("headers", {}), **wanted}
        }

        async def request() -> int:
            session, at = await filesystem.set_session(), start
            async with session.get(self._encoded(path), **options) as response:
                response.raise_for_status()
                assumed = f"bytes {start}-" if response.status == 206 else None
                given = response.headers.get("Content-Range", assumed)
                check_range(self.name(path), start, end, given, response.content_length)
                _receive_in_large_pieces(response)
                async for data, _ in response.content.iter_chunks():
                    sink(at, memoryview(data))
                    at += len(data)
            return at - start

        return int(sync(filesystem.loop, request, timeout=time_limit(end - start)))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        options["timeout"] = time_limit(size)
        if method == "ls":
            return self._links(path, **options)
        try:
            return getattr(self.filesystem, method)(self._encoded(path), **options)
        except FileNotFoundError as error:  # which `info` makes of any failure
            raise error.__cause__ or error from None

    def _links(self, path: str, **options: Any) -> list[Entry]:
        """Lists a folder. fsspec joins its links to the URL, so the query must go apart."""
        settings = self.filesystem.storage_options | {"use_listings_cache": False}
        if self._query:
            settings["params"] = parse_qsl(self._query, keep_blank_values=True)
        links = HTTPFileSystem(**settings).ls(path, **options)
        return [link | {"name": link["name"].partition("?")[0]} for link in links]

    def _encoded(self, path: str) -> Any:
        """Returns the URL with its query as it was given, since a signature may cover that."""
        url = self.filesystem.encode_url(path)
        return (
            type(url)(f"{url}?{quote(self._query, _PLAIN)}", encoded=True) if self._query else url
        )


def _receive_in_large_pieces(response: aiohttp.ClientResponse) -> None:
    """Raises asyncio's limit of 256 kB for a turn of its loop, where the transport has one."""
    transport: Any = response.connection and response.connection.transport
    if hasattr(transport, "max_size"):
        transport.max_size = _PIECE
