"""Offers the members of tar and zip files as one set of numbered files."""

import json
import os
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.file_sets import FileSet, FileStatus
from ofpipe._listing.files import entries
from ofpipe._listing.files.entries import IN_TAR, STREAMED, Archive, ArchiveEntry
from ofpipe._listing.files.side_files import SAMPLED_TEXTS, SideLabel, read_side_label
from ofpipe._listing.names import ARCHIVE_SUFFIX, clean_path, is_hidden, is_image_name, stem_of
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.texts import Texts, packed
from ofpipe._listing.unreadable import translate_errors
from ofpipe._storage.interface import Integers

# These are the columns of the table. STEP is the member's position in the walk through its file.
FILE, OFFSET, SIZE, METHOD, PACKED_SIZE, CHECKSUM, ARCHIVE, STEP, NOTE, COLUMNS = range(10)
_FAULT = "fault:"  # the key of a note that says why a member cannot be read
_MOST_LINKS = 40  # in a row, as on Linux


class Archives(FileSet):
    """Holds the members of archives. Those of an inner one are named as if it were unpacked.

    Attributes:
        table: It has a row for each member. FILE, ARCHIVE and NOTE are positions in `paths`,
            `archives` and `notes`.
        notes: These are the distinct labels in side files, and the faults of members.
        hidden: It counts the hidden files, which are no members.
    """

    def __init__(self, paths: Sequence[Path], options: ListingOptions) -> None:
        self.paths, self._options = [p.absolute() for p in paths], replace(options, cache=None)
        self._versions = [path.stat().st_mtime_ns for path in paths]
        settings = repr((paths, options.own_labels, options.label_key, limits))
        if kept := options.cache and options.cache.get(self.paths, settings):
            header, _, rest = kept.partition(b"\n")
            size, self.hidden, archives, notes = json.loads(header)
            self.archives = list(map(Archive._make, archives))
            self.notes: list[SideLabel | None] = [note and tuple(note) for note in notes]
            self.names, self.table = Texts(rest[:size]), _table(rest[size:])
            return
        self._numbers, self._notes = dict[Archive, int](), dict[SideLabel | None, int]()
        self.hidden = self._texts_seen = 0
        names, tables = zip(*map(self._list, paths, range(len(paths))), strict=True)
        self.names, self.table = Texts(b"".join(names)), np.concatenate(tables)
        self.archives, self.notes = list(self._numbers), list(self._notes)
        if options.cache:
            text = json.dumps([len(self.names.content), self.hidden, self.archives, self.notes])
            options.cache.put(f"{text}\n".encode() + self.names.content + self.table.tobytes())

    def _list(self, path: Path, file: int) -> tuple[bytes, Integers]:
        """Returns the packed names and the table of one file's members."""
        names, rows, links, damage = list[str](), array("q"), dict[int, str](), list[DataError]()
        outermost = len(self._numbers)
        for step, (archive, entry) in enumerate(entries.walk(path, file, self._options.scratch)):
            _check_count(step + 1, path)
            if isinstance(entry, DataError):
                damage.append(entry)
            elif is_hidden(entry.name):
                self.hidden += not entry.name.endswith("/")
            else:
                if entry.link is not None:
                    links[len(names)] = archive.folder + entry.link
                number = self._numbers.setdefault(archive, len(self._numbers))
                note = self._notes.setdefault(self._read_note(archive, entry), len(self._notes))
                offset, *rest = entry.extent
                names.append(archive.folder + entry.name)
                rows.extend((file, archive.start + offset, *rest, number, step, note))
        table = _table(rows)
        if links:
            found = _follow_links(links, names, path)
            names, table = [name for name, _ in found], table[[member for _, member in found]]
        is_outer = table[:, ARCHIVE] == outermost
        if damage or not is_outer.all():
            kept = _outer_or_inner(names, np.flatnonzero(is_outer).tolist(), damage)
            names, table = [names[member] for member in kept], table[kept]
        return packed(names), table

    def _read_note(self, archive: Archive, entry: ArchiveEntry) -> SideLabel | None:
        """Returns a member's label or fault. It is read now, since a stream cannot go back."""
        name, (_, size, *_), _, fault, link = entry
        if size > limits.max_archive_member_bytes and not ARCHIVE_SUFFIX.search(name):
            cause = limits.refusal("max_archive_member_bytes", f"the member has {size:,} bytes")
            raise DataError(cause, part=archive.name, filename=name)
        if fault or link is not None:
            return _FAULT, fault or f"it links to {link}, no file of the archive"
        self._texts_seen += name.endswith(".txt")
        any_text = self._texts_seen <= SAMPLED_TEXTS
        if is_image_name(name) or not (self._options.own_labels or any_text):
            return None
        read = partial(_content, archive, entry)
        return read_side_label(name, read, self._options.label_key, any_text)

    def side_label(self, member: int) -> SideLabel | None:
        return None if self.fault(member) else self.notes[self.table.item(member, NOTE)]

    def fault(self, member: int) -> str | None:
        note = self.notes[self.table.item(member, NOTE)]
        return note[1] if note and note[0] == _FAULT else None

    @property
    def has_faults(self) -> bool:
        return any(note and note[0] == _FAULT for note in self.notes)

    def innermost_stems(self) -> set[str]:
        depth = max((archive.depth for archive in self.archives), default=0)
        return {archive.stem for archive in self.archives if archive.depth == depth}

    def members_under(self, folder: Path, option: str) -> list[int]:
        """Returns the members in the folder or inner archive that the user's `option` names."""
        wanted = f"/{clean_path(folder.as_posix())}/"
        folders = {f"/{name.rpartition('/')[0]}/" for name in self.names}
        starts = sorted({f[1 : f.index(wanted) + len(wanted)] for f in folders if wanted in f})
        found = [wanted[1:]] if wanted[1:] in starts else starts  # one at the top goes first
        if len(found) == 1:
            return [member for member, name in enumerate(self.names) if name.startswith(found[0])]
        stem = ARCHIVE_SUFFIX.sub("", folder.name)
        if inner := [i for i, archive in enumerate(self.archives) if archive.stem == stem]:
            return list(np.flatnonzero(np.isin(self.table[:, ARCHIVE], inner)).tolist())
        some = ", ".join((starts or sorted(folder[1:] or "./" for folder in folders))[:5])
        raise DoubtError(f"`{option}=` must name one folder in the archive, such as {some}")

    def is_as_listed(self, file: int) -> bool:
        """Tells whether a file that was written to still has the same members and labels."""

        def described(archives: Archives, file: int) -> list[object]:
            members = np.flatnonzero(archives.table[:, FILE] == file).tolist()
            labels = [note for m in members if (note := archives.side_label(m)) and note[0]]
            extents = archives.table[members, OFFSET:ARCHIVE].tobytes()
            return [labels, extents, *map(archives.names.__getitem__, members)]

        try:
            fresh = Archives([self.paths[file]], self._options)
            return described(fresh, 0) == described(self, file)
        except MachineError:
            raise
        except DataError:
            return False

    def status(self, member: int) -> FileStatus:
        file, _, size, method = self.table[member, :PACKED_SIZE].tolist()
        if (fault := self.fault(member)) and method != IN_TAR:  # it is sound, so never skipped
            raise self.error(member, fault)
        return FileStatus(size, self._versions[file], fault)

    def is_streamed(self, member: int | None) -> bool:
        chosen = self.archives if member is None else [self._archive_of(member)]
        return any(archive.start == STREAMED for archive in chosen)

    def read(self, member: int) -> bytes:
        file, *extent = self.table[member, :ARCHIVE].tolist()
        (offset, size, method, *_), name = extent, self._archive_of(member).name
        with translate_errors(name), open(self.paths[file], "rb") as stream:
            if method != IN_TAR:
                # Asking for a byte more makes zipfile compare the checksum.
                return entries.open_zip_member(stream, extent).read(size + 1)
            if len(data := os.pread(stream.fileno(), size, offset)) < size:
                raise MachineError("the file has become shorter since it was listed", part=name)
            return data

    def stream(self, members: Sequence[int]) -> Iterator[tuple[int, Callable[[], bytes]]]:
        files, steps = self.table[np.asarray(members, np.int64)].T[[FILE, STEP]]
        for file, positions in groupby(np.lexsort([steps, files]).tolist(), files.item):
            if (path := self.paths[file]).stat().st_mtime_ns != self._versions[file]:
                raise MachineError("it has changed since it was listed", part=str(path))
            # Links to one file share a step.
            groups = [list(with_links) for _, with_links in groupby(positions, steps.item)]
            reads = self._reads(file, [members[group[0]] for group in groups])
            for group, read in zip(groups, reads, strict=True):
                yield from ((position, read) for position in group)

    def _reads(self, file: int, members: list[int]) -> Iterator[Callable[[], bytes]]:
        """Yields a function that reads each member, in one pass through a compressed file."""
        path = self.paths[file]
        if not any(self._archive_of(member).depth for member in members):  # no header is needed
            with translate_errors(path), open(path, "rb") as packed_tar:
                tar = cast(Any, entries.unpacker_for(entries.start_of(packed_tar)))(packed_tar)
                for offset, size in self.table[members, OFFSET:METHOD].tolist():
                    tar.seek(offset - STREAMED)
                    yield partial(bytes, tar.read(size))
            return
        walked = enumerate(entries.walk(path, file, self._options.scratch))
        for step in self.table[members, STEP].tolist():
            archive, entry = next(found for i, found in walked if i == step)
            yield cache(partial(_content, archive, cast(ArchiveEntry, entry)))

    def error(self, member: int, cause: str) -> DataError:
        return DataError(cause, part=self._archive_of(member).name, filename=self.names[member])

    def _archive_of(self, member: int) -> Archive:
        return self.archives[self.table.item(member, ARCHIVE)]


