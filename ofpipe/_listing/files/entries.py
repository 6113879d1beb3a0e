"""Walks through the entries of a tar or zip, and of the archives in it, without unpacking."""

import bz2
import gzip
import lzma
import posixpath
import re
import shutil
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from ofpipe._base.errors import DataError, MachineError
from ofpipe._listing.names import ARCHIVE_SUFFIX, clean_path, folder_of, is_hidden
from ofpipe._listing.unreadable import cause_by_content, split_zip_cause, translate_errors

START_BYTES = 512  # enough to tell what a file is
IN_TAR = -1  # as the method of compression
STREAMED = -1  # as the start of an archive
_DEEPEST = 4  # a zip can hold itself
_ZIP_HEADER = struct.Struct("<4s22x2H")  # its signature, and the sizes of its name and extra field
_BLOCK = tarfile.BLOCKSIZE
_TAR_HEADER = re.compile(rb"(?s).{124}([0-7]{11})[\0 ].{12}([0-7]{6})\0 (.).{355}")
_ONLY_TIMES = re.compile(rb"(?:[0-9]+ [acm]time=[0-9.]+\n)+")  # pax attributes, as webdataset's
_LONGEST_HEADER = 1 << 20  # of a long name or of pax attributes
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
_METHODS.add(getattr(zipfile, "ZIP_ZSTANDARD", zipfile.ZIP_STORED))  # from Python 3.14 on
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class MemberExtent(NamedTuple):
    """Says where a member lies in its archive, and how it is stored."""

    offset: int = 0  # of its bytes in a tar, and of its header in a zip
    size: int = 0
    method: int = IN_TAR
    packed_size: int = 0  # only in a zip
    checksum: int = 0  # only in a zip


class ArchiveEntry(NamedTuple):
    name: str  # a folder's ends in a slash
    extent: MemberExtent = MemberExtent()
    open: Callable[[], Any] | None = None  # works until the next entry is asked for
    fault: str | None = None  # why it cannot be read
    link: str | None = None  # the name that it links to


class Archive(NamedTuple):
    name: str  # its path, and then its names within the archives around it
    file: int  # the outermost one's number
    start: int = 0  # its offset in that file, or STREAMED if it is compressed
    folder: str = ""  # where its members would lie if it were unpacked, with a slash
    depth: int = 0

    @property
    def stem(self) -> str:
        return ARCHIVE_SUFFIX.sub("", posixpath.basename(self.name))


_Walk = Iterator[tuple[Archive, ArchiveEntry | DataError]]


def start_of(stream: Any) -> bytes:
    """Returns the first bytes of a buffered stream without consuming them."""
    return bytes(stream.peek(START_BYTES)[:START_BYTES])


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def unpacker_for(start: bytes) -> Callable[[Any], Any] | None:
    """Returns the decompressor for a stream with this start, or None if it is not compressed."""
    found = (unpack for magic, unpack in _UNPACKERS.items() if start.startswith(magic))
    return None if is_tar(start) else next(found, None)


