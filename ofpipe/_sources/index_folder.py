"""Manages the folder with the indexes that loading makes. docs/formats.md describes its files."""

import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import platformdirs

from ofpipe._base.checksums import OF_SEALED, checksum, sealed
from ofpipe._base.errors import printable, quoted, warn
from ofpipe._base.limits import limits
from ofpipe._base.permissions import (
    PRIVATE,
    is_shared,
    make_private,
    make_private_folder,
    privately,
)
from ofpipe._records.parts import local_path
from ofpipe._records.writer import replace_file

IndexDir = str | os.PathLike[str] | Literal[False] | None

VERSION = 1
NOTE, KEYS, ENTRIES, LISTING = ".json", ".keys", ".entries", ".listing"
# There are no subfolders, since among a user's images one would be a class to ImageFolder.
_FILE = re.compile(r"(ofpipe-[0-9a-f]{16})(\.json|-[0-9a-f]{24}\.(keys|entries|listing))")
_LISTING_MAGIC = b"OFPIPELS\1\0\0\0"  # with the version
CLOCK_TICK = 20_000_000  # nanoseconds by which a file's times can lag behind a write
_TOUCH_SECONDS = 60
_CLAIMED_SHARE = 256  # a writer counts the folder anew once it has filled 1/256 of the free room


@dataclass
class StoredIndex:
    """Describes the files of the index for the data in one folder."""

    stem: Path
    files: list[Path] = field(default_factory=list)
    size: int = 0  # in bytes
    used: int = 0  # the time of its last use, in nanoseconds

    @property
    def data_folder(self) -> str | None:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            return str(json.loads(self.stem.with_suffix(NOTE).read_bytes())["folder"])
        return None

    def remove(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)


