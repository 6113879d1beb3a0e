"""The entries of one tar or zip archive."""

import posixpath
import tarfile
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._listing.names import plain
from ofpipe._listing.packed import Piece
from ofpipe._listing.unreadable import split_zip_cause

_LONGEST_HEADER = 1 << 20  # of a long name or of pax attributes
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
_METHODS.add(getattr(zipfile, "ZIP_ZSTANDARD", zipfile.ZIP_STORED))  # from Python 3.14 on
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


class Entry(NamedTuple):
    name: str  # a folder's ends in a slash
    piece: Piece  # its offset counts from the archive's start
    fault: str | None = None
    link: str | None = None  # the name that it stands for


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def tar_entries(stream: BinaryIO, layer: int, archive: str) -> Iterator[Entry]:
    for info in _tar_infos(stream, archive):
        name, nothing = plain(info.name), Piece(layer, 0, 0)
        if info.isdir():
            yield Entry(f"{name}/", nothing)
        elif info.islnk() or info.issym():
            folder = posixpath.dirname(name) if info.issym() else ""
            yield Entry(name, nothing, link=plain(posixpath.join(folder, info.linkname)))
        elif info.isreg() and not info.issparse():
            yield Entry(name, Piece(layer, info.offset_data, info.size))
        else:
            yield Entry(name, nothing, "it is no regular file")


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


def _tar_infos(stream: BinaryIO, name: str) -> Iterator[tarfile.TarInfo]:
    headers: Any = _Headers(stream)
    where = "at its start"
    try:
        with tarfile.TarFile(fileobj=headers, encoding="utf-8") as archive:
            while (info := archive.next()) is not None:
                if not 0 <= info.size < 2**62:
                    raise tarfile.ReadError(f"a member claims {info.size:,} bytes")
                yield info
                where = f"in or after {info.name}"
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise DataError(f"truncated or corrupt {where}: {error}", part=name) from error
    # tarfile takes a cut or broken header for the end, and a checksum comes after the last block.
    if len(headers.last) < tarfile.BLOCKSIZE:
        raise DataError(f"truncated {where}: the archive has no end marker", part=name)
    rest = headers.last
    while rest:
        if rest.strip(b"\0"):
            raise DataError(f"corrupt {where}: what follows is no member", part=name)
        rest = stream.read(1 << 20)


def zip_entries(stream: BinaryIO, layer: int, archive: str) -> Iterator[Entry]:
    try:
        infos = zipfile.ZipFile(stream).infolist()
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        if "multiple disks" in str(error):
            raise DataError(split_zip_cause(posixpath.basename(archive)), part=archive) from error
        if isinstance(error.__context__, OSError):  # zipfile calls a failed read "not a zip file"
            raise error.__context__ from None
        raise DataError(f"truncated or corrupt: {error}", part=archive) from error
    if any(info.volume for info in infos):
        raise DataError(split_zip_cause(posixpath.basename(archive)), part=archive)
    infos.reverse()
    while infos:  # each is dropped once it is used
        info = infos.pop()
        name = info.filename if info.flag_bits & _UTF8_FLAG else _as_utf8(info.filename)
        name = name.replace("\\", "/")
        place = info.header_offset, info.file_size, info.compress_type, info.compress_size
        if max(map(abs, place)) >= 2**62:
            raise DataError("corrupt: its size or place is impossible", part=archive, filename=name)
        fault = None
        if info.flag_bits & _ENCRYPTED_FLAG:
            fault = "the member is encrypted: unpack the zip with its password, and convert that"
        elif info.compress_type not in _METHODS:
            method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
            fault = (
                f"the member is compressed with {method}, which Python cannot unpack: unpack the "
                "zip with 7-Zip or unzip, and convert the folder"
            )
        yield Entry(plain(name) + "/" * name.endswith("/"), Piece(layer, *place, info.CRC), fault)


def _as_utf8(name: str) -> str:
    """macOS and Linux write UTF-8 without saying so, which zipfile reads as code page 437."""
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name
