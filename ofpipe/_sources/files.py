"""The source for images that are loaded where they lie, as files or as members of archives."""

import os
import time
from pathlib import Path

import numpy as np

from ofpipe import _core
from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.memory import BufferPool
from ofpipe._sources.cached_index import CachedIndex
from ofpipe._sources.interface import Needs, StoredSource
from ofpipe._sources.pieces import SHRUNK, Pieces
from ofpipe._sources.samples import Integers, Samples, Status, indices_of
from ofpipe._storage.interface import FILE_ENDS

_MEASURED = 64  # so many samples tell the size of all


class FileSource(StoredSource):
    """`images` has the piece of each sample, unless each has that of its own number."""

    def __init__(
        self, pieces: Pieces, images: Integers | None, count: int, engine: _core.Engine | None
    ) -> None:
        self._pieces, self._images, self._engine = pieces, images, engine
        self.dataset, self.name = pieces.paths, pieces.paths.prefix or os.curdir
        self.storage, self.first_samples = pieces.storage, np.array([0, count])
        some = np.linspace(0, count - 1, min(count, _MEASURED)).astype(np.int64)
        self.size = int(self.lengths(some).mean() * count) if count else 0
        self._buffers = BufferPool(kept=4)

    def store_index_in(self, folder: Path) -> None:
        if self._engine and len(self):
            data_folder, keys = self._pieces.paths.folder, self._pieces.keys(self._images)
            self.index = CachedIndex(self._engine, folder, data_folder, self.size, keys)

    def fingerprint(self) -> str:
        return f"{len(self)} files, fingerprint {checksum(self._pieces.paths.names):08x}"

    def _pieces_of(self, numbers: Integers) -> Integers:
        return numbers if self._images is None else self._images.take(numbers)

    def lengths(self, numbers: Integers) -> Integers:
        return self._pieces.spans(self._pieces_of(numbers))[:, 2]

    def spans(self, numbers: Integers) -> Integers:
        return self._pieces.spans(self._pieces_of(numbers))

    def locate(self, numbers: Integers, needs: Needs) -> Samples:
        samples, pieces = self._new_samples(numbers), self._pieces_of(numbers)
        index = self.index if needs.uses_index else None
        may_stay = not needs.whole and not self._pieces.is_compressed
        if index and may_stay:
            spans = self._pieces.spans(pieces)
            samples.files = self._pieces.storage.files_for(spans)
            if index.leave_in_files(samples, spans, needs):
                return samples
        is_applied = index is not None and not may_stay
        self._read(samples, pieces, None if is_applied or self._pieces.is_compressed else needs)
        if index and is_applied:
            index.apply(samples, needs)
        return samples

    def _new_samples(self, numbers: Integers) -> Samples:
        return Samples(numbers)

    def remember(self, samples: Samples) -> None:
        if self.index:
            self.index.remember(samples)

    def _read(self, samples: Samples, pieces: Integers, surveyed: Needs | None) -> None:
        """Those that have not been left in their files."""
        began, rows = time.perf_counter(), samples.open_in_memory().nonzero()[0]
        spans = np.zeros((len(samples), 3), np.int64)
        spans[rows], faults = self._pieces.checked_spans(pieces[rows])
        for i, fault in faults.items():
            fail(samples, int(rows[i]), fault)
        sizes, storage = spans[rows, 2], self._pieces.storage
        places = np.column_stack([0 * sizes + len(samples.buffers), sizes.cumsum() - sizes, sizes])
        samples.data[rows] = samples.image[rows] = places
        if self._engine and (files := storage.files_for(spans)):
            samples.buffers.append(self._buffers.take(int(sizes.sum())))
            samples.seconds["read"] += time.perf_counter() - began
            survey = surveyed.survey() if surveyed and surveyed.images else None
            reading, decoding = self._engine.get().read_images(
                samples.table, samples.buffers, spans, files, survey
            )
            samples.seconds["decode"] += decoding
        else:
            memory, samples.error[:] = storage.read(spans)
            samples.buffers.append(memory)
            samples.status[samples.error > 0] = Status.UNREADABLE
            reading = time.perf_counter() - began
        samples.seconds["read"] += reading
        for i in indices_of(samples.error == FILE_ENDS):
            samples.fail(i, SHRUNK, Status.UNREADABLE)
        if self._pieces.is_packed:
            self._unpack(samples, pieces)

    def _unpack(self, samples: Samples, pieces: Integers) -> None:
        began = time.perf_counter()
        for i in indices_of(samples.open_in_memory()):
            try:
                data = self._pieces.unpack(int(pieces[i]), samples.bytes_of(samples.data[i]))
                samples.data[i] = samples.image[i] = samples.add_buffer(data)
            except DataError as error:
                fail(samples, i, error)
        samples.seconds["read"] += time.perf_counter() - began

    def _named(self, samples: Samples, i: int, cause: str) -> DataError:
        return self._pieces.error(int(self._pieces_of(samples.numbers[i : i + 1])[0]), cause)


def fail(samples: Samples, i: int, error: DataError) -> None:
    status = Status.UNREADABLE if isinstance(error, MachineError) else Status.BAD_DATA
    samples.fail(i, error.cause, status)
