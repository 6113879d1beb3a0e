"""Walks through an archive and the archives within it, without unpacking them."""

import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ofpipe._base.errors import DataError, MachineError
from ofpipe._listing.files import entries
from ofpipe._listing.files.entries import IN_TAR, Entry
from ofpipe._listing.files.unreadable import cause_by_content, translate_errors
from ofpipe._listing.names import ARCHIVE_SUFFIX, folder_of, is_hidden

STREAMED = -1
_DEEPEST = 4  # a zip can hold itself


class Archive(NamedTuple):
    name: str  # its path, and then its names within the archives around it
    file: int  # the outermost one's number
    start: int = 0  # in that file, or STREAMED if it is compressed
    folder: str = ""  # where its members would lie if it were unpacked, with a slash
    depth: int = 0

    @property
    def stem(self) -> str:
        return ARCHIVE_SUFFIX.sub("", posixpath.basename(self.name))


Found = Iterator[tuple[Archive, Entry | DataError]]


def walk(path: Path, number: int, scratch: Path | None) -> Found:
    """Gives an error for a damaged inner archive, which matters only if those turn out to count."""
    with translate_errors(path), open(path, "rb") as file:
        yield from _walk(file, Archive(str(path), number), scratch)


def _walk(stream: BinaryIO, archive: Archive, scratch: Path | None) -> Found:
    start = entries.start_of(stream)
    if cause := cause_by_content(start):
        raise DataError(cause, part=archive.name)
    if unpack := entries.unpacker_for(start):
        found = entries.tar_entries(unpack(stream), archive.name)
        archive = archive._replace(start=STREAMED)
    elif entries.is_tar(start) or not (start[:2] == b"PK" or archive.name[-4:].lower() == ".zip"):
        found = entries.tar_entries(stream, archive.name)
    elif archive.start == STREAMED:
        found = _entries_of_copy(stream, archive.name, scratch)
    else:
        found = entries.zip_entries(stream, archive.name)
    for entry in found:
        yield archive, entry
        if ARCHIVE_SUFFIX.search(entry.name[-8:]) and not (entry.link or is_hidden(entry.name)):
            yield from _walk_inner(archive, entry, scratch)


def _entries_of_copy(stream: BinaryIO, name: str, scratch: Path | None) -> Iterator[Entry]:
    """Copies a zip, since its directory is at its end and this stream cannot go back."""
    with tempfile.TemporaryFile(dir=scratch) as copy:
        shutil.copyfileobj(stream, copy)
        yield from entries.zip_entries(copy, name)


def _walk_inner(outer: Archive, entry: Entry, scratch: Path | None) -> Found:
    is_plain = outer.start != STREAMED and entry.location.method == IN_TAR
    start = outer.start + entry.location.offset if is_plain else STREAMED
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