class OpenIndex:
    """Keeps an index that this process uses alive and within the limit, and warns of its faults."""

    def __init__(self, folder: Path, data_folder: str, owner: str = "") -> None:
        self.stem = stem_for(folder, data_folder + owner)
        self._data_folder, self.is_storing = data_folder, True
        self._first_use = touch(self.stem)  # indexes that were used after it are not removed
        self._touched, self._has_warned = time.monotonic(), False
        self._claimed = 0  # the bytes that may be written before the folder is counted again

    @property
    def stored(self) -> StoredIndex:
        """Returns its files, which other data in the same folder shares."""
        own = (index for index in stored_indexes(self.stem.parent) if index.stem == self.stem)
        return next(own, StoredIndex(self.stem))

    def _stay_alive(self, now: float) -> None:
        if now > self._touched + _TOUCH_SECONDS:
            self._touched = now
            touch(self.stem)

    def _claim(self, size: int, kept: Collection[Path]) -> bool:
        """Tells whether so many bytes may be written, after making room at the cost of others."""
        if size > self._claimed:
            wanted = size + len(self._data_folder) + 256  # with the note and the files' headers
            room = make_room(self.stem.parent, wanted, self._first_use or time.time_ns(), kept)
            if room < wanted:
                why = limits.refusal("max_index_bytes", "the indexes in use would grow")
                self._stop(f"{why}; `ofpipe cache --clear` makes room")
                return False
            self._claimed = max(size, room // _CLAIMED_SHARE)
        self._claimed -= size
        return True

    def _stop(self, why: str) -> None:
        self.is_storing = False
        self._warn_once(f"cannot be stored, which costs only speed: {why}")

    def _warn_once(self, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"the index in {self.stem.parent} {what}", RuntimeWarning)


class KeptListing:
    """Keeps the listing of archives while they are unchanged, since listing a tar is slow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, paths: list[Path], settings: str) -> bytes | None:
        """Returns the listing of these archives, or None, after which `put` may store it."""
        self._data = os.path.realpath(os.path.commonpath([path.parent for path in paths]))
        self._stem = stem_for(self._folder, self._data)
        name = hashlib.sha256(ascii((paths, settings)).encode()).hexdigest()[:24]
        self._path = Path(f"{self._stem}-{name}{LISTING}")
        found = [(s.st_ctime_ns, s.st_mtime_ns, s.st_size, s.st_ino) for s in map(os.stat, paths)]
        self._start = _LISTING_MAGIC + hashlib.sha256(repr(found).encode()).digest()
        touch(self._stem)
        with suppress(OSError):
            content = self._path.read_bytes()
            if content.startswith(self._start) and checksum(content) == OF_SEALED:
                return content[len(self._start) : -4]
        # Wait out the tick of the latest change, so that any later one shows in the times.
        time.sleep(min(max(max(found)[0] + CLOCK_TICK - time.time_ns(), 0), CLOCK_TICK) / 1e9)
        return None

    def put(self, content: bytes) -> None:
        size = len(content)
        with suppress(OSError):  # a failure costs only speed
            if make_room(self._folder, size, time.time_ns(), [self._stem]) > size:
                note_use(self._stem, self._data)
                replace_file(self._path, sealed(self._start + content), PRIVATE)


def chosen_folder(index_dir: IndexDir) -> Path | None:
    """Returns the folder that `index_dir` or the environment chooses, or None for no index."""
    if index_dir is None and (chosen := os.environ.get("OFPIPE_INDEX_DIR")):
        index_dir = False if chosen == "off" else chosen
    if index_dir is False:
        return None
    if index_dir is None:
        try:
            return platformdirs.user_cache_path("ofpipe").absolute()
        except RuntimeError:  # a container's user may have no home, which only costs speed
            return Path("/nonexistent/.cache/ofpipe")
    if not isinstance(index_dir, str | os.PathLike) or not os.fspath(index_dir):
        raise TypeError(f"index_dir must be a path, None or False, not {quoted(index_dir)}")
    return Path(os.path.expanduser(local_path("index_dir", index_dir))).absolute()


def stem_for(folder: Path, data_folder: str) -> Path:
    """Returns what the names of an index's files start with. `data_folder` has no links in it."""
    digest = hashlib.sha256(os.fsencode(data_folder)).hexdigest()
    return folder / f"ofpipe-{digest[:16]}"


def note_use(stem: Path, data_folder: str, size: str = "") -> None:
    """Marks the index as used. The one process that begins it tells the user, with its `size`."""
    make_private_folder(stem.parent)
    try:
        with open(stem.with_suffix(NOTE), "x", opener=privately) as file:
            json.dump({"version": VERSION, "folder": data_folder}, file)
    except FileExistsError:
        touch(stem)
        return
    # No warning, since nothing is wrong, and no log line, which few programs would show.
    notice = (
        f"ofpipe keeps an index of {data_folder} in {stem.parent}, which makes later epochs "
        f"faster. It takes about 3% of the data{size}. `ofpipe cache` shows and clears it, and "
        "OFPIPE_INDEX_DIR=off turns it off."
    )
    with suppress(OSError, ValueError):  # the stream may be closed
        print(printable(notice), file=sys.stderr)


def touch(stem: Path) -> int | None:
    """Marks the index as used, if it exists, and returns the time by the file system's clock."""
    with suppress(OSError):
        os.utime(note := stem.with_suffix(NOTE))
        if is_shared(status := note.stat()):
            stored_indexes(stem.parent)  # which makes them private
        return status.st_mtime_ns
    return None


def segments_of(stem: Path) -> list[str]:
    """Returns the paths of an index's segments without a suffix, the oldest first."""
    try:
        names = sorted(os.listdir(stem.parent))
    except OSError:
        return []
    own = (name for name in names if name.startswith(stem.name) and name.endswith(KEYS))
    return [f"{stem.parent}/{name.removesuffix(KEYS)}" for name in own if _FILE.fullmatch(name)]


def stored_indexes(folder: Path) -> list[StoredIndex]:
    """Returns the folder's indexes, the least recently used first. It passes over other files."""
    found: dict[str, StoredIndex] = {}
    for name in os.listdir(folder) if folder.is_dir() else ():
        if match := _FILE.fullmatch(name):
            with suppress(FileNotFoundError):  # another process has removed it
                status = (folder / name).stat()
                index = found.setdefault(match[1], StoredIndex(folder / match[1]))
                if is_shared(status):  # as earlier releases left them
                    make_private(folder / name)
                index.files.append(folder / name)
                index.size += status.st_size
                index.used = max(index.used, status.st_mtime_ns)
    return sorted(found.values(), key=lambda index: index.used)


def make_room(folder: Path, wanted: int, since: int, kept: Collection[Path]) -> int:
    """Removes indexes that are unused `since` until `wanted` bytes fit, and returns the room."""
    indexes = stored_indexes(folder)
    room = limits.max_index_bytes - sum(index.size for index in indexes)
    for index in indexes:
        if room < wanted and index.used <= since and index.stem not in kept:
            with suppress(PermissionError):  # it is another user's
                index.remove()
                room += index.size
    return room
