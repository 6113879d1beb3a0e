"""Reads and writes the files of a cached index. Each process appends to a segment of its own."""

import contextlib
import os
import secrets
import struct
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.permissions import privately
from ofpipe._sources.index_folder import ENTRIES, KEYS, VERSION, OpenIndex, note_use, segments_of
from ofpipe._sources.samples import Integers
from ofpipe._storage.local import LocalStorage

Keys = NDArray[np.uint64]

_MAGIC = b"OFPIPEKY"
_HEADER = struct.Struct("<8sI")
_KEY = np.dtype([("key", "<u8"), ("offset", "<u8"), ("size", "<u4")])
_KEYS_AT_ONCE = 1 << 16
_LARGEST_OFFSET = 1 << 48
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_KEPT_OPEN = 64  # with more segments, each is opened for each read
# Looking for what others have added may take this many seconds, and then this share of the time.
_FREE_LOOKING, _LOOKING_SHARE = 0.25, 0.01

# A WeakSet's callback is Python code, and would swallow a Ctrl-C that landed in it.
_in_use: "dict[weakref.ref[Segments], Path]" = {}


def keys_of(names: bytes, files: Integers | None = None, offsets: Integers | None = None) -> Keys:
    """Returns each sample's key, from the name of its file and its offset or position there.

    Each of the `names` ends in a zero byte. Without `files`, each file is one sample.
    """
    hashes = np.empty(names.count(0), np.uint64)
    _core.native.hash_names(names, hashes)
    hashes = hashes if files is None else hashes[files]
    return hashes if offsets is None else hashes + offsets.astype(np.uint64) * _MIXER


def _distinct(keys: Keys) -> tuple[Keys, NDArray[np.uint32]]:
    """Returns what np.unique gives with its inverse, without its 60 temporary bytes a sample."""
    order = keys.argsort()
    keys.sort()
    is_first = np.append(True, keys[1:] != keys[:-1])
    slots = np.empty(len(keys), np.uint32)
    slots[order] = is_first.cumsum(dtype=np.uint32)
    slots -= 1
    return keys if is_first.all() else keys[is_first], slots


