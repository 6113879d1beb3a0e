"""Keeps what loading finds out about images, such as seek points, for later epochs and runs.

Each process appends to a segment of its own, so none waits. docs/formats.md describes the files.
"""

import contextlib
import errno
import os
import secrets
import struct
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.limits import limits
from ofpipe._base.permissions import privately
from ofpipe._base.threads import PerProcess
from ofpipe._records.index import BARE_ENTRY
from ofpipe._sources import index_folder
from ofpipe._sources.index_folder import CLOCK_TICK, ENTRIES, KEYS, VERSION, OpenIndex
from ofpipe._sources.samples import CHECKED_NOW, OPEN, Integers, SampleTable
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
_TAKEN, _USELESS, _DAMAGED = 1, 2, 3  # the core's verdicts on an entry
_IS_DAMAGED = "is damaged, so some images are indexed again"

# A WeakSet's callback is Python code, and would swallow a Ctrl-C that landed in it.
_in_use: "dict[weakref.ref[CachedIndex], Path]" = {}


def keys_of(names: bytes, files: Integers | None = None, offsets: Integers | None = None) -> Keys:
    """Returns each sample's key, from the name of its file and its offset or position there.

    Each of the `names` ends in a zero byte. Without `files`, each file is one sample.
    """
    hashes = np.empty(names.count(0), np.uint64)
    _core.native.hash_names(names, hashes)
    hashes = hashes if files is None else hashes[files]
    return hashes if offsets is None else hashes + offsets.astype(np.uint64) * _MIXER


def open_index(
    engine: _core.Engine, folder: Path, data_folder: str, data_size: int, keys: Callable[[], Keys]
) -> "PerProcess[CachedIndex]":
    """Opens the index of some data, which lies in `folder`. Any other process opens it anew."""
    data_folder = os.path.realpath(data_folder)
    index = PerProcess(partial(CachedIndex, engine, folder, data_folder, data_size, keys))
    index.get()  # made now, it reuses the memory that the listing has just freed
    return index


def _distinct(keys: Keys) -> tuple[Keys, NDArray[np.uint32]]:
    """Returns what np.unique gives with its inverse, without its 60 temporary bytes a sample."""
    order = keys.argsort()
    keys.sort()
    is_first = np.append(True, keys[1:] != keys[:-1])
    slots = np.empty(len(keys), np.uint32)
    slots[order] = is_first.cumsum(dtype=np.uint32)
    slots -= 1
    return keys if is_first.all() else keys[is_first], slots


