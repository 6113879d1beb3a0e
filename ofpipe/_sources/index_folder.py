"""The folder with the indexes that loading makes. docs/formats.md describes its files."""

import contextlib
import hashlib
import json
import os
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import platformdirs

from ofpipe._base.errors import printable, quoted
from ofpipe._base.permissions import is_shared, make_private, make_private_folder, privately
from ofpipe._records.parts import local_path

IndexDir = str | os.PathLike[str] | Literal[False] | None

VERSION = 1
NOTE, KEYS, ENTRIES, LISTING = ".json", ".keys", ".entries", ".listing"
# There are no subfolders, since among a user's images one would be a class to ImageFolder.
_FILE = re.compile(r"(ofpipe-[0-9a-f]{16})(\.json|-[0-9a-f]{24}\.(keys|entries|listing))")


@dataclass
class StoredIndex:
    """The files of the index for the data in one folder."""

    stem: Path
    files: list[Path] = field(default_factory=list)
    size: int = 0  # in bytes
    used: int = 0  # when it last was, in nanoseconds

    @property
    def data_folder(self) -> str | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            return str(json.loads(self.stem.with_suffix(NOTE).read_bytes())["folder"])
        return None

    def remove(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)


def chosen_folder(index_dir: IndexDir) -> Path | None:
    """None if nothing is to be stored."""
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
    """Gives what the names of an index's files start with. `data_folder` has no links in it."""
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
    with contextlib.suppress(OSError, ValueError):  # the stream may be closed
        print(printable(notice), file=sys.stderr)


def touch(stem: Path) -> int | None:
    """Gives the time by the file system's own clock, unless there is no index to touch."""
    with contextlib.suppress(OSError):
        os.utime(note := stem.with_suffix(NOTE))
        if is_shared(status := note.stat()):
            stored_indexes(stem.parent)  # which makes them private
        return status.st_mtime_ns
    return None


def segments_of(stem: Path) -> list[str]:
    """Their paths without a suffix, the oldest first."""
    try:
        names = sorted(os.listdir(stem.parent))
    except OSError:
        return []
    own = (name for name in names if name.startswith(stem.name) and name.endswith(KEYS))
    return [f"{stem.parent}/{name.removesuffix(KEYS)}" for name in own if _FILE.fullmatch(name)]


def stored_indexes(folder: Path) -> list[StoredIndex]:
    """The one unused for longest comes first. Other files in the folder are none of ours."""
    found: dict[str, StoredIndex] = {}
    for name in os.listdir(folder) if folder.is_dir() else ():
        if match := _FILE.fullmatch(name):
            with contextlib.suppress(FileNotFoundError):  # another process has removed it
                status = (folder / name).stat()
                index = found.setdefault(match[1], StoredIndex(folder / match[1]))
                if is_shared(status):  # as earlier releases left them
                    make_private(folder / name)
                index.files.append(folder / name)
                index.size += status.st_size
                index.used = max(index.used, status.st_mtime_ns)
    return sorted(found.values(), key=lambda index: index.used)


def make_room(folder: Path, wanted: int, limit: int, since: int, kept: Collection[Path]) -> int:
    """Removes indexes that nobody has used `since`, until `wanted` bytes fit. Gives the room."""
    indexes = stored_indexes(folder)
    room = limit - sum(index.size for index in indexes)
    for index in indexes:
        if room < wanted and index.used <= since and index.stem not in kept:
            with contextlib.suppress(PermissionError):  # it is another user's
                index.remove()
                room += index.size
    return room
