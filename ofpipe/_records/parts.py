"""Finds the part files that a folder, file, glob, URL or list of those stands for."""

import contextlib
import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ofpipe._base.errors import DataError, printable, shortened, warn
from ofpipe._storage.ranges import File
from ofpipe._storage.retry import DEFAULT_RETRIES, with_retries

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]

INDEX_FOLDER = "ofpipe-index"
INDEX_SUFFIX = ".idx"
INCOMPLETE_MARKER = "ofpipe-incomplete"

_PART_NAME = re.compile(r"(?P<prefix>[^.].*[-_]|part)(?P<number>[0-9]+)(\.ofrecords?)?", re.DOTALL)
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
_URL = re.compile(r"[a-zA-Z][\w+.-]*(://|::.*://)")


class PartGapWarning(UserWarning):
    """A folder's part numbers leave one out."""


@dataclass(frozen=True)
class Part:
    filesystem: Any  # of fsspec
    path: str
    size: int
    index_size: int | None  # None where it has no index
    version: str = ""  # changes when the file does
    index_version: str = ""

    @property
    def is_local(self) -> bool:
        return _is_local(self.filesystem)

    @property
    def name(self) -> str:
        return _shown(self.filesystem, self.path)

    @property
    def index_path(self) -> str:
        return _index_path(self.path)

    @property
    def files(self) -> tuple[File, File]:
        """The part's own, and its index."""
        index = _shown(self.filesystem, self.index_path), self.index_path, self.index_size or 0
        return File(self.name, self.path, self.size, self.version), File(*index, self.index_version)


def part_name(number: int) -> str:
    return f"part-{number:05d}"


def is_part_name(name: str) -> bool:
    match = _PART_NAME.fullmatch(name)
    return match is not None and match["prefix"] == "part-"


def find_parts(
    data: Locations,
    storage_options: dict[str, Any] | None = None,
    *,
    allow_missing: bool = False,
    retries: int = DEFAULT_RETRIES,
) -> list[Part]:
    """In the order given, and in numeric order within a folder or glob.

    A folder with an index for a part that is gone raises, unless `allow_missing`.
    """
    locations = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(locations, Sequence) or not all(
        isinstance(location, str | os.PathLike) for location in locations
    ):
        raise TypeError(f"data must be a path, glob, URL or a list of those, not {data!r:.80}")
    if not locations or "" in locations:
        raise ValueError(f"data names no part: {data!r:.80}")
    finder = _Finder(storage_options or {}, allow_missing, retries)
    return [part for location in locations for part in finder.find(os.fspath(location))]


class _Folder:
    """One listing of a folder and of its index: on object storage each look is a request."""

    def __init__(self, filesystem: Any, path: str) -> None:
        self.filesystem, self.path = filesystem, path
        self.name = _shown(filesystem, path)
        self.entries = self._list(path)
        if INCOMPLETE_MARKER in self.entries:
            raise DataError(
                f"the dataset is incomplete: its writing has not finished ({INCOMPLETE_MARKER} is "
                "still there)",
                part=self.name,
            )
        self.indexes = {}
        if INDEX_FOLDER in self.entries:
            self.indexes = self._list(posixpath.join(path, INDEX_FOLDER))

    def _list(self, path: str) -> dict[str, dict[str, Any]]:
        self.filesystem.invalidate_cache(path)
        listing = self.filesystem.ls(path, detail=True)
        return {posixpath.basename(entry["name"].rstrip("/")): entry for entry in listing}

    def is_file(self, name: str) -> bool:
        return name in self.entries and self.entries[name]["type"] != "directory"

    def part(self, name: str) -> Part:
        path, index = posixpath.join(self.path, name), self.indexes.get(name + INDEX_SUFFIX)
        return _part(self.filesystem, path, self.entries[name], index)

    def part_names(self) -> list[re.Match[str]]:
        matches = [m for name in self.entries if self.is_file(name) and (m := _match(name))]
        return [match for match in matches if match["prefix"] == "part-"] or matches

    def parts(self, allow_missing: bool) -> list[Part]:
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
        if max(numbers) - min(numbers) >= len(numbers):
            gap = min(number + 1 for number in numbers if number + 1 not in numbers)
            warn(f"{self.name} has no part number {gap}", PartGapWarning)
        return [self.part(m.string) for m in sorted(matches, key=lambda m: int(m["number"]))]

    def _check_none_is_gone(self) -> None:
        for index in sorted(self.indexes):
            name = index.removesuffix(INDEX_SUFFIX)
            if index.endswith(INDEX_SUFFIX) and _match(name) and not self.is_file(name):
                raise DataError(
                    "the part is missing, though the index lists it; if it was removed on purpose, "
                    "run `ofpipe index`",
                    part=posixpath.join(self.name, name),
                )


