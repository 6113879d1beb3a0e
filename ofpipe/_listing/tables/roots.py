"""Finds the files that a list names, and the folder where its paths start."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from ofpipe._base.errors import DoubtError, listed, printable
from ofpipe._listing import names
from ofpipe._listing.file_sets import DiskFiles, file_status, is_file, names_in
from ofpipe._listing.tables.table import sampled
from ofpipe._listing.texts import Texts

_MOST_FOLDERS = 200  # more are class folders, or have nothing to do with the list
_ELSEWHERE = re.compile(r"[/\\]|\.\.[/\\]|[A-Za-z]+:[/\\]")  # such a path may be another machine's
_LISTS = re.compile("image_?sets?|splits?|lists?", re.IGNORECASE)
_SEVERAL = "/"  # as an extension: the stem has several


class NowhereError(DoubtError):
    """Says that no folder that was tried has any of a list's images."""


class Root:
    """Finds the files of a list below one folder.

    Args:
        kept: Unless it is 0, only so many steps at the end of each path count.
        is_confined: No path may lead out of the folder.
    """

    def __init__(self, folder: Path, kept: int = 0, is_confined: bool = False) -> None:
        self.folder, self.prefix = folder, os.path.join(folder, "")
        self.kept, self._is_confined = kept, is_confined
        self._extensions: dict[str, dict[str, str]] = {}  # by folder and stem

    def find(self, cell: str) -> str | None:
        """Returns the spelling under which the file exists, with its extension, or None."""
        for form in self._spellings(cell):
            if is_file(self.path(form)):
                return form if ".." in form else posixpath.normpath(form)
        if names.is_image_name(cell):
            return None
        for form in self._spellings(cell):
            if (extension := self._extension(form)) == _SEVERAL:
                cause = "several images have this stem: give the paths with their extensions"
                raise DoubtError(cause, filename=self.path(form))
            if extension:
                return posixpath.normpath(form) + extension
        return None

    def find_all(self, cells: Sequence[str]) -> tuple[Texts, dict[int, str]]:
        """Returns the name of each cell's file, and by row the faults of those that have none."""
        faults, cell_of = dict[int, str](), dict[str, str]()

        def name_of(row: int, cell: str) -> str:
            name = self.find(cell)
            if name is None:
                faults[row] = self.fault(cell)
            elif self.kept and cell_of.setdefault(name, cell) != cell:
                raise DoubtError(f"{cell_of[name]!r:.200} and {cell!r:.200} both end in {name}")
            return name or cell

        return Texts.of(map(name_of, range(len(cells)), cells)), faults

    def files(self, found: Texts) -> DiskFiles:
        """Returns the files that have the names from `find_all`."""
        if b"\0/" in b"\0" + found.content:  # some are absolute
            return DiskFiles.of([self.path(name) for name in found])
        return DiskFiles(self.prefix, found)

    def fault(self, cell: str) -> str:
        """Says why `find` finds nothing."""
        fault = file_status(self.path(cell)).fault if cell else "the path is missing"
        return fault or f"it lies outside {self.folder}"

    def path(self, name: str) -> str:
        return name if name.startswith("/") else self.prefix + name

    def _spellings(self, cell: str) -> Iterator[str]:
        slashed = cell.replace("\\", "/")
        forms = ["/".join(slashed.split("/")[-self.kept :]).lstrip("/")]
        if not self.kept and not self._is_confined and cell != forms[0]:
            forms += slashed, cell
        if not cell.isascii():  # macOS spells an accented letter as two characters
            forms += [normalize(kind, form) for form in forms for kind in ("NFC", "NFD")]
        return (form for form in forms if not (self._is_confined and ".." in form.split("/")))

    def _extension(self, name: str) -> str | None:
        folder, stem = posixpath.split(name)
        if folder not in self._extensions:
            found = self._extensions[folder] = {}
            for image in filter(names.is_image_name, names_in(self.path(folder))):
                key, extension = posixpath.splitext(image)
                found[key] = _SEVERAL if key in found else extension
        return self._extensions[folder].get(stem)