class _TarStream:
    """Wraps the stream for tarfile, to limit a header's size and to parse plain headers faster."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.is_between_members = stream, True
        self.last = b""  # the last bytes that tarfile has read
        self.seek, self.seekable = stream.seek, lambda: True
        self._put_back = b""  # since a compressed stream cannot go back

    def tell(self) -> int:
        return self._stream.tell() - len(self._put_back)

    def read(self, size: int) -> bytes:
        if self.is_between_members and not 0 <= size <= _LONGEST_HEADER:
            raise tarfile.ReadError(f"a header claims {size:,} bytes")
        start, self._put_back = self._put_back[:size], self._put_back[size:]
        self.last = start + self._stream.read(size - len(start))
        return self.last

    def plain_file_at(self, offset: int) -> tuple[str, int, int] | None:
        """Returns a plain file's name, offset and size, in a tenth of tarfile's time.

        Any other header, and any fault, is put back for tarfile.
        """
        self._stream.seek(offset)
        seen = self._stream.read(_BLOCK)
        kind, name, size = _parse_tar_header(seen)
        if kind == tarfile.XHDTYPE and 0 < size < _BLOCK:
            seen += self._stream.read(2 * _BLOCK)
            if _ONLY_TIMES.fullmatch(seen, _BLOCK, _BLOCK + size):
                kind, name, size = _parse_tar_header(seen[2 * _BLOCK :])
        if kind == tarfile.REGTYPE:
            return name.decode(errors="surrogateescape"), offset + len(seen), size
        self._put_back = seen
        return None


def _parse_tar_header(header: bytes) -> tuple[bytes, bytes, int]:
    """Returns a tar header's kind, name and size, which are empty unless it is plain and sound."""
    if match := _TAR_HEADER.fullmatch(header):
        size, stated, kind = match.groups()
        # Adler's low half adds the bytes up. The checksum's own eight count as spaces.
        if zlib.adler32(header, 0) % 65536 - sum(header[148:156]) + 8 * 32 == int(stated, 8):
            name = header[:100].partition(b"\0")[0]
            if header[345]:  # ustar keeps the start of a long name here
                name = header[345:500].partition(b"\0")[0] + b"/" + name
            return kind, name, int(size, 8)
    return b"", b"", 0


def tar_entries(stream: BinaryIO, archive: str) -> Iterator[ArchiveEntry]:
    """Yields the entries of a tar without seeking back, and raises DataError at any damage."""
    headers: Any = _TarStream(stream)
    where = "at its start"
    try:
        with tarfile.TarFile(fileobj=headers, encoding="utf-8") as tar:
            while (info := tar.next()) is not None:
                if not 0 <= info.size < 2**62:
                    raise tarfile.ReadError(f"a member claims {info.size:,} bytes")
                headers.is_between_members = False
                yield _tar_entry(tar, info)
                where = f"in or after {info.name}"
                while not tar.pax_headers and (found := headers.plain_file_at(tar.offset)):
                    name, offset, size = found
                    opener = partial(_open_tar_member, tar, offset, size)
                    yield ArchiveEntry(clean_path(name), MemberExtent(offset, size), opener)
                    tar.offset, where = offset + size + -size % _BLOCK, f"in or after {name}"
                headers.is_between_members = True
                tar.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise DataError(f"truncated or corrupt {where}: {error}", part=archive) from error
    # tarfile takes a cut or broken header for the end, and a checksum comes after the last block.
    if len(rest := headers.last) < _BLOCK:
        cause = f"truncated {where}: the archive is cut, and has no end marker"
        raise DataError(cause, part=archive)
    while rest:
        if rest.strip(b"\0"):
            raise DataError(f"corrupt {where}: what follows is no member", part=archive)
        rest = stream.read(1 << 20)


def _open_tar_member(tar: tarfile.TarFile, offset: int, size: int) -> Any:
    info = tarfile.TarInfo()
    info.offset_data, info.size = offset, size
    return tar.extractfile(info)


def _tar_entry(tar: tarfile.TarFile, info: tarfile.TarInfo) -> ArchiveEntry:
    name = clean_path(info.name)
    if info.isreg() and not info.issparse():
        extent = MemberExtent(info.offset_data, info.size)
        return ArchiveEntry(name, extent, partial(tar.extractfile, info))
    if info.islnk() or info.issym():
        folder = posixpath.dirname(name) if info.issym() else ""
        return ArchiveEntry(name, link=clean_path(posixpath.join(folder, info.linkname)))
    if info.isdir():
        return ArchiveEntry(f"{name}/")
    return ArchiveEntry(name, fault="it is no regular file")


