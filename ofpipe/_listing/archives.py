"""The members of tar and zip archives and of the archives within them, without unpacking."""

import posixpath
import shutil
import tempfile
import zlib
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ofpipe._base.errors import DataError, MachineError, warn
from ofpipe._base.limits import limits
from ofpipe._listing import label_members, names, streams
from ofpipe._listing.entries import Entry, is_tar, tar_entries, zip_entries
from ofpipe._listing.interface import Choices
from ofpipe._listing.label_members import LabelText
from ofpipe._listing.members import SAMPLED_TEXTS, TEXT_START, Members, Status
from ofpipe._listing.packed import AS_IT_IS, PackedFiles, Piece, open_piece, read_piece
from ofpipe._listing.places import ArchivedFiles, NotInPlaceError
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import cause_by_content, explained

_DEEPEST = 4  # a zip can hold itself
_MOST_LINKS = 40  # in a row, as on Linux


class Archive(NamedTuple):
    name: str  # for errors
    stem: str
    version: int
    layer: int
    offset: int = 0  # where it starts in its layer
    folder: str = ""  # where it lies in the archives around it
    depth: int = 0


class Archives(Members):
    """An inner archive's members are named as if it were unpacked where it lies."""

    def __init__(self, paths: Sequence[Path], kind: str, choices: Choices) -> None:
        self.kind, self._choices = kind, choices
        self.names, self.folders, self.passed_over = Texts(), set(), Counter()
        self.archives: list[Archive] = []
        self.archive_of = array("i")  # by member
        self._packed = PackedFiles()
        self._faults: dict[int, str] = {}
        self._texts: list[LabelText | None] = []
        self._distinct_texts: dict[LabelText | None, LabelText | None] = {}
        self._text_starts: dict[int, bytes] = {}
        self._digests: list[int] = []  # of each path's listing
        self.files = files = array("q")
        for path in paths:
            self._first, self._count = len(self.names), 0
            self._inner_damage: list[DataError] = []
            self._inner_archives: set[int] = set()
            self._inner_folders: set[str] = set()
            with explained(path), open(path, "rb") as file:
                unpacker = None if kind == "zip" else _tar_unpacker(streams.start_of(file))
                version = path.stat().st_mtime_ns
            if unpacker and choices.in_place:
                raise NotInPlaceError(f"{path} is compressed")
            layer = self._packed.add_layer(str(path), path, unpacker)
            with self._packed.opened(layer) as stream:
                archive = Archive(str(path), _stem(path.name), version, layer)
                self._list(stream, archive, is_zip=kind == "zip")
            files.extend(self._that_count(range(self._first, len(self.names))))
            if choices.in_place:
                self._digests.append(self._digest(range(self._first, len(self.names))))

    def _digest(self, members: range) -> int:
        digest = 0
        for member in members:
            described = self.names[member], self._packed.piece(member)[1:], self._texts[member]
            digest = zlib.crc32(ascii(described).encode(), digest)
        return digest

    def _list(self, stream: BinaryIO, archive: Archive, is_zip: bool) -> None:
        number, first = len(self.archives), len(self.names)
        self.archives.append(archive)
        links = []
        for entry in (zip_entries if is_zip else tar_entries)(stream, archive.layer, archive.name):
            self._check_count(archive)
            if entry.name.endswith("/"):
                folders = self._inner_folders if archive.depth else self.folders
                if not _is_hidden(entry.name):
                    folders.add(posixpath.join(archive.folder, entry.name).rstrip("/"))
            elif entry.link is not None:
                links.append((entry.name, entry.link))
            else:
                self._add_file(stream, number, entry)
        if links:
            self._add_links(number, links, first)

    def _add_file(self, stream: BinaryIO, number: int, entry: Entry) -> None:
        archive, (name, piece, fault, _) = self.archives[number], entry
        is_archive, text = names.ARCHIVE_SUFFIX.search(name), None
        if piece.size > limits.max_archive_member_bytes:
            cause = f"the member has {piece.size:,} bytes"
            fault = limits.refusal("max_archive_member_bytes", cause)
            if not is_archive:
                raise DataError(fault, part=archive.name, filename=name)
        if not (fault or names.is_image_name(name) or _is_hidden(name)):
            try:
                with explained(archive.name):
                    text = self._look_into(name, partial(read_piece, stream, piece))
            except DataError as error:
                error.filename = name
                raise
        placed = piece._replace(offset=archive.offset + piece.offset) if archive.offset else piece
        self._add(number, name, placed, fault, text)
        if is_archive and not _is_hidden(name):
            self._inner_archives.add(len(self.names) - 1)
            try:
                self._descend(stream, archive, entry, placed)
            except MachineError:
                raise
            except DataError as error:  # it matters only if the inner archives turn out to count
                self._inner_damage.append(error)

    def _look_into(self, name: str, read: Callable[[], bytes]) -> LabelText | None:
        """Of the member that is added next. A compressed stream gives it only once."""
        if name.lower().endswith(".txt") and len(self._text_starts) < SAMPLED_TEXTS:
            read = cache(read)
            self._text_starts[len(self.names)] = read()[:TEXT_START]
        if not self._choices.own_labels:
            return None
        return label_members.label_text(name, read, self._choices.keys)

    def _add(
        self, number: int, name: str, piece: Piece, fault: str | None, text: LabelText | None
    ) -> None:
        if fault:
            self._faults[len(self.names)] = fault
        folder = self.archives[number].folder
        self.names.append(f"{folder}/{name}" if folder else name)
        self.archive_of.append(number)
        self._packed.add(piece)
        self._texts.append(self._distinct_texts.setdefault(text, text))

    def _descend(self, outer: BinaryIO, around: Archive, entry: Entry, placed: Piece) -> None:
        name = f"{around.name}/{entry.name}"
        if entry.fault or around.depth == _DEEPEST:
            cause = entry.fault or f"it lies within more than {_DEEPEST} archives: unpack those"
            raise DataError(cause, part=name)
        with explained(name), open_piece(outer, entry.piece) as stream:
            start = streams.start_of(stream)
            if other_kind := cause_by_content(start):
                raise DataError(other_kind, part=name)
            is_zip = start.startswith(b"PK") and not is_tar(start)
            unpacker = None if is_zip else _tar_unpacker(start)
            layer, offset = placed.layer, placed.offset
            if unpacker or placed.method != AS_IT_IS:
                layer, offset = self._packed.add_layer(name, placed, unpacker), 0
            folder = posixpath.join(around.folder, names.folder_of(entry.name)).rstrip("/")
            stem, depth = _stem(entry.name), around.depth + 1
            archive = Archive(name, stem, around.version, layer, offset, folder, depth)
            if is_zip and not self._packed.is_in_place(layer):
                # A zip's directory is at its end, and this stream cannot go back.
                with tempfile.TemporaryFile(dir=self._choices.scratch) as copy:
                    shutil.copyfileobj(stream, copy)
                    self._list(copy, archive, is_zip)
            else:
                self._list(unpacker(stream) if unpacker else stream, archive, is_zip)

    def _add_links(self, number: int, links: list[tuple[str, str]], first: int) -> None:
        archive = self.archives[number]
        prefix = f"{archive.folder}/" if archive.folder else ""
        files = {
            self.names[member].removeprefix(prefix): member
            for member in range(first, len(self.names))
            if self.archive_of[member] == number
        }
        for name, target in _files_behind(links, sorted(files)):
            self._check_count(archive)
            if (member := files.get(target)) is None:
                cause = f"it links to {target}, no file of the archive"
                self._add(number, name, Piece(archive.layer, 0, 0), cause, None)
            else:
                piece, fault = self._packed.piece(member), self._faults.get(member)
                self._add(number, name, piece, fault, self._texts[member])

    def _check_count(self, archive: Archive) -> None:
        self._count += 1
        if self._count > limits.max_archive_members:
            cause = limits.refusal("max_archive_members", "the archive has too many members")
            raise DataError(cause, part=archive.name)

    def _that_count(self, members: range) -> Iterable[int]:
        """An archive among many images is a backup or an annotation, not the dataset."""
        shown = array("q", (m for m in members if not _is_hidden(self.names[m])))
        self.passed_over[names.HIDDEN] += len(members) - len(shown)
        if not (inner := self._inner_archives):
            return shown
        depths = Counter(self._is_inner(m) for m in shown if names.is_image_name(self.names[m]))
        own = [m for m in shown if not self._is_inner(m)]
        stems = {names.stem_of(self.names[m]) for m in own if names.is_image_name(self.names[m])}
        annotate = all(names.ARCHIVE_SUFFIX.sub("", self.names[m]) in stems for m in inner)
        if stems and (annotate or depths[True] <= 2 * depths[False]):
            if not annotate and (depths[True] or self._inner_damage):
                warn(
                    f"archives that lie among the images, such as {self.names[min(inner)]}, are "
                    "not opened"
                )
            return own
        if self._inner_damage:
            raise self._inner_damage[0]
        self.folders |= self._inner_folders
        return (member for member in shown if member not in inner)

    def _is_inner(self, member: int) -> bool:
        return self.archives[self.archive_of[member]].depth > 0

    def status(self, member: int) -> Status:
        piece, fault = self._packed.piece(member), self._faults.get(member)
        if fault and piece.method != AS_IT_IS:  # the image is sound, so it may not be skipped
            raise self.error(member, fault)
        return Status(piece.size, self.archives[self.archive_of[member]].version, fault)

    def warn_of_unreadable(self, members: Iterable[int]) -> None:
        if unread := [member for member in members if member in self._faults]:
            warn(f"{self.names[unread[0]]} is passed over: {self._faults[unread[0]]}")

    def label_text(self, member: int) -> LabelText | None:
        return self._texts[member]

    def start_of_text(self, member: int) -> bytes:
        return self._text_starts.get(member, b"")

    def fill(self, spool: Spool, members_of: Callable[[int], Iterable[int]]) -> None:
        self._packed.fill(spool, members_of)

    def read(self, row: int, member: int, spool: Spool) -> bytes:
        return self._packed.read(row, member, spool)

    def pieces(self) -> ArchivedFiles:
        archives = [archive.name for archive in self.archives]
        check = partial(_is_as_listed, self.kind, self._choices, self._digests)
        return ArchivedFiles(*self._packed.in_place(), self.names, archives, self.archive_of, check)

    def error(self, member: int, cause: str) -> DataError:
        archive = self.archives[self.archive_of[member]]
        return DataError(cause, part=archive.name, filename=self.names[member])


def _is_as_listed(kind: str, choices: Choices, digests: list[int], number: int, path: str) -> bool:
    try:
        return Archives([Path(path)], kind, choices)._digests == [digests[number]]
    except MachineError:
        raise
    except (DataError, NotInPlaceError):
        return False


def _tar_unpacker(start: bytes) -> streams.Unpacker | None:
    return None if is_tar(start) else streams.unpacker_for(start)


def _stem(name: str) -> str:
    return names.ARCHIVE_SUFFIX.sub("", posixpath.basename(name))


def _is_hidden(name: str) -> bool:
    path = f"/{name}/"
    return "/." in path or "/__MACOSX/" in path


def _files_behind(links: list[tuple[str, str]], files: list[str]) -> Iterator[tuple[str, str]]:
    """A link to a folder stands for a link to each file in it, unless it is a loop."""
    targets, own = dict(links), set(files)
    for name, target in links:
        for _ in range(_MOST_LINKS):
            if target in own or target not in targets:
                break
            target = targets[target]
        inside = files[bisect_left(files, f"{target}/") : bisect_left(files, f"{target}0")]
        if inside and not name.startswith(f"{target}/"):
            yield from ((name + path.removeprefix(target), path) for path in inside)
        else:
            yield name, target