class Segments(OpenIndex):
    """Knows where each sample's entry lies, with 28 bytes a sample. No failure here raises."""

    def __init__(self, stem: Path, data_folder: str, size: int, keys: Callable[[], Keys]) -> None:
        super().__init__(stem, data_folder)
        self._data_size = size
        self._keys, self._slots = _distinct(keys())  # a list may name a file twice
        self._segments = np.zeros(len(self._keys), np.uint32)
        self._offsets = np.zeros(len(self._keys), np.int64)
        self._sizes = np.zeros(len(self._keys), np.uint32)  # 0 without an entry
        self._numbers: dict[str, int] = {}  # of the segments, by path
        self._taken: dict[
            str, int
        ] = {}  # the bytes of their keys that were read, or -1 to read none
        self._storage = LocalStorage([])
        self._own = ""  # the path of the segment that this process writes
        self._lock = threading.Lock()
        self._opened, self._looking_seconds = time.monotonic(), 0.0
        self._take_new_keys()
        _in_use[weakref.ref(self, _in_use.pop)] = stem

    def has(self, numbers: Integers) -> NDArray[np.bool_]:
        return np.asarray(self._sizes.take(self._slots.take(numbers)) > 0)

    def find(self, numbers: Integers) -> tuple[LocalStorage, Integers]:
        """Returns the storage of the entries, and their spans. A missing one has the length 0."""
        slots, now = self._slots.take(numbers), time.monotonic()
        spans = np.empty((len(numbers), 3), np.int64)
        with self._lock:
            may_look = self._looking_seconds < _FREE_LOOKING + _LOOKING_SHARE * (now - self._opened)
            if may_look and not self._sizes.take(slots).all():
                self._take_new_keys()
                self._looking_seconds += time.monotonic() - now
            self._stay_alive(now)
            spans[:, 0], spans[:, 1] = self._segments.take(slots), self._offsets.take(slots)
            spans[:, 2] = self._sizes.take(slots)
            return self._storage, spans

    def forget(self, numbers: Integers) -> None:
        self._sizes[self._slots[numbers]] = 0

    def start_times(self, numbers: Integers) -> Integers:
        """Returns when the segment of each entry was begun, in nanoseconds, as its name says."""
        with self._lock:
            times = np.array([int(path[-24:-8], 16) for path in self._numbers] or [0], np.uint64)
            return times.astype(np.int64).take(self._segments.take(self._slots.take(numbers)))

    def report_damage(self) -> None:
        self._warn_once("is damaged, so some images are indexed again")

    def add(self, numbers: Integers, entries: bytes, sizes: Integers) -> None:
        """Stores the entries of these samples, which lie end to end."""
        size = len(entries) + len(numbers) * _KEY.itemsize
        with self._lock:
            try:
                if self.is_storing and self._claim(size, [*_in_use.values()]):
                    self._append(self._slots[numbers], entries, sizes)
            except OSError as error:
                self._stop(f"{error.strerror}; index_dir chooses another folder")

    def _take_new_keys(self) -> None:
        before = dict(self._taken)
        for path in segments_of(self.stem):
            if self._taken.get(path, 0) >= 0:
                with contextlib.suppress(OSError):  # it has just been removed, or is not ours
                    self._take_keys_of(path)
        if self._taken != before:  # a network disk shows others' writes to those who open anew
            self._reopen()

    def _reopen(self) -> None:
        paths, folder = [path + ENTRIES for path in self._numbers], b""
        if len(paths) > _MOST_KEPT_OPEN:
            paths, folder = [*map(os.path.basename, paths)], bytes(self.stem.parent) + b"/"
        self._storage = LocalStorage(paths, folder=folder)

    def _take_keys_of(self, path: str) -> None:
        start = self._taken.get(path, _HEADER.size)
        if os.stat(path + KEYS).st_size < start + _KEY.itemsize:
            return
        with open(path + KEYS, "rb") as file:
            magic, version = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
            if (magic, version) != (_MAGIC, VERSION):
                self._taken[path] = -1
                if magic != _MAGIC:
                    self.report_damage()
                    os.unlink(path + KEYS)
                    os.unlink(path + ENTRIES)
                return
            segment = self._numbers.setdefault(path, len(self._numbers))
            file.seek(start)
            while count := len(data := file.read(_KEYS_AT_ONCE * _KEY.itemsize)) // _KEY.itemsize:
                self._take(segment, np.frombuffer(data, _KEY, count))
                self._taken[path] = start = start + count * _KEY.itemsize
                file.seek(start)  # a writer may be in the middle of the next

    def _take(self, segment: int, found: NDArray[np.void]) -> None:
        order = found["key"].argsort(kind="stable")  # quicker to search, and the latest still wins
        found = found[order]
        slots = self._keys.searchsorted(found["key"]).clip(max=len(self._keys) - 1)
        is_ours = (self._keys[slots] == found["key"]) & (found["offset"] < _LARGEST_OFFSET)
        self._enter(slots[is_ours], segment, found[is_ours])

    def _enter(self, slots: NDArray[np.integer], segment: int, keys: NDArray[np.void]) -> None:
        self._segments[slots] = segment
        self._offsets[slots], self._sizes[slots] = keys["offset"], keys["size"]

    def _append(self, slots: NDArray[np.uint32], entries: bytes, sizes: Integers) -> None:
        """Writes the entries before their keys, so that a kill leaves no key without its entry."""
        if not self._own or not os.path.exists(self._own + KEYS):  # the cache may have been cleared
            self._begin_segment()
        keys = np.empty(len(slots), _KEY)
        with open(self._own + ENTRIES, "ab", opener=privately) as file:
            keys["offset"] = file.tell() + sizes.cumsum() - sizes
            file.write(entries)
        keys["key"], keys["size"] = self._keys[slots], sizes
        with open(self._own + KEYS, "ab", opener=privately) as file:
            file.write(keys.tobytes())
        self._enter(slots, self._numbers[self._own], keys)

    def _begin_segment(self) -> None:
        size = f" ({max(self._data_size * 0.03 / 1e6, 0.1):,.1f} MB)"
        note_use(self.stem, self._data_folder, size)
        path = f"{self.stem}-{time.time_ns():016x}{secrets.token_hex(4)}"
        with open(path + KEYS, "xb", opener=privately) as file:
            file.write(_HEADER.pack(_MAGIC, VERSION))
        self._own, self._numbers[path], self._taken[path] = path, len(self._numbers), -1
        self._reopen()
