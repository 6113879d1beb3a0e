"""Keeps what loading finds out about images, such as seek points, for later epochs and runs."""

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
from ofpipe._sources.samples import CHECKED_NOW, OPEN, Integers, SampleTable

_TAKEN, _USELESS, _DAMAGED = 1, 2, 3  # the core's verdicts
_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time can lag


class CachedIndex:
    """Moves index entries between a SampleTable and the index's files.

    An entry never gives a wrong pixel, since it holds the checksum of the bytes that it is for.
    """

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
        self._segments.get()  # made now, it reuses the memory that the listing has just freed

    @property
    def is_storing(self) -> bool:
        return self._segments.get().is_storing

    def count(self, numbers: Integers) -> int:
        """Returns how many of these samples have an entry."""
        return int(self._segments.get().has(numbers).sum())

    @property
    def stored(self) -> StoredIndex:
        """Returns its files, which other data in the same folder shares."""
        own = (index for index in stored_indexes(self.stem.parent) if index.stem == self.stem)
        return next(own, StoredIndex(self.stem))

    def forget_changed(self, numbers: Integers, times_of: Callable[[Integers], Integers]) -> None:
        """Drops the entries that may be older than the last change of their file."""
        segments = self._segments.get()
        known = numbers[segments.has(numbers)]
        segments.forget(known[times_of(known) + _CLOCK_TICK > segments.start_times(known)])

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
        lengths = (samples.data if spans is None else spans)[:, 2]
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
        wants = seek_points, orientation, min(limits.max_image_pixels, 2**31 - 1)
        engine = self._engine.get()
        engine.take_entries(samples.table, samples.buffers, entries, spans, *wants, verdicts)
        samples.seconds["read"] += time.perf_counter() - began
        if verdicts.tolist().count(_TAKEN) == len(samples):
            return True
        segments.forget(samples.numbers[verdicts >= _USELESS])
        if ((verdicts == _DAMAGED) & (errors != errno.ENOENT)).any():  # else it has been cleared
            segments.report_damage()
        return False

    def remember(self, samples: SampleTable) -> None:
        """Stores an entry for each newly known image. One without seek points still has a size."""
        is_known = (samples.file[:, 0] < 0) & (samples.size[:, 0] > 0) & (samples.status <= OPEN)
        if not is_known.any() or not (segments := self._segments.get()).is_storing:
            return
        is_new = (samples.is_walked > 0) | (samples.is_checked == CHECKED_NOW)
        is_new |= ~segments.has(samples.numbers)
        if not len(rows := (is_known & is_new).nonzero()[0]):
            return
        began, sizes = time.perf_counter(), np.empty(len(rows), np.int64)
        if entries := self._engine.get().pack_entries(samples.table, samples.buffers, rows, sizes):
            segments.add(samples.numbers[rows[sizes > 0]], entries, sizes[sizes > 0])
        samples.seconds["read"] += time.perf_counter() - began
