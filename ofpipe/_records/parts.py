"""Finds the part files that a folder, file, glob, URL or list of those stands for."""

import contextlib
import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ofpipe._base.errors import DataError, DoubtError, printable, quoted, shortened
from ofpipe._storage.opening import LOCAL, Stores, side_by_side
from ofpipe._storage.retry import DEFAULT_RETRIES
from ofpipe._storage.stores import Entry, File, Store, file_of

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
        """The part's own, and its index."""
        index = File(self.store, self.index_path, self.index_size or 0, self.index_version)
        return File(self.store, self.path, self.size, self.version), index


class _Found(NamedTuple):
    """A part, with what listings have told of it and of its index."""

    store: Store
    path: str
    entry: Entry | None = None
    index_entry: Entry | None = None
    may_have_index: bool = True

    def opened(self) -> Part:
        store, index_path = self.store, _index_path(self.path)
        _, _, size, version = file_of(store, self.path, self.entry)
        listed = self.index_entry
        if listed is None and self.may_have_index:
            listed = _entry_of(store, index_path)
        if listed is None:
            return Part(store, self.path, size, None, version)
        index = file_of(store, index_path, listed)
        return Part(store, self.path, size, index.size, version, index.version)


def part_name(number: int) -> str:
    return f"part-{number:05d}"


def is_part_name(name: str) -> bool:
    match = _PART_NAME.fullmatch(name)
    return match is not None and match["prefix"] == "part-"


def maybe_parts(names: Iterable[str]) -> list[str]:
    """Those that are named as a folder's parts can be."""
    return [name for name in names if name.endswith(_PART_ENDS) and _match(name)]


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
    """Refuses a URL for the argument `name`, which would pass for a folder below this one."""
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
    """In the order given, and in numeric order within a folder or glob.

    Unless `allow_missing`, it raises for a gap in a folder's numbers, or an index without a part.
    """
    locations = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(locations, Sequence) or not all(
        isinstance(location, str | os.PathLike) for location in locations
    ):
        raise TypeError(f"data must be a path, glob, URL or a list of those, not {quoted(data)}")
    if not locations or "" in locations:
        raise ValueError(f"data names no part: {quoted(data)}")
    stores, finder = Stores(storage_options or {}, retries), _Finder(allow_missing)
    places = [_place(os.fspath(location), stores) for location in locations]
    if all(place.store.is_local for place in places):
        return [found.opened() for place in places for found in finder.find(place)]
    lists = side_by_side(finder.find, places, is_local=False)
    return side_by_side(_Found.opened, [*chain.from_iterable(lists)], is_local=False)


class _Place(NamedTuple):
    store: Store
    path: str
    pattern: str  # the same as a glob
    location: str  # as the user gave it


def _place(location: str, stores: Stores) -> _Place:
    if _URL.match(location):
        store, path = stores.open(location)
        return _Place(store, path.rstrip("/") or path, path, location)
    given = location if os.path.lexists(location) else os.path.expanduser(location)
    path = os.path.join(os.getcwd(), given).rstrip("/") or "/"
    return _Place(LOCAL, path, os.path.join(glob.escape(os.getcwd()), given), location)


