"""Files that hold many images each, compressed as a whole or not."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._convert.spool import Spool

Opener = Callable[..., Any]
_OPENERS: dict[bytes, Opener] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


class Piece(NamedTuple):
    file: int
    offset: int  # once decompressed
    size: int


def opener_for(start: bytes) -> Opener:
    """What opens a file that starts so: `open`, unless it is compressed."""
    return next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), open)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except STREAM_ERRORS as error:
        if reason := getattr(error, "strerror", None):
            raise DataError(f"cannot be read: {reason}", part=str(path)) from error
        kind = "truncated" if isinstance(error, EOFError) else "corrupt"
        raise DataError(f"{kind}: {error}", part=str(path)) from error


class PackedFiles:
    """Reads pieces of plain files in place, and those of compressed files from the spool."""

    def __init__(
        self, paths: Sequence[Path], choose: Callable[[bytes], Opener] = opener_for
    ) -> None:
        self.paths = paths
        self._openers = []
        for path in paths:
            with open(path, "rb") as file:
                self._openers.append(choose(file.read(512)))

    @contextmanager
    def opened(self, file: int) -> Iterator[BinaryIO]:
        with explained(self.paths[file]), self._openers[file](self.paths[file], "rb") as stream:
            yield stream

    def fill(self, spool: Spool, pieces_of: Callable[[int], Iterable[Piece]]) -> None:
        compressed = {file for file, opener in enumerate(self._openers) if opener is not open}
        rows = spool.wanted_rows() if compressed else []
        wanted = sorted((p, row) for row in rows for p in pieces_of(row) if p.file in compressed)
        for file, group in groupby(wanted, lambda pair: pair[0].file):
            # The spool is written out here, so that a full disk is not blamed on the source.
            for piece, row, data in self._in_one_pass(file, group):
                spool.put(row, piece, data)

    def _in_one_pass(
        self, file: int, wanted: Iterable[tuple[Piece, int]]
    ) -> Iterator[tuple[Piece, int, bytes]]:
        with self.opened(file) as stream:
            for piece, group in groupby(wanted, lambda pair: pair[0]):
                data = self._read(stream, piece)
                yield from ((piece, row, data) for _, row in group)

    def read(self, row: int, piece: Piece, spool: Spool) -> bytes:
        if self._openers[piece.file] is not open:
            return spool.get(row, piece)
        with self.opened(piece.file) as stream:
            return self._read(stream, piece)

    @staticmethod
    def _read(stream: BinaryIO, piece: Piece) -> bytes:
        stream.seek(piece.offset)
        if len(data := stream.read(piece.size)) < piece.size:
            raise EOFError("the file has become shorter since it was listed")
        return data