class _Finder:
    def __init__(self, storage_options: dict[str, Any], allow_missing: bool, retries: int) -> None:
        self._storage_options, self._allow_missing = storage_options, allow_missing
        self._retries = retries
        self._folders: dict[tuple[int, str], _Folder] = {}

    def find(self, location: str) -> list[Part]:
        if not _URL.match(location):
            given = location if os.path.lexists(location) else os.path.expanduser(location)
            path = os.path.join(os.getcwd(), given).rstrip("/") or "/"
            pattern = os.path.join(glob.escape(os.getcwd()), given)
            return self._find(fsspec.filesystem("file"), path, pattern, location)
        filesystem, path = fsspec.url_to_fs(location, **self._storage_options)
        look = partial(self._find, filesystem, path.rstrip("/") or path, path, location)
        return with_retries(look, self._retries, location)

    def _find(self, filesystem: Any, path: str, pattern: str, location: str) -> list[Part]:
        # A name that exists is taken as it is, brackets and stars included. Over HTTP a file
        # passes for a folder too, so a name like a part's is tried as a file first.
        if not (_match(posixpath.basename(path)) and filesystem.isfile(path)) and filesystem.isdir(
            path
        ):
            return self._folder(filesystem, path).parts(self._allow_missing)
        if filesystem.isfile(path):
            return [self._file(filesystem, path)]
        is_deep = "**" in pattern
        if _is_local(filesystem):
            found = sorted(glob.glob(pattern, recursive=True), key=_numeric_order)
        else:
            found = sorted(filesystem.glob(pattern), key=_numeric_order)
        parts: list[Part] = []
        for match in (match.rstrip("/") for match in found):
            folder, name = posixpath.split(match)
            if name.startswith("ofpipe-") or posixpath.basename(folder) == INDEX_FOLDER:
                continue
            if self._folder(filesystem, folder).is_file(name):
                # A bare ** matches every file, the dataset's README too.
                if _match(name) or not pattern.endswith("**"):
                    parts.append(self._file(filesystem, match))
            elif not is_deep or self._folder(filesystem, match).part_names():
                parts += self._folder(filesystem, match).parts(self._allow_missing)
        if is_deep:  # it finds a part by its name, by its folder, and again through a link
            real = os.path.realpath if _is_local(filesystem) else str
            unique = {real(part.path): part for part in reversed(parts)}
            parts = sorted(unique.values(), key=lambda part: _numeric_order(part.path))
        if not parts:
            raise FileNotFoundError(f"no such file or folder: {printable(shortened(location))}")
        return parts

    def _folder(self, filesystem: Any, path: str) -> _Folder:
        key = id(filesystem), path
        if key not in self._folders:
            self._folders[key] = _Folder(filesystem, path)
        return self._folders[key]

    def _file(self, filesystem: Any, path: str) -> Part:
        folder, name = posixpath.split(path)
        with contextlib.suppress(FileNotFoundError, PermissionError, NotImplementedError, KeyError):
            return self._folder(filesystem, folder).part(name)
        index = None  # the folder cannot be listed, as on many web servers
        with contextlib.suppress(FileNotFoundError, PermissionError):
            index = filesystem.info(_index_path(path))
        return _part(filesystem, path, filesystem.info(path), index)


def _part(filesystem: Any, path: str, entry: dict[str, Any], index: dict[str, Any] | None) -> Part:
    def size_and_version(listed: dict[str, Any]) -> tuple[int, str]:
        if listed.get("islink") or listed["size"] is None:
            listed = filesystem.info(listed["name"])
        return int(listed["size"]), next((str(listed[k]) for k in _VERSION_KEYS if k in listed), "")

    size, version = size_and_version(entry)
    index_size, index_version = size_and_version(index) if index else (None, "")
    return Part(filesystem, path, size, index_size, version, index_version)


def _index_path(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, INDEX_FOLDER, name + INDEX_SUFFIX)


def _match(name: str) -> re.Match[str] | None:
    return _PART_NAME.fullmatch(name)


def _numeric_order(path: str) -> list[Any]:
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", path))]


def _is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def _shown(filesystem: Any, path: str) -> str:
    return path if _is_local(filesystem) else str(filesystem.unstrip_protocol(path))
