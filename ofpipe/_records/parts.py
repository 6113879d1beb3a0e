"""Finds the part files that a folder, file, glob, URL or list of those stands for."""

import contextlib
import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ofpipe._base.errors import DataError, DoubtError, printable, quoted, shortened
from ofpipe._storage.file_systems import LOCAL, open_url
from ofpipe._storage.retry import DEFAULT_RETRIES
from ofpipe._storage.stores import File, FileInfo, Store, file_of, side_by_side

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]

INDEX_FOLDER = "ofpipe-index"
INDEX_SUFFIX = ".idx"
INCOMPLETE_MARKER = "ofpipe-incomplete"

_PART_NAME = re.compile(r"(?P<prefix>[^.].*[-_]|part)(?P<number>[0-9]+)(\.ofrecords?)?", re.DOTALL)
_PART_ENDS = (*"0123456789", ".ofrecord", ".ofrecords")
_URL = re.compile(r"[a-zA-Z][\w+.-]*(://|::.*://)")


@dataclass(frozen=True)
class Part:
    """Describes a part file and its index file, as they were when they were found."""

    store: Store
    path: str
    size: int
    index_size: int | None  # None where it has no index
    version: str = ""  # changes when the file does
    index_version: str = ""

    @property
    def is_local(self) -> bool:
        return self.store.is_local

    @property
    def name(self) -> str:
        return self.store.name(self.path)

    @property
    def url(self) -> str:
        """Returns what opens the part again. Unlike `name`, it has the secrets."""
        return self.store.url(self.path)

    @property
    def index_path(self) -> str:
        return _index_path(self.path)

    @property
    def files(self) -> tuple[File, File]:
        """Returns the part's own file and that of its index."""
        index = File(self.store, self.index_path, self.index_size or 0, self.index_version)
        return File(self.store, self.path, self.size, self.version), index


def part_name(number: int) -> str:
    return f"part-{number:05d}"


def is_part_name(name: str) -> bool:
    match = _PART_NAME.fullmatch(name)
    return match is not None and match["prefix"] == "part-"


def maybe_parts(names: Iterable[str]) -> list[str]:
    """Returns those names that the parts of a folder can have."""
    return [name for name in names if name.endswith(_PART_ENDS) and _PART_NAME.fullmatch(name)]