def choose_root(
    listing: Path,
    cells: Sequence[str],
    given: Path | None,
    is_confined: bool = False,
    labels: Collection[str] = (),
) -> Root:
    """Chooses the given root or the list's folder, or else the one nearby that has all images.

    Args:
        labels: These are some of the list's other cells, among which are its classes.
    """
    some = [cell for cell in sampled(cells) if cell] or [""]
    steps = max(len(re.split(r"[/\\]", cell)) for cell in some)
    # A path from another machine is matched by its end, the longest first.
    ends = range(min(steps - 1, 16), 0, -1) if given or any(map(_ELSEWHERE.match, some)) else ()
    groups = [[_given_root(given, listing)]] if given else _nearby(listing.parent, is_confined)
    remedy, partial = "`root=` says where its paths start", None
    for folders in groups:
        for kept in 0, *ends:
            distinct = {os.path.realpath(f): Root(f, kept, is_confined) for f in folders}
            roots = [root for root in distinct.values() if any(map(root.find, some))]
            if roots and (given or (folders == [listing.parent] and not kept)):
                return roots[0]
            whole = [root for root in roots if all(map(root.find, filter(None, cells)))]
            if len(whole) == 1:
                _refuse_other_set(whole[0], listing, some[0], labels)
                return whole[0]
            if whole:
                where = listed([str(root.folder) for root in whole])
                cause = f"its images are in several folders, {where}: {remedy}"
                raise DoubtError(cause, part=str(listing))
            partial = partial or next(iter(roots), None)
    scattered = "if they lie in several folders, make those the source, and this list `labels=`"
    if partial is None:
        cause = f"its images, such as {some[0]!r:.200}, are in no folder that was tried"
        raise NowhereError(f"{cause}: {remedy}; {scattered}", part=str(listing))
    missing = next(cell for cell in cells if cell and not partial.find(cell))
    cause = f"{partial.folder} has some of its images, but not {missing!r:.200}"
    remedy = f"`root={str(partial.folder)!r}` takes that folder all the same"
    raise DoubtError(f"{cause}: {scattered}; {remedy}", part=str(listing))


def root_of_masks(
    root: Root, cells: Sequence[str], images: Sequence[str], given: Path | None
) -> Root | None:
    """Chooses the given folder, the images' root, or else the one folder of masks beside that."""

    def has_masks(start: Root) -> bool:
        found = ((start.find(cells[row]), images[row]) for row in rows)
        return any(name and start.path(name) != root.path(image) for name, image in found)

    rows = sampled([row for row, cell in enumerate(cells) if cell])
    above = Path(os.path.normpath(root.folder / os.pardir))
    beside = [above / name for name in names_in(str(above)) if names.is_mask_folder(name)]
    for folders in [[given]] if given else [[root.folder], beside]:
        roots = [Root(folder, root.kept) for folder in folders]
        found = [*filter(has_masks, roots)]
        if len(found) == 1:
            return found[0]
    return None


def _refuse_other_set(root: Root, listing: Path, cell: str, labels: Collection[str]) -> None:
    """Stops a list from labelling another split's or class's images, which may have its names."""
    steps = Path(os.path.relpath(root.folder, listing.parent)).parts
    theirs = next(filter(None, map(names.split_of, reversed(steps))), None)
    dropped = "/".join(re.split(r"[/\\]", cell)[: -root.kept])
    own = names.split_of_folder(dropped) or names.split_of(listing.stem)
    own = own or (None if theirs == "test" else theirs)
    # /home/me/cat/1.jpg may now be images/1.jpg, but hardly dog/1.jpg.
    is_other_class = dropped.rpartition("/")[2] in labels and root.kept == 1
    is_other_class &= bool({*steps} - {os.pardir}) and not any(map(names.is_image_folder, steps))
    if is_other_class or (theirs and theirs != own):
        remedy = f"if they are its own, `root={str(root.folder)!r}` says so"
        raise DoubtError(f"only {root.folder} has images of its names; {remedy}", part=str(listing))


def _given_root(root: Path, listing: Path) -> Path:
    """Resolves `root=` from the working folder, as any path, or else from the list's folder."""
    for folder in root, listing.parent / root:
        if folder.is_dir():
            return folder
    advice = f"; give it as the source, with `labels={str(listing)!r}`" if root.is_file() else ""
    raise NotADirectoryError(printable(f"the root {root} is no folder{advice}"))


def _nearby(home: Path, is_confined: bool) -> Iterator[list[Path]]:
    """Yields groups of folders to try, inner ones first, since outer ones may be other data."""
    yield [home]
    children = _folders_in([home])
    yield children + _folders_in(children)
    if not is_confined:
        above = Path(os.path.normpath(home / os.pardir))
        beside = _folders_in([above])
        yield [above, *beside]
        # As images/train2017 is for annotations/, and JPEGImages for ImageSets/Segmentation/.
        further = _folders_in([folder for folder in beside if names.is_image_folder(folder.name)])
        if _LISTS.fullmatch(os.path.basename(os.path.abspath(above))):
            further += _folders_in([Path(os.path.normpath(above / os.pardir))])
        yield [folder for folder in further if names.is_image_folder(folder.name)]


def _folders_in(parents: Sequence[Path]) -> list[Path]:
    """Returns the inner folders but those of masks, whose files have the images' names too."""
    found: list[Path] = []
    for parent in parents:
        with suppress(PermissionError), os.scandir(parent) as entries:
            inside = [Path(entry) for entry in entries if _is_folder(entry)]
            found += inside if len(inside) <= _MOST_FOLDERS else []
    found = [f for f in found if not (names.is_hidden(f.name) or names.is_mask_folder(f.name))]
    readable = (folder for folder in found if os.access(folder, os.R_OK | os.X_OK))
    return sorted(readable) if len(found) <= _MOST_FOLDERS else []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # a link may be a loop
