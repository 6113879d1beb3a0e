"""Web servers. Importing this needs aiohttp, as fsspec's HTTP file system does."""

from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem

from ofpipe._base.errors import MachineError
from ofpipe._storage.stores import Store

_SILENCE = 15  # seconds without a byte, as in s3fs
_PASSING = (408, 425, 429)


class WebStore(Store):
    _wildcards = "*["  # a question mark starts the query

    def __init__(self, filesystem: Any, retries: int) -> None:
        # aiohttp's own limit is five minutes, whether or not bytes are arriving.
        limit = aiohttp.ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
        client = {"timeout": limit} | filesystem.client_kwargs
        options = filesystem.storage_options | {"client_kwargs": client}
        super().__init__(HTTPFileSystem(**options), retries)

    def _read_range(self, path: str, start: int, end: int) -> bytes:
        async def check(response: aiohttp.ClientResponse) -> None:
            """Before the body is read, which may be the whole of a huge file."""
            response.raise_for_status()
            if response.status != 206 and (start or response.content_length != end):
                response.close()
                raise MachineError(
                    "the server ignores range requests, and answers with the whole file: use one "
                    "that honours them, or download the dataset",
                    part=path,
                )

        options = {"start": start, "end": end, "raise_for_status": check}
        return bytes(self._call("cat_file", path, end - start, **options))

    def _call(self, method: str, path: str, size: int, **options: Any) -> Any:
        try:
            try:
                return super()._call(method, path, size, **options)
            except FileNotFoundError as error:  # which `info` makes of any failure
                raise error.__cause__ or error from None
        except aiohttp.ClientResponseError as error:
            answer = f"{path}: HTTP {error.status} {error.message}"
            if error.status in (404, 410):
                raise FileNotFoundError(answer) from None
            if 400 <= error.status < 500 and error.status not in _PASSING:
                raise PermissionError(answer) from None
            raise
