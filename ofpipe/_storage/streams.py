"""Opens a file of any store as a stream."""

import io
from typing import Any, BinaryIO

from ofpipe._storage.stores import File

_REQUEST_BYTES = 4 << 20


def stream_of(file: File) -> BinaryIO:
    if file.store.is_local:
        return open(file.path, "rb")
    return io.BufferedReader(_RemoteStream(file), _REQUEST_BYTES)


class _RemoteStream(io.RawIOBase):
    """Makes each request with the store's retries and time limits, which fsspec's files lack."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._file.size - self._position), 0)
        if count:
            buffer[:count] = self._file.read(self._position, self._position + count)
            self._position += count
        return count
