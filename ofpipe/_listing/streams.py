"""Streams within streams: compressed as a whole, or a stretch of another."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, cast

Unpacker = Callable[[BinaryIO], Any]
START_BYTES = 512  # enough to tell what a file is
_CHUNK = 1 << 16


def unpacker_for(start: bytes) -> Unpacker | None:
    """What decompresses a stream that starts so, if anything does."""
    if start.startswith(b"\x1f\x8b\x08"):
        return gzip.open
    if start.startswith(b"BZh"):
        return bz2.open
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.open
    # zlib has no magic number, only a method and a check of its first two bytes (RFC 1950).
    if len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0:
        return lambda stream: forward_only(_Inflater(stream).read)
    return None


def stretch(stream: BinaryIO, offset: int, size: int) -> BinaryIO:
    """It seeks as well as `stream` does."""
    return cast(BinaryIO, io.BufferedReader(_Stretch(stream, offset, size)))


def forward_only(read: Callable[[int], bytes]) -> BinaryIO:
    """A stream that seeks by reading on."""
    return cast(BinaryIO, io.BufferedReader(_Forward(read)))


def start_of(stream: Any) -> bytes:
    """Of a buffered stream, which stays at its start."""
    return bytes(stream.peek(START_BYTES)[:START_BYTES])


class _Raw(io.RawIOBase):
    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def _hand_over(self, data: bytes, buffer: Any) -> int:
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Stretch(_Raw):
    def __init__(self, stream: BinaryIO, offset: int, size: int) -> None:
        self._stream, self._offset, self._size = stream, offset, size

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        self._stream.seek(self._offset + self._position)
        count = min(len(buffer), self._size - self._position)
        return self._hand_over(self._stream.read(count), buffer)


class _Forward(_Raw):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def seek(self, offset: int, whence: int = 0) -> int:
        target = offset + (self._position if whence else 0)
        if whence == io.SEEK_END or target < self._position:
            raise io.UnsupportedOperation("its members overlap")
        while self._position < target and (data := self._read(min(_CHUNK, target - self.tell()))):
            self._position += len(data)
        return self._position

    def readinto(self, buffer: Any) -> int:
        return self._hand_over(self._read(len(buffer)), buffer)


class _Inflater:
    """The zlib module has no file object."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._state = stream, zlib.decompressobj()

    def read(self, size: int) -> bytes:
        while True:
            if self._state.eof:
                if not (packed := self._state.unused_data or self._stream.read(_CHUNK)):
                    return b""
                self._state = zlib.decompressobj()  # files that were joined end to end
            else:
                packed = self._state.unconsumed_tail or self._stream.read(_CHUNK)
            if data := self._state.decompress(packed, size):
                return data
            if not packed and not self._state.eof:
                raise EOFError("the compressed data ends before its end marker")