class CachedIndex(OpenIndex):
    """Finds and stores the samples' entries, with 28 bytes of memory a sample. No failure raises.

    An entry never gives a wrong pixel, since it holds the checksum of the bytes that it is for.
    """

    def __init__(
        self, engine: _core.Engine, folder: Path, data: str, size: int, keys: Callable[[], Keys]
    ) -> None:
        super().__init__(folder, data)
        self._engine, self._data_size = engine, size
        self._keys, self._slots = _distinct(keys())  # a list may name a file twice
        self._segments = np.zeros(len(self._keys), np.uint32)
        self._offsets = np.zeros(len(self._keys), np.int64)
        self._sizes = np.zeros(len(self._keys), np.uint32)  # 0 without an entry
        self._numbers: dict[str, int] = {}  # of the segments, by path
        self._taken: dict[str, int] = {}  # the bytes read of their keys, or -1 to read none
        self._storage = LocalStorage([])
        self._own = ""  # the path of the segment that this process writes
        self._lock = threading.Lock()
        self._opened, self._looking_seconds = time.monotonic(), 0.0
        self._take_new_keys()
        _in_use[weakref.ref(self, _in_use.pop)] = self.stem

    def count(self, numbers: Integers) -> int:
        """Returns how many of these samples have an entry."""
        return int(self._has(numbers).sum())

    def forget_changed(self, numbers: Integers, times_of: Callable[[Integers], Integers]) -> None:
        """Drops the entries whose segment was begun before the last change of their file."""
        known = numbers[self._has(numbers)]
        with self._lock:  # a segment's name has the time when it was begun
            times = np.array([int(path[-24:-8], 16) for path in self._numbers] or [0], np.uint64)
            begun = times.astype(np.int64).take(self._segments.take(self._slots.take(known)))
        self._forget(known[times_of(known) + CLOCK_TICK > begun])

    def attach(
        self,
        samples: SampleTable,
        seek_points: bool,
        orientation: bool,
        spans: Integers | None = None,
    ) -> bool:
        """Attaches cached entries to the samples, and tells whether each has got one.

        Args:
            seek_points, orientation: They say what an entry must know to be of use.
            spans: They say where samples lie that have not been read. Those with an entry then
                stay in their files, and the back end compares their checksums.
        """
        began, lengths = time.perf_counter(), (samples.data if spans is None else spans)[:, 2]
        storage, entries = self._find(samples.numbers)
        sizes = entries[:, 2]
        if not sizes.any():
            return False
        # A damaged key may claim any size.
        if (too_long := sizes > lengths + BARE_ENTRY + 8).any():
            self._forget(samples.numbers[too_long])
            sizes[too_long] = 0
        memory, errors = storage.read(entries)
        if errors.any():  # reused memory may still hold the entry, and the index would not heal
            memory[(errors != 0).repeat(sizes)] = 0
        samples.buffers.append(memory)
        verdicts = np.empty(len(samples), np.int8)
        wants = seek_points, orientation, min(limits.max_image_pixels, 2**31 - 1)
        engine = self._engine.get()
        engine.take_entries(samples.table, samples.buffers, entries, spans, *wants, verdicts)
        samples.seconds["read"] += time.perf_counter() - began
        if verdicts.tolist().count(_TAKEN) == len(samples):
            return True
        self._forget(samples.numbers[verdicts >= _USELESS])
        if ((verdicts == _DAMAGED) & (errors != errno.ENOENT)).any():  # else it has been cleared
            self._warn_once(_IS_DAMAGED)
        return False

    def remember(self, samples: SampleTable) -> None:
        """Stores an entry for each newly known image. One without seek points still has a size."""
        is_known = (samples.file[:, 0] < 0) & (samples.size[:, 0] > 0) & (samples.status <= OPEN)
        if not is_known.any() or not self.is_storing:
            return
        is_new = (samples.is_walked > 0) | (samples.is_checked == CHECKED_NOW)
        is_new |= ~self._has(samples.numbers)
        if not len(rows := (is_known & is_new).nonzero()[0]):
            return
        began, sizes = time.perf_counter(), np.empty(len(rows), np.int64)
        if entries := self._engine.get().pack_entries(samples.table, samples.buffers, rows, sizes):
            self._add(samples.numbers[rows[sizes > 0]], entries, sizes[sizes > 0])
        samples.seconds["read"] += time.perf_counter() - began

    def _has(self, numbers: Integers) -> NDArray[np.bool_]:
        return np.asarray(self._sizes.take(self._slots.take(numbers)) > 0)

    def _find(self, numbers: Integers) -> tuple[LocalStorage, Integers]:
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

    def _forget(self, numbers: Integers) -> None:
        self._sizes[self._slots[numbers]] = 0

    def _add(self, numbers: Integers, entries: bytes, sizes: Integers) -> None:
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
        for path in index_folder.segments_of(self.stem):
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
                    self._warn_once(_IS_DAMAGED)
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
        index_folder.note_use(self.stem, self._data_folder, size)
        path = f"{self.stem}-{time.time_ns():016x}{secrets.token_hex(4)}"
        with open(path + KEYS, "xb", opener=privately) as file:
            file.write(_HEADER.pack(_MAGIC, VERSION))
        self._own, self._numbers[path], self._taken[path] = path, len(self._numbers), -1
        self._reopen()