class _Folder:
    """One listing of a folder and of its index: on object storage each look is a request."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path, self.name = store, path, store.name(path)
        self.entries = store.listing(path)
        if INCOMPLETE_MARKER in self.entries:
            raise _incomplete(self.name)
        self.indexes: dict[str, Entry] | None = {}  # None if they cannot be listed
        if INDEX_FOLDER in self.entries:
            try:
                self.indexes = store.listing(posixpath.join(path, INDEX_FOLDER))
            except store.absences:
                self.indexes = None

    def is_file(self, name: str) -> bool:
        return name in self.entries and self.entries[name]["type"] != "directory"

    def part(self, name: str) -> _Found:
        index = self.indexes.get(name + INDEX_SUFFIX) if self.indexes else None
        may_have_index = self.indexes is None or index is not None
        path = posixpath.join(self.path, name)
        return _Found(self.store, path, self.entries[name], index, may_have_index)

    def part_names(self) -> list[re.Match[str]]:
        matches = [m for name in self.entries if self.is_file(name) and (m := _match(name))]
        return [match for match in matches if match["prefix"] == "part-"] or matches

    def parts(self, allow_missing: bool) -> list[_Found]:
        matches = self.part_names()
        if not allow_missing:
            self._check_none_is_gone()
        if not matches:
            raise FileNotFoundError(
                f"{printable(self.name)} has no part files (part-00000, ...); "
                "`ofpipe convert` makes them from images"
            )
        prefixes = sorted({match["prefix"] for match in matches})
        if len(prefixes) > 1:
            raise ValueError(
                printable(
                    shortened(f"{self.name} holds several datasets ({', '.join(prefixes)}); ")
                )
                + f"choose one with a glob such as {prefixes[0] + '*'!r:.80}"
            )
        numbers = Counter(int(match["number"]) for match in matches)
        if twins := sorted(m.string for m in matches if numbers[int(m["number"])] > 1):
            raise DataError(f"parts share a number: {', '.join(twins)}", part=self.name)
        if not allow_missing:
            self.check_no_gap()
        return [self.part(m.string) for m in sorted(matches, key=lambda m: int(m["number"]))]

    def check_no_gap(self) -> None:
        numbers = {int(match["number"]) for match in self.part_names()}
        if gaps := [n + 1 for n in sorted(numbers)[:-1] if n + 1 not in numbers]:
            remedy = "to do without it, name the other parts one by one"
            raise DoubtError(f"it has no part number {gaps[0]}: {remedy}", part=self.name)

    def _check_none_is_gone(self) -> None:
        for index in sorted(self.indexes or ()):
            name = index.removesuffix(INDEX_SUFFIX)
            if index.endswith(INDEX_SUFFIX) and _match(name) and not self.is_file(name):
                raise DataError(
                    "the part is missing, though the index lists it; if it was removed on purpose, "
                    "run `ofpipe index --force`",
                    part=posixpath.join(self.name, name),
                )


class _Finder:
    def __init__(self, allow_missing: bool) -> None:
        self._allow_missing = allow_missing
        self._folders: dict[tuple[Store, str], _Folder] = {}
        self._unlisted: set[tuple[Store, str]] = set()

    def find(self, place: _Place) -> list[_Found]:
        """A name that exists is taken as it is, brackets and stars included."""
        store, path = place[:2]
        looks = [store.is_folder, store.is_file]
        if _match(posixpath.basename(path)):  # over HTTP a file may pass for a folder
            looks.reverse()
        refusal = None
        for look in looks:
            try:
                exists = look(path)
            except PermissionError as error:
                exists, refusal = False, error
            if exists and look == store.is_file:
                return [self._file(store, path)]
            if exists:
                return self._folder(store, path).parts(self._allow_missing)
        try:
            if parts := self._matches(store, place.pattern):
                return parts
        except PermissionError as error:
            refusal = error
        shown = printable(shortened(place.location))
        if refusal:
            raise PermissionError(
                f"{shown} cannot be read or listed ({printable(shortened(str(refusal)))}); where "
                "only listing is forbidden, pass a list of the parts"
            ) from refusal
        raise FileNotFoundError(f"no such file or folder: {shown}")

    def _matches(self, store: Store, pattern: str) -> list[_Found]:
        is_deep = "**" in pattern
        parts: list[_Found] = []
        for match in (m.rstrip("/") for m in sorted(store.glob(pattern), key=_numeric_order)):
            folder, name = posixpath.split(match)
            if name.startswith("ofpipe-") or posixpath.basename(folder) == INDEX_FOLDER:
                continue
            if self._folder(store, folder).is_file(name):
                # A bare ** matches every file, the dataset's README too.
                if _match(name) or not pattern.endswith("**"):
                    parts.append(self._folder(store, folder).part(name))
            elif not is_deep or self._folder(store, match).part_names():
                parts += self._folder(store, match).parts(self._allow_missing)
        for folder, count in Counter(posixpath.dirname(part.path) for part in parts).items():
            listed = self._folder(store, folder)
            is_whole = count == len(found := listed.part_names())  # and not a choice among them
            if (
                is_whole
                and len({match["prefix"] for match in found}) == 1
                and not self._allow_missing
            ):
                listed.check_no_gap()
        if is_deep:  # it finds a part by its name, by its folder, and again through a link
            real = os.path.realpath if store.is_local else str
            unique = {real(part.path): part for part in reversed(parts)}
            parts = sorted(unique.values(), key=lambda part: _numeric_order(part.path))
        return parts

    def _folder(self, store: Store, path: str) -> _Folder:
        if (store, path) not in self._folders:
            self._folders[store, path] = _Folder(store, path)
        return self._folders[store, path]

    def _file(self, store: Store, path: str) -> _Found:
        """Without a listing, which many servers and buckets refuse."""
        folder = posixpath.dirname(path)
        if (store, folder) not in self._unlisted:
            self._unlisted.add((store, folder))
            if _entry_of(store, posixpath.join(folder, INCOMPLETE_MARKER)):
                raise _incomplete(store.name(folder))
        return _Found(store, path)


def _entry_of(store: Store, path: str) -> Entry | None:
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


def _match(name: str) -> re.Match[str] | None:
    return _PART_NAME.fullmatch(name)


def _numeric_order(path: str) -> list[Any]:
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", path))]
