"""Finds the files that a list names, and the folder where its paths start."""

import os
import posixpath
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ofpipe._base.errors import DataError, listed, printable, warn
from ofpipe._listing import names
from ofpipe._listing.files import file_status, is_file, names_in
from ofpipe._listing.folder_names import is_mask_folder, is_plain_folder
from ofpipe._listing.members import Status

Find = Callable[[str], str | None]  # from a cell to the name of its image
Candidates = Sequence[Sequence[str]]  # some cells of each column that may hold the paths

_MOST_FOLDERS = 200  # more are class folders, or none of the list's business
_LISTS = re.compile(r"image_?sets?|splits?|lists?")
_SEVERAL = "/"  # before an extension that is not the only one of its stem


class Root:
    def __init__(self, folder: Path) -> None:
        self.folder, self._prefix = folder, os.path.join(folder, "")
        self._extensions: dict[str, dict[str, str]] = {}  # by folder and stem
        self._ambiguous: set[str] = set()

    def find(self, cell: str) -> str | None:
        """The spelling under which the file exists, with its extension."""
        for form in _spellings(cell):
            if is_file(self.path(form)):
                return form if ".." in form else posixpath.normpath(form)
        for form in () if names.is_image_name(cell) else _spellings(cell):
            if extension := self._extension(form):
                name = posixpath.normpath(form) + extension.removeprefix(_SEVERAL)
                if extension.startswith(_SEVERAL):
                    self._ambiguous.add(name)
                return name
        return None

    def path(self, name: str) -> str:
        return name if name.startswith("/") else self._prefix + name

    def status(self, name: str) -> Status:
        """Of a name that `find` gave, or did not find."""
        if name in self._ambiguous:
            return Status(fault="several images have this stem: give the paths with extensions")
        return file_status(self.path(name))

    def look_up(self, cell: str, only_fault: bool) -> tuple[str, Status]:
        """The name and its status. Where only a fault is of interest, one look will do."""
        name = self.find(cell)
        if name and only_fault and name not in self._ambiguous:
            return name, Status()
        return name or cell, self.status(name or cell)

    def forget(self) -> None:
        self._extensions.clear()

    def _extension(self, name: str) -> str | None:
        folder, stem = posixpath.split(name)
        if folder not in self._extensions:
            found = self._extensions[folder] = {}
            for image in filter(names.is_image_name, names_in(self.path(folder))):
                key, extension = posixpath.splitext(image)
                found[key] = sys.intern(_SEVERAL + extension if key in found else extension)
        return self._extensions[folder].get(stem)


def _spellings(cell: str) -> Iterator[str]:
    slashed = cell.replace("\\", "/")
    if slashed.startswith("/"):
        yield slashed.lstrip("/")
    yield slashed
    if cell != slashed:
        yield cell
    if not cell.isascii():  # macOS spells an accented letter as two characters
        yield from (unicodedata.normalize(form, slashed.lstrip("/")) for form in ("NFC", "NFD"))
        yield from (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))


def count_found(find: Find, cells: Sequence[str]) -> int:
    return sum(find(cell) is not None for cell in set(cells) if cell)


def given_root(root: Path, listing: Path) -> Root:
    """It counts from the working folder, as any path does, or else from the list's."""
    for folder in root, listing.parent / root:
        if folder.is_dir():
            return Root(folder)
    advice = f"; give it as the source, with --labels {listing}" if root.is_file() else ""
    raise NotADirectoryError(printable(f"the root {root} is no folder{advice}"))


def choose_root(listing: Path, candidates: Candidates, look_outside: bool = True) -> Root:
    """The list's own folder, or else the one folder near it in which its files lie."""
    home = listing.parent
    columns = {tuple(cells) for cells in candidates}

    def score(folder: Path) -> int:
        if not os.access(folder, os.R_OK | os.X_OK):
            return 0
        root = Root(folder)
        return max((count_found(root.find, cells) for cells in columns), default=0)

    at_home, rows = score(home), max((len(set(cells)) for cells in columns), default=0)
    if 2 * at_home > rows:
        return Root(home)
    for folders in _near(home, look_outside):
        scores = {os.path.realpath(folder): (score(folder), folder) for folder in folders}
        ranked = sorted(scores.values(), key=lambda pair: (-pair[0], pair[1]))
        if not ranked or ranked[0][0] <= 2 * at_home:
            continue
        best = ranked[0][0]
        # Where a folder has all but the header's and a title's cell, a lesser one is no rival.
        least = best if best >= rows - 1 else best / 2
        if len(rivals := [str(folder) for found, folder in ranked if found >= least]) > 1:
            cause = (
                f"its images are in several folders, {listed(rivals)}: choose one with --root, or "
                "give the folder above them as the source and this file as --labels"
            )
            raise DataError(cause, part=str(listing))
        folder = ranked[0][1]
        if "test" in names.splits_in([folder.name]) - names.splits_in([listing.name]):
            warn(
                f"{listing}: only {folder} has images of its names; if they are others, see --root"
            )
        return Root(folder)
    return Root(home)


def _near(home: Path, look_outside: bool) -> Iterator[list[Path]]:
    """The inner ones first, so that another dataset's files of the same names do not count."""
    children = _folders_in([home])
    yield children + _folders_in(children)
    if look_outside:
        above = Path(os.path.normpath(home / os.pardir))
        beside = _folders_in([above])
        yield [above, *beside]
        # As images/train2017 is for annotations/, and JPEGImages for ImageSets/Segmentation/.
        further = _folders_in([folder for folder in beside if is_plain_folder(folder.name)])
        if _LISTS.fullmatch(names.in_words(os.path.basename(os.path.abspath(above)))):
            further += _folders_in([Path(os.path.normpath(above / os.pardir))])
        yield [folder for folder in further if is_plain_folder(folder.name)]


def _folders_in(parents: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    for parent in parents:
        with suppress(PermissionError), os.scandir(parent) as entries:
            inside = [Path(e.path) for e in entries if _may_be_root(e)]
            found += inside if len(inside) <= _MOST_FOLDERS else []
    return sorted(found, reverse=True) if len(found) <= _MOST_FOLDERS else []


def _may_be_root(entry: os.DirEntry[str]) -> bool:
    """A folder of masks has the images' names too."""
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
    return is_folder and not names.is_hidden(entry.name) and not is_mask_folder(entry.name)
