"""The index that makes itself: what loading finds out about images serves later epochs and runs."""

import errno
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ofpipe import _core
from ofpipe._base.limits import limits
from ofpipe._base.threads import PerProcess
from ofpipe._records.index import BARE_ENTRY
from ofpipe._sources.index_folder import StoredIndex, stem_for, stored_indexes
from ofpipe._sources.index_segments import Keys, Segments
from ofpipe._sources.interface import Needs
from ofpipe._sources.samples import CHECKED_NOW, OPEN, Integers, SampleTable

_TAKEN, _USELESS, _DAMAGED = 1, 2, 3  # the core's verdicts
_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time can lag
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def keys_of(names: bytes, files: Integers | None = None, places: Integers | None = None) -> Keys:
    """A sample is known by the name of its file and its place there, wherever it is in a dataset.

    Each of the `names` ends in a zero byte. Without `files`, each file is one sample.
    """
    hashes = np.empty(names.count(0), np.uint64)
    _core.native.hash_names(names, hashes)
    hashes = hashes if files is None else hashes[files]
    return hashes if places is None else hashes + places.astype(np.uint64) * _MIXER


class CachedIndex:
    """An entry never gives a wrong pixel: it holds the checksum of the bytes that it is for."""

    def __init__(
        self,
        engine: _core.Engine,
        folder: Path,
        data_folder: str,
        data_size: int,
        keys: Callable[[], Keys],
    ) -> None:
        self._engine = engine
        data_folder = os.path.realpath(data_folder)
        self.stem = stem_for(folder, data_folder)
        self._segments = PerProcess(partial(Segments, self.stem, data_folder, data_size, keys))
        self._segments.get()  # in this thread it reuses the memory that the listing has freed

    @property
    def is_storing(self) -> bool:
        return self._segments.get().is_storing

    def count(self, numbers: Integers) -> int:
        """How many of these samples have an entry."""
        return int(self._segments.get().has(numbers).sum())

    @property
    def stored(self) -> StoredIndex:
        """Its files, which other data in the same folder shares."""
        own = (index for index in stored_indexes(self.stem.parent) if index.stem == self.stem)
        return next(own, StoredIndex(self.stem))

    def forget_changed(self, numbers: Integers, times_of: Callable[[Integers], Integers]) -> None:
        """Drops the entries that may be older than the last change of their file."""
        segments = self._segments.get()
        known = numbers[segments.has(numbers)]
        segments.forget(known[times_of(known) + _CLOCK_TICK > segments.start_times(known)])

    def leave_in_files(self, samples: SampleTable, spans: Integers, needs: Needs) -> bool:
        """Those that have an entry, whose checksum the back end compares. True if that is all."""
        return self._take_entries(samples, spans[:, 2], spans, needs)

    def apply(self, samples: SampleTable, needs: Needs) -> None:
        """To samples in memory."""
        self._take_entries(samples, samples.data[:, 2], None, needs)

    def _take_entries(
        self, samples: SampleTable, lengths: Integers, places: Integers | None, needs: Needs
    ) -> bool:
        began, segments = time.perf_counter(), self._segments.get()
        storage, entries = segments.find(samples.numbers)
        sizes = entries[:, 2]
        if not sizes.any():
            return False
        # A damaged key may claim any size.
        if (too_long := sizes > lengths + BARE_ENTRY + 8).any():
            segments.forget(samples.numbers[too_long])
            sizes[too_long] = 0
        memory, errors = storage.read(entries)
        if errors.any():  # reused memory may still hold the entry, and the index would not heal
            memory[(errors != 0).repeat(sizes)] = 0
        samples.buffers.append(memory)
        verdicts = np.empty(len(samples), np.int8)
        wants = needs.seek_points, needs.orientation, min(limits.max_image_pixels, 2**31 - 1)
        self._engine.get().take_entries(
            samples.table, samples.buffers, entries, places, *wants, verdicts
        )
        samples.seconds["read"] += time.perf_counter() - began
        if verdicts.tolist().count(_TAKEN) == len(samples):
            return True
        segments.forget(samples.numbers[verdicts >= _USELESS])
        if ((verdicts == _DAMAGED) & (errors != errno.ENOENT)).any():  # else it has been cleared
            segments.report_damage()
        return False

    def remember(self, samples: SampleTable) -> None:
        """An image without seek points gets an entry too, which has its size."""
        is_known = (samples.file[:, 0] < 0) & (samples.size[:, 0] > 0) & (samples.status <= OPEN)
        if not is_known.any() or not (segments := self._segments.get()).is_storing:
            return
        is_news = (samples.is_walked > 0) | (samples.is_checked == CHECKED_NOW)
        is_news |= ~segments.has(samples.numbers)
        if not len(rows := (is_known & is_news).nonzero()[0]):
            return
        began, sizes = time.perf_counter(), np.empty(len(rows), np.int64)
        if entries := self._engine.get().pack_entries(samples.table, samples.buffers, rows, sizes):
            segments.add(samples.numbers[rows[sizes > 0]], entries, sizes[sizes > 0])
        samples.seconds["read"] += time.perf_counter() - began
