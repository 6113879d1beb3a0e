"""The members of tar and zip archives, read without unpacking them."""

import posixpath
import tarfile
import zipfile
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._convert.sources.packed import STREAM_ERRORS, PackedFiles, Piece, opener_for
from ofpipe._convert.spool import Spool

_BLOCK = tarfile.BLOCKSIZE
_LONGEST_HEADER = 1 << 20  # of a long name or of pax attributes
_ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, ValueError, *STREAM_ERRORS)
_UTF8_FLAG = 0x800


class Member(NamedTuple):
    name: str  # a folder's ends in a slash
    piece: Piece
    fault: str | None = None


Listed = tuple[Member, Callable[[], bytes]]  # the reader works until the next member is listed


class Archives(ABC):
    kind: str

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    @abstractmethod
    def members(self, file: int) -> Iterator[Listed]: ...

    @abstractmethod
    def read(self, row: int, piece: Piece, spool: Spool) -> bytes: ...

    def fill(self, spool: Spool, pieces_of: Callable[[int], Iterable[Piece]]) -> None:  # noqa: B027
        """See ImageSource.fill."""

    def close(self) -> None:  # noqa: B027
        """Closes what it holds open."""

    def _check_limits(self, file: int, count: int, name: str, size: int) -> None:
        if count > limits.max_archive_members:
            cause = limits.refusal("max_archive_members", "the archive has too many members")
            raise DataError(cause, part=str(self.paths[file]))
        if size > limits.max_archive_member_bytes:
            cause = limits.refusal("max_archive_member_bytes", f"the member has {size:,} bytes")
            raise DataError(cause, part=str(self.paths[file]), filename=name)


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


class TarArchives(Archives):
    kind = "tar"

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(paths)
        self._files = PackedFiles(paths, lambda start: open if is_tar(start) else opener_for(start))

    def members(self, file: int) -> Iterator[Listed]:
        pieces: dict[str, Piece] = {}
        links = []
        with self._files.opened(file) as stream:
            for count, info in enumerate(_tar_entries(stream, str(self.paths[file])), 1):
                self._check_limits(file, count, info.name, info.size)
                name, piece = _plain(info.name), Piece(file, info.offset_data, info.size)
                if info.isdir():
                    yield Member(f"{name}/", piece), bytes
                elif info.islnk() or info.issym():
                    folder = posixpath.dirname(name) if info.issym() else ""
                    links.append((name, _plain(posixpath.join(folder, info.linkname))))
                elif info.isreg() and not info.issparse():
                    pieces[name] = piece
                    yield Member(name, piece), partial(stream.read, info.size)
                else:
                    yield Member(name, Piece(file, 0, 0), "it is no regular file"), bytes
        for name, target in self._files_behind(file, links, sorted(pieces)):
            piece = pieces.get(target, Piece(file, 0, 0))
            fault = None if target in pieces else f"it links to {target}, no file of the archive"
            yield Member(name, piece, fault), partial(self._read_alone, piece)

    def _files_behind(
        self, file: int, links: list[tuple[str, str]], files: list[str]
    ) -> Iterator[tuple[str, str]]:
        """A link to a folder stands for a link to each file in it, unless it is a loop."""
        count = len(files)
        for name, target in links:
            inside = files[bisect_left(files, f"{target}/") : bisect_left(files, f"{target}0")]
            if inside and not name.startswith(f"{target}/"):
                count += len(inside)
                self._check_limits(file, count, name, 0)
                yield from ((name + path.removeprefix(target), path) for path in inside)
            else:
                yield name, target

    def _read_alone(self, piece: Piece) -> bytes:
        with self._files.opened(piece.file) as stream:
            stream.seek(piece.offset)
            return stream.read(piece.size)

    def fill(self, spool: Spool, pieces_of: Callable[[int], Iterable[Piece]]) -> None:
        self._files.fill(spool, pieces_of)

    def read(self, row: int, piece: Piece, spool: Spool) -> bytes:
        return self._files.read(row, piece, spool)


class _Headers:
    """The stream as tarfile sees it. It reads only headers, whose size it would trust."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.seek, self.tell = stream.seek, stream.tell
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_HEADER:
            raise tarfile.ReadError(f"a header claims {size:,} bytes")
        self.last = self._stream.read(size)
        return self.last


def _tar_entries(stream: BinaryIO, name: str) -> Iterator[tarfile.TarInfo]:
    headers: Any = _Headers(stream)
    where = "at its start"
    try:
        with tarfile.TarFile(fileobj=headers, encoding="utf-8") as archive:
            while (info := archive.next()) is not None:
                if info.size < 0:
                    raise tarfile.ReadError("a member's size is negative")
                yield info
                where = f"in or after {info.name}"
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise DataError(f"truncated or corrupt {where}: {error}", part=name) from error
    # tarfile takes a cut or broken header for the end, and a checksum comes after the last block.
    if len(headers.last) < _BLOCK:
        raise DataError(f"truncated {where}: the archive has no end marker", part=name)
    rest = headers.last
    while rest:
        if rest.strip(b"\0"):
            raise DataError(f"corrupt {where}: what follows is no member", part=name)
        rest = stream.read(1 << 20)


class ZipArchives(Archives):
    """A piece's offset is the member's number."""

    kind = "zip"

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(paths)
        self._open: dict[int, zipfile.ZipFile] = {}

    def members(self, file: int) -> Iterator[Listed]:
        try:
            self._open[file] = zipfile.ZipFile(self.paths[file])
        except _ZIP_ERRORS as error:
            raise DataError(f"truncated or corrupt: {error}", part=str(self.paths[file])) from error
        infos = self._open[file].infolist()
        for number, info in enumerate(infos):
            name = info.filename if info.flag_bits & _UTF8_FLAG else _as_utf8(info.filename)
            name = name.replace("\\", "/")
            self._check_limits(file, len(infos), name, info.file_size)
            piece = Piece(file, number, info.file_size)
            yield Member(_plain(name) + "/" * name.endswith("/"), piece), partial(self._read, piece)

    def read(self, row: int, piece: Piece, spool: Spool) -> bytes:
        return self._read(piece)

    def _read(self, piece: Piece) -> bytes:
        archive = self._open[piece.file]
        info = archive.infolist()[piece.offset]
        if info.flag_bits & 1:
            raise DataError("the member is encrypted", part=str(self.paths[piece.file]))
        try:
            with archive.open(info) as member:
                return member.read(piece.size + 1)  # bounded, yet up to the checksum
        except _ZIP_ERRORS as error:
            raise DataError(f"cannot be unpacked: {error}", part=archive.filename) from error

    def close(self) -> None:
        for archive in self._open.values():
            archive.close()


def _as_utf8(name: str) -> str:
    """macOS and Linux write UTF-8 without saying so, which zipfile reads as code page 437."""
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


def _plain(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")