def _table(rows: "bytes | array[int]") -> Integers:
    return np.frombuffer(rows, np.int64).reshape(-1, COLUMNS)


def _content(archive: Archive, entry: ArchiveEntry) -> bytes:
    with translate_errors(archive.name, entry.name):
        return bytes(entry.open().read(entry.extent.size + 1)) if entry.open else b""


def _check_count(count: int, path: Path) -> None:
    if count > limits.max_archive_members:
        cause = limits.refusal("max_archive_members", "the archive has too many members")
        raise DataError(cause, part=str(path))


def _follow_links(links: dict[int, str], names: list[str], path: Path) -> list[tuple[str, int]]:
    """Returns each name with its member. A link stands for a file, or for a folder's files."""
    members = {name: member for member, name in enumerate(names)}
    files = sorted(name for name, member in members.items() if member not in links)
    found = [(name, member) for member, name in enumerate(names) if member not in links]
    for member, target in links.items():
        for _ in range(_MOST_LINKS):
            target = links.get(members.get(target, -1), target)
        # The names in the folder sort between these two, since 0 comes right after the slash.
        inside = files[bisect_left(files, f"{target}/") : bisect_left(files, f"{target}0")]
        if inside and not names[member].startswith(f"{target}/"):  # that would be a loop
            found += ((names[member] + file.removeprefix(target), members[file]) for file in inside)
        else:
            found.append((names[member], members.get(target, member)))
        _check_count(len(found), path)
    return found


def _outer_or_inner(names: list[str], outer: list[int], damage: list[DataError]) -> list[int]:
    """Returns the members to keep. Inner archives among many images are backups or annotations."""
    stems = {stem_of(names[member]) for member in outer if is_image_name(names[member])}
    inner = {ARCHIVE_SUFFIX.sub("", names[m]) for m in outer if ARCHIVE_SUFFIX.search(names[m])}
    if stems and (inner <= stems or sum(map(is_image_name, names)) <= 3 * len(stems)):
        return outer
    if damage:
        raise damage[0]
    return [member for member, name in enumerate(names) if not ARCHIVE_SUFFIX.search(name)]
