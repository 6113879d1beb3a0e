"""The files in a folder, at any depth."""

import os
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ofpipe._base.errors import DataError, printable, warn
from ofpipe._listing import label_members, names
from ofpipe._listing.files import file_status, read_file
from ofpipe._listing.interface import Keys
from ofpipe._listing.label_members import LabelText
from ofpipe._listing.members import TEXT_START, Members, Status
from ofpipe._listing.places import Files
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts


class _Subfolder(NamedTuple):
    prefix: str
    ancestors: frozenset[tuple[int, int]]  # with itself


class _Files(NamedTuple):
    prefix: str
    names: list[str]


class Folder(Members):
    """Follows symbolic links, but no loop of them, and stays out of `dest`. Names are sorted.

    There may be millions of files, so each step takes those of one folder together.

    Args:
        only: If given, the folders below `root` that are listed.
    """

    kind = "a folder"

    def __init__(self, root: Path, dest: Path | None, keys: Keys, only: Sequence[str] = ()) -> None:
        self.root, self._prefix, self._keys = root, os.path.join(root, ""), keys
        self.folders, self.passed_over = {name.partition("/")[0] for name in only}, Counter()
        self._dest, self._output = dest, _identity(dest) if dest and dest.exists() else None
        self.names, self.others = Texts(), array("q")  # the members that are no images
        self.image_runs: names.Runs = []
        for files in self._walk(sorted(f"{name}/" for name in only) or [""]):
            self._add(files)
        self.files = range(len(self.names))
        if dest is not None:  # a folder that is only there to hold it is no class
            above = dest.resolve().parents
            self.folders = {top for top in self.folders if (root / top).resolve() not in above}

    def _walk(self, prefixes: list[str]) -> Iterator[_Files]:
        waiting: list[_Subfolder | _Files] = [
            _Subfolder(prefix, frozenset([_identity(self.root / prefix)]))
            for prefix in reversed(prefixes)
        ]
        while waiting:
            if isinstance(item := waiting.pop(), _Files):
                yield item
            else:
                waiting += reversed(list(self._contents(item)))

    def _contents(self, folder: _Subfolder) -> Iterator[_Subfolder | _Files]:
        """In the order of the whole paths, in which a folder's name ends in a slash."""
        files: list[str] = []
        inner: dict[str, _Subfolder] = {}
        with os.scandir(self.root / folder.prefix) as entries:
            for entry in entries:
                if (name := entry.name)[0] in "._" and names.is_hidden(name):
                    self.passed_over[names.HIDDEN] += 1
                elif entry.is_symlink():
                    if os.path.isdir(entry.path):
                        inner |= self._entered(folder, entry)
                    elif names.is_image_name(name) or os.path.exists(entry):
                        files.append(name)
                    else:
                        self.passed_over["broken links"] += 1
                        warn(f"the link {entry.path} leads nowhere")
                elif entry.is_dir():
                    inner |= self._entered(folder, entry)
                else:
                    files.append(name)
        files.sort()
        start = 0
        for name in sorted(inner):
            end = bisect_left(files, name, start)
            yield from (_Files(folder.prefix, files[start:end]), inner[name])
            start = end
        yield _Files(folder.prefix, files[start:])

    def _entered(self, outer: _Subfolder, entry: os.DirEntry[str]) -> dict[str, _Subfolder]:
        identity, prefix = _identity(entry.path), f"{outer.prefix}{entry.name}/"
        if identity in outer.ancestors:
            self.passed_over["loops of links"] += 1
        elif self._dest and identity == self._output:
            _refuse_images_in(self._dest)
        else:
            self.folders.add(prefix.partition("/")[0])
            return {f"{entry.name}/": _Subfolder(prefix, outer.ancestors | {identity})}
        return {}

    def _add(self, files: _Files) -> None:
        before = len(self.others)
        if not names.are_images_alike(files.names):
            numbered = enumerate(files.names, len(self.names))
            self.others.extend(i for i, name in numbered if not names.is_image_name(name))
        if images := len(files.names) - (len(self.others) - before):
            self.image_runs.append((files.prefix[:-1], images))
        self.names.extend(*files)

    def images_and_others(self, files: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        images = np.delete(np.arange(len(self.names)), np.asarray(self.others))
        return array("q", images.tobytes()), self.others

    def _path(self, member: int) -> str:
        return f"{self._prefix}{self.names[member]}"

    def status(self, member: int) -> Status:
        return file_status(self._path(member))

    def _content(self, member: int) -> bytes:
        return b"" if self.status(member).fault else read_file(self._path(member))

    def label_text(self, member: int) -> LabelText | None:
        read = partial(self._content, member)
        return label_members.label_text(self.names[member], read, self._keys)

    def start_of_text(self, member: int) -> bytes:
        return self._content(member)[:TEXT_START]

    def read(self, row: int, member: int, spool: Spool) -> bytes:
        return read_file(self._path(member))

    def pieces(self) -> Files:
        return Files(self._prefix, self.names)

    def error(self, member: int, cause: str) -> DataError:
        return DataError(cause, filename=self._path(member))


def _refuse_images_in(dest: Path) -> None:
    if any(names.is_image_name(name) for _, _, files in os.walk(dest) for name in files):
        raise ValueError(printable(f"{dest} holds images of the source: choose another folder"))


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
