"""Pieces of files that hold many images each, however deep in archives and compression."""

import io
import struct
import zipfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError, MachineError
from ofpipe._listing import streams
from ofpipe._listing.spool import Spool
from ofpipe._listing.unreadable import explained, moved

AS_IT_IS = -1
_ZIP_HEADER = struct.Struct("<4s22x2H")  # its signature, and the sizes of its name and extra field


class Piece(NamedTuple):
    """A zip's member starts at its header, and has the last three too."""

    layer: int
    offset: int
    size: int
    method: int = AS_IT_IS
    packed_size: int = 0
    checksum: int = 0


_WIDTH = len(Piece._fields)


class _Layer(NamedTuple):
    """The bytes in which offsets count: a file's or a piece's, once they are decompressed."""

    name: str
    within: Path | Piece
    unpacker: streams.Unpacker | None


class PackedFiles:
    """Reads the pieces of plain files in place, and all others from the spool.

    Each read opens its file anew. So threads share no position, which a shared ZipFile loses
    in some versions of Python, and any number of files fits the descriptors.
    """

    def __init__(self) -> None:
        self._layers: list[_Layer] = []
        self._pieces = array("q")
        self._damage: dict[int, DataError] = {}  # by piece, as `fill` found it

    def add_layer(self, name: str, within: Path | Piece, unpacker: streams.Unpacker | None) -> int:
        self._layers.append(_Layer(name, within, unpacker))
        return len(self._layers) - 1

    def add(self, piece: Piece) -> None:
        """Pieces are numbered from 0."""
        self._pieces.extend(piece)

    def piece(self, number: int) -> Piece:
        return Piece._make(self._pieces[number * _WIDTH : (number + 1) * _WIDTH])

    def is_in_place(self, layer: int) -> bool:
        _, within, unpacker = self._layers[layer]
        return isinstance(within, Path) and unpacker is None

    def in_place(self) -> tuple[list[str], NDArray[np.int64]]:
        """The plain files, and all pieces with one of those as their layer, or else with -1."""
        plain = [layer for layer in range(len(self._layers)) if self.is_in_place(layer)]
        files = np.full(len(self._layers), -1)
        files[plain] = range(len(plain))
        pieces = np.array(self._pieces, np.int64).reshape(-1, _WIDTH)
        pieces[:, 0] = files[pieces[:, 0]]
        return [self._layers[layer].name for layer in plain], pieces

    @contextmanager
    def opened(self, layer: int, outer: BinaryIO | None = None) -> Iterator[BinaryIO]:
        """`outer` is the open layer that holds this one, if one does."""
        name, within, unpacker = self._layers[layer]
        with (
            explained(name),
            open(within, "rb") if isinstance(within, Path) else _inside(outer, within) as stream,
        ):
            yield unpacker(stream) if unpacker else stream

    def read(self, row: int, number: int, spool: Spool) -> bytes:
        piece = self.piece(number)
        if number in self._damage:
            raise self._damage[number]
        if not self.is_in_place(piece.layer):
            return spool.get(row, number)
        with self.opened(piece.layer) as stream:
            return self._whole(stream, piece)

    def fill(self, spool: Spool, pieces_of: Callable[[int], Iterable[int]]) -> None:
        if all(map(self.is_in_place, range(len(self._layers)))):
            return
        pairs = ((row, number) for row in spool.wanted_rows() for number in pieces_of(row))
        wanted = np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)
        layers, offsets = np.frombuffer(self._pieces, np.int64).reshape(-1, _WIDTH).T[:2]
        wanted = wanted[np.lexsort([offsets[wanted[:, 1]], layers[wanted[:, 1]]])]
        present, starts = np.unique(layers[wanted[:, 1]], return_index=True)
        by_layer = dict(zip(present.tolist(), np.split(wanted, starts[1:]), strict=False))
        by_layer = {layer: rows for layer, rows in by_layer.items() if not self.is_in_place(layer)}
        inner: dict[int | None, list[tuple[int, int]]] = {}  # offsets and layers, by outer layer
        for layer in reversed(range(len(self._layers))):
            if layer in by_layer or layer in inner:
                within = self._layers[layer].within
                outer, offset = (None, layer) if isinstance(within, Path) else within[:2]
                inner.setdefault(outer, []).append((offset, layer))

        def in_one_pass(layer: int, outer: BinaryIO | None) -> Iterator[tuple[int, int, bytes]]:
            waiting = sorted(inner.get(layer, []), reverse=True)
            last, data = None, b""
            with self.opened(layer, outer) as stream:
                for row, number in (pair.tolist() for pair in by_layer.get(layer, ())):
                    piece = self.piece(number)
                    while waiting and waiting[-1][0] < piece.offset:
                        yield from in_one_pass(waiting.pop()[1], stream)
                    try:
                        data = data if piece == last else self._whole(stream, piece)  # a link
                    except DataError as error:
                        if isinstance(error, MachineError):
                            raise
                        self._damage[number] = moved(error, error)
                    else:
                        last = piece
                        yield row, number, data
                while waiting:
                    yield from in_one_pass(waiting.pop()[1], stream)

        # The spool is written out here, so that a full disk is not blamed on the source.
        for _, layer in sorted(inner.get(None, [])):
            for row, number, data in in_one_pass(layer, None):
                spool.put(row, number, data)

    def _whole(self, stream: BinaryIO, piece: Piece) -> bytes:
        name = self._layers[piece.layer].name
        if piece.method != AS_IT_IS:
            with explained(name):
                return read_piece(stream, piece)
        if len(data := read_piece(stream, piece)) < piece.size:
            raise MachineError("the file has become shorter since it was listed", part=name)
        return data


def read_piece(stream: BinaryIO, piece: Piece) -> bytes:
    if piece.method != AS_IT_IS:
        return _zip_member(stream, piece).read(piece.size + 1)  # bounded, yet up to the checksum
    stream.seek(piece.offset)
    return stream.read(piece.size)


def open_piece(stream: BinaryIO, piece: Piece) -> BinaryIO:
    if piece.method == AS_IT_IS:
        return streams.stretch(stream, piece.offset, piece.size)
    return streams.forward_only(_zip_member(stream, piece).read)


def _inside(outer: BinaryIO | None, piece: Piece) -> BinaryIO:
    assert outer is not None
    return open_piece(outer, piece)


def _zip_member(stream: BinaryIO, piece: Piece) -> io.BufferedIOBase:
    stream.seek(piece.offset)
    header = stream.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size)
    signature, name_size, extra_size = _ZIP_HEADER.unpack(header)
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile("the member's header is not where the zip's directory says")
    info = zipfile.ZipInfo(stream.read(name_size + extra_size)[:name_size].decode(errors="replace"))
    info.file_size, info.compress_type, info.compress_size, info.CRC = piece[2:]
    return zipfile.ZipExtFile(stream, "r", info)