def starts_as_part(path: str | os.PathLike[str]) -> bool:
    """Tells whether a local file starts with a length and the tag of an OFRecord's only field."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(9)
    return start[8:] == b"\n" and 0 < int.from_bytes(start[:8], "little") < os.path.getsize(path)


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def local_path(name: str, location: Location) -> Path:
    """Returns the argument `name` as a path. It refuses a URL, which would pass for a subfolder."""
    if is_url(os.fspath(location)):
        raise ValueError(f"{name} must be a local folder, not {quoted(os.fspath(location))}")
    return Path(location)


def find_parts(
    data: Locations,
    storage_options: dict[str, Any] | None = None,
    *,
    allow_missing: bool = False,
    retries: int = DEFAULT_RETRIES,
) -> list[Part]:
    """Returns the parts in the order given, and in numeric order within a folder or glob.

    Unless `allow_missing`, it raises for a gap in a folder's numbers, or an index without a part.
    """
    locations = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(locations, Sequence) or not all(
        isinstance(location, str | os.PathLike) for location in locations
    ):
        raise TypeError(f"data must be a path, glob, URL or a list of those, not {quoted(data)}")
    if not locations or "" in locations:
        raise ValueError(f"data names no part: {quoted(data)}")
    options, stores = storage_options or {}, dict[Any, Store]()
    searches = []
    for location in (os.fspath(each) for each in locations):
        if is_url(location):
            store, pattern = open_url(location, options, retries, stores)
            path = pattern.rstrip("/") or pattern
        else:
            given = location if os.path.lexists(location) else os.path.expanduser(location)
            store, path = LOCAL, os.path.join(os.getcwd(), given).rstrip("/") or "/"
            pattern = os.path.join(glob.escape(os.getcwd()), given)
        searches.append(_Search(store, path, pattern, location))
    finder = _PartFinder(allow_missing)
    if all(search.store.is_local for search in searches):
        return [finder.open(found) for search in searches for found in finder.find(search)]
    lists = side_by_side(finder.find, searches, is_local=False)
    return side_by_side(finder.open, [found for each in lists for found in each], is_local=False)


class _Search(NamedTuple):
    store: Store
    path: str
    pattern: str  # the path as a glob
    location: str  # as the user gave it


class _PartFolder:
    """Lists a folder and its indexes once, since on object storage each look is a request."""

    def __init__(self, store: Store, path: str) -> None:
        self.path, self.name, self.entries = path, store.name(path), store.listing(path)
        if INCOMPLETE_MARKER in self.entries:
            raise _incomplete(self.name)
        self.indexes: dict[str, FileInfo] | None = {}  # None if they cannot be listed
        if INDEX_FOLDER in self.entries:
            try:
                self.indexes = store.listing(posixpath.join(path, INDEX_FOLDER))
            except store.absences:
                self.indexes = None
        self.files = {name for name, entry in self.entries.items() if entry["type"] != "directory"}
        named = [match for name in self.files if (match := _PART_NAME.fullmatch(name))]
        self.matches = [match for match in named if match["prefix"] == "part-"] or named
        self.prefixes = sorted({match["prefix"] for match in self.matches})
        self.numbers = Counter(int(match["number"]) for match in self.matches)

    def part_paths(self, allow_missing: bool) -> list[str]:
        """Returns the paths of all its parts, once it has checked that they form one dataset."""
        for index in [] if allow_missing else sorted(self.indexes or ()):
            name = index.removesuffix(INDEX_SUFFIX)
            if name != index and _PART_NAME.fullmatch(name) and name not in self.files:
                raise DataError(
                    "the part is missing, though the index lists it; if it was removed on purpose, "
                    "run `ofpipe index --force`",
                    part=posixpath.join(self.name, name),
                )
        if not self.matches:
            raise FileNotFoundError(
                f"{printable(self.name)} has no part files (part-00000, ...); "
                "`ofpipe convert` makes them from images"
            )
        if len(self.prefixes) > 1:
            cause = shortened(f"{self.name} holds several datasets ({', '.join(self.prefixes)})")
            remedy = f"choose one with a glob such as {self.prefixes[0] + '*'!r:.80}"
            raise ValueError(f"{printable(cause)}; {remedy}")
        if twins := sorted(m.string for m in self.matches if self.numbers[int(m["number"])] > 1):
            raise DataError(f"parts share a number: {', '.join(twins)}", part=self.name)
        if not allow_missing:
            self.check_no_gap()
        in_order = sorted(self.matches, key=lambda match: int(match["number"]))
        return [posixpath.join(self.path, match.string) for match in in_order]

    def check_no_gap(self) -> None:
        if gaps := [n + 1 for n in sorted(self.numbers)[:-1] if n + 1 not in self.numbers]:
            remedy = "to do without it, name the other parts one by one"
            raise DoubtError(f"it has no part number {gaps[0]}: {remedy}", part=self.name)


class _PartFinder:
    """Finds and opens parts, and keeps the listings that it has made on the way."""

    def __init__(self, allow_missing: bool) -> None:
        self._allow_missing = allow_missing
        self._folders: dict[tuple[Store, str], _PartFolder] = {}
        self._unlisted: set[tuple[Store, str]] = set()

    def find(self, search: _Search) -> list[tuple[Store, str]]:
        """Returns the store and path of each part. A name that exists is never read as a glob."""
        store, path, pattern, location = search
        checks = [store.is_folder, store.is_file]
        if _PART_NAME.fullmatch(posixpath.basename(path)):  # over HTTP a file may pass for a folder
            checks.reverse()
        refusal = None
        for check in checks:
            try:
                exists = check(path)
            except PermissionError as error:
                exists, refusal = False, error
            if exists and check == store.is_file:
                self._check_complete(store, posixpath.dirname(path))
                return [(store, path)]
            if exists:
                paths = self._folder(store, path).part_paths(self._allow_missing)
                return [(store, path) for path in paths]
        try:
            if paths := self._glob(store, pattern):
                return [(store, path) for path in paths]
        except PermissionError as error:
            refusal = error
        shown = printable(shortened(location))
        if refusal:
            raise PermissionError(
                f"{shown} cannot be read or listed ({printable(shortened(str(refusal)))}); where "
                "only listing is forbidden, pass a list of the parts"
            ) from refusal
        raise FileNotFoundError(f"no such file or folder: {shown}")

    def open(self, found: tuple[Store, str]) -> Part:
        """Finds the sizes and versions of a part and its index, from a listing if there is one."""
        store, path = found
        folder = self._folders.get((store, posixpath.dirname(path)))
        name, index_path = posixpath.basename(path), _index_path(path)
        entry = folder.entries.get(name) if folder else None
        file = file_of(store, path, entry)
        if folder and entry and folder.indexes is not None:
            index_entry = folder.indexes.get(name + INDEX_SUFFIX)
        else:
            index_entry = _entry_of(store, index_path)
        if index_entry is None:
            return Part(store, path, file.size, None, file.version)
        index = file_of(store, index_path, index_entry)
        return Part(store, path, file.size, index.size, file.version, index.version)

    def _glob(self, store: Store, pattern: str) -> list[str]:
        is_deep = "**" in pattern
        paths: list[str] = []
        for path in (m.rstrip("/") for m in sorted(store.glob(pattern), key=_numeric_order)):
            parent, name = posixpath.split(path)
            if name.startswith("ofpipe-") or posixpath.basename(parent) == INDEX_FOLDER:
                continue
            if name in self._folder(store, parent).files:
                # A bare ** matches every file, the dataset's README too.
                if _PART_NAME.fullmatch(name) or not pattern.endswith("**"):
                    paths.append(posixpath.join(parent, name))
            elif not is_deep or self._folder(store, path).matches:
                paths += self._folder(store, path).part_paths(self._allow_missing)
        for parent, count in Counter(map(posixpath.dirname, paths)).items():
            folder = self._folder(store, parent)
            # A glob that chooses among the parts of a folder may leave gaps.
            takes_all = count == len(folder.matches) and len(folder.prefixes) == 1
            if takes_all and not self._allow_missing:
                folder.check_no_gap()
        if is_deep:  # it finds a part by its name, by its folder, and again through a link
            real = os.path.realpath if store.is_local else str
            return sorted({real(path): path for path in paths[::-1]}.values(), key=_numeric_order)
        return paths

    def _folder(self, store: Store, path: str) -> _PartFolder:
        if (store, path) not in self._folders:
            self._folders[store, path] = _PartFolder(store, path)
        return self._folders[store, path]

    def _check_complete(self, store: Store, folder: str) -> None:
        """Looks for the marker without a listing, which many servers and buckets refuse."""
        if (store, folder) not in self._unlisted:
            self._unlisted.add((store, folder))
            if _entry_of(store, posixpath.join(folder, INCOMPLETE_MARKER)):
                raise _incomplete(store.name(folder))


def _entry_of(store: Store, path: str) -> FileInfo | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        entry = store.info(path)
        if entry.get("mimetype") != "text/html":  # some servers have a page for any name
            return entry
    return None


def _incomplete(folder: str) -> DataError:
    cause = f"its writing has not finished ({INCOMPLETE_MARKER} is still there)"
    return DataError(f"the dataset is incomplete: {cause}", part=folder)


def _index_path(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, INDEX_FOLDER, name + INDEX_SUFFIX)


def _numeric_order(path: str) -> list[Any]:
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"([0-9]+)", path))]