def _zip_entries(stream: BinaryIO, archive: str) -> Iterator[ArchiveEntry]:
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
        sizes = info.header_offset, info.file_size, info.compress_type, info.compress_size
        if max(map(abs, sizes)) >= 2**62:
            raise DataError("corrupt: its size or place is impossible", part=archive, filename=name)
        fault, extent = None, MemberExtent(*sizes, info.CRC)
        if info.flag_bits & _ENCRYPTED_FLAG:
            fault = "the member is encrypted: unpack the zip with its password, and convert that"
        elif info.compress_type not in _METHODS:
            method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
            fault = (
                f"the member is compressed with {method}, which Python cannot unpack: unpack the "
                "zip with 7-Zip or unzip, and convert the folder"
            )
        opener = None if fault else partial(open_zip_member, stream, extent)
        slash = "/" if name.endswith("/") else ""
        yield ArchiveEntry(clean_path(name) + slash, extent, opener, fault)


def _as_utf8(name: str) -> str:
    """Mends names from macOS and Linux, which write UTF-8 without saying so."""
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


def open_zip_member(stream: BinaryIO, extent: Sequence[int]) -> BinaryIO:
    """Opens a member without a ZipFile, which reads a whole directory and shares one position."""
    stream.seek(extent[0])
    header = stream.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size)
    signature, name_size, extra_size = _ZIP_HEADER.unpack(header)
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile("the member's header is not where the zip's directory says")
    name = stream.read(name_size + extra_size)[:name_size].decode(errors="replace")
    return unzipping(stream, name, extent)


def unzipping(stream: BinaryIO, name: str, extent: Sequence[int]) -> BinaryIO:
    """Unpacks the member whose bytes come next, and compares their checksum at the end."""
    info = zipfile.ZipInfo(name)
    info.file_size, info.compress_type, info.compress_size, info.CRC = extent[1:]
    return cast(BinaryIO, zipfile.ZipExtFile(stream, "r", info))


def walk(path: Path, number: int, scratch: Path | None) -> _Walk:
    """Yields archives with their entries. Damage to an inner one is yielded: it may not matter."""
    with translate_errors(path), open(path, "rb") as file:
        yield from _walk(file, Archive(str(path), number), scratch)


def _walk(stream: BinaryIO, archive: Archive, scratch: Path | None) -> _Walk:
    start = start_of(stream)
    if cause := cause_by_content(start):
        raise DataError(cause, part=archive.name)
    if unpack := unpacker_for(start):
        found = tar_entries(unpack(stream), archive.name)
        archive = archive._replace(start=STREAMED)
    elif is_tar(start) or not (start[:2] == b"PK" or archive.name[-4:].lower() == ".zip"):
        found = tar_entries(stream, archive.name)
    elif archive.start == STREAMED:
        found = _entries_of_copy(stream, archive.name, scratch)
    else:
        found = _zip_entries(stream, archive.name)
    for entry in found:
        yield archive, entry
        if ARCHIVE_SUFFIX.search(entry.name[-8:]) and not (entry.link or is_hidden(entry.name)):
            yield from _walk_inner(archive, entry, scratch)


def _entries_of_copy(stream: BinaryIO, name: str, scratch: Path | None) -> Iterator[ArchiveEntry]:
    """Lists a copy of a zip, since its directory is at its end and this stream cannot go back."""
    with tempfile.TemporaryFile(dir=scratch) as copy:
        shutil.copyfileobj(stream, copy)
        yield from _zip_entries(copy, name)


def _walk_inner(outer: Archive, entry: ArchiveEntry, scratch: Path | None) -> _Walk:
    is_plain = outer.start != STREAMED and entry.extent.method == IN_TAR
    start = outer.start + entry.extent.offset if is_plain else STREAMED
    folder = posixpath.join(outer.folder, folder_of(entry.name), "")
    archive = Archive(f"{outer.name}/{entry.name}", outer.file, start, folder, outer.depth + 1)
    try:
        if entry.open is None or outer.depth == _DEEPEST:
            cause = entry.fault or f"it lies within more than {_DEEPEST} archives: unpack those"
            raise DataError(cause, part=archive.name)
        with translate_errors(archive.name):
            yield from _walk(entry.open(), archive, scratch)
    except MachineError:
        raise
    except DataError as error:
        yield archive, error
