"""The files in a folder, at any depth."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ofpipe._base.errors import DataError, printable, warn
from ofpipe._listing import label_members, names
from ofpipe._listing.files import file_status, read_file
from ofpipe._listing.interface import Keys
from ofpipe._listing.label_members import LabelText
from ofpipe._listing.members import TEXT_START, Members, Status
from ofpipe._listing.places import Files
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts


class Folder(Members):
    """Follows symbolic links, but no loop of them, and stays out of `dest`. Names are sorted."""

    kind = "a folder"

    def __init__(self, root: Path, dest: Path | None, keys: Keys) -> None:
        self.root, self._prefix, self._keys = root, os.path.join(root, ""), keys
        self.folders, self.passed_over = set(), Counter()
        self.names = Texts(sorted(self._walk(dest)))
        self.files = range(len(self.names))
        if dest is not None:  # a folder that is only there to hold it is no class
            above = dest.resolve().parents
            self.folders = {top for top in self.folders if (root / top).resolve() not in above}

    def _walk(self, dest: Path | None) -> Iterator[str]:
        output = _identity(dest) if dest and dest.exists() else None
        waiting = [("", {_identity(self.root)})]
        while waiting:
            prefix, ancestors = waiting.pop()
            with os.scandir(self.root / prefix) as entries:
                for entry in entries:
                    name = prefix + entry.name
                    if names.is_hidden(entry.name):
                        self.passed_over[names.HIDDEN] += 1
                    elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                        identity = _identity(entry.path)
                        if identity in ancestors:
                            self.passed_over["loops of links"] += 1
                        elif dest and identity == output:
                            _refuse_images_in(dest)
                        else:
                            waiting.append((f"{name}/", ancestors | {identity}))
                            self.folders.add(name.partition("/")[0])
                    elif names.is_image_name(name) or not _leads_nowhere(entry):
                        yield name
                    else:
                        self.passed_over["broken links"] += 1
                        warn(f"the link {entry.path} leads nowhere")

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


def _leads_nowhere(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not os.path.exists(entry)


def _refuse_images_in(dest: Path) -> None:
    if any(names.is_image_name(name) for _, _, files in os.walk(dest) for name in files):
        raise ValueError(printable(f"{dest} holds images of the source: choose another folder"))


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
