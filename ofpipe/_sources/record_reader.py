"""Reads OFRecord records and their index entries into a table of samples, and checks them."""

import time
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.checksums import OF_SEALED, checksum
from ofpipe._base.limits import limits
from ofpipe._base.memory import BufferPool
from ofpipe._records import index
from ofpipe._records.framing import LENGTH, too_long
from ofpipe._sources.interface import Needs
from ofpipe._sources.samples import Integers, SampleTable, Status, indices_of
from ofpipe._storage.interface import FILE_ENDS, Storage


@dataclass
class RecordReader:
    storage: Storage
    engine: _core.Engine | None
    is_indexed: NDArray[np.bool_]  # by part: whether its index is for the wanted image
    largest_record: int
    buffers: BufferPool = field(default_factory=lambda: BufferPool(kept=4))

    def read(
        self, samples: SampleTable, spans: Integers, needs: Needs, key: bytes | None
    ) -> list[int]:
        """Reads the catalog's `spans`, and returns the rows whose image is yet to be found.

        A sample that stays in its file and has a useless entry stays open without seek points,
        and the pipeline asks for it again.
        """
        for i in self.too_long(spans):
            samples.fail(i, too_long(int(spans[i, 0, 2]) - LENGTH.size))
            spans[i, :, 2] = 0
        began, table, buffers = time.perf_counter(), samples.table, samples.buffers
        flat = spans.reshape(-1, 3)
        samples.files = files = self.storage.files_for(flat) if self.engine else None
        results = np.empty((2, len(flat)), np.int64)  # the error and the checksum of each span
        if files:
            size = _core.native.choose_reads(table, spans, self.is_indexed, needs.whole)
            buffers.append(self.buffers.take(size))
        elif self.engine and (received := self.storage.read_apart(flat)):
            buffers += received
            results[0] = 0
        else:
            memory, results[0] = self.storage.read(flat)
            buffers.append(memory)
        samples.seconds["read"] += time.perf_counter() - began
        if self.engine:
            search = needs.seek_point_search()
            bad, imageless, reading, decoding = self.engine.get().take_records(
                table, buffers, spans, self.is_indexed, files, results, key, search
            )
            samples.seconds["read"] += reading
            samples.seconds["decode"] += decoding
        else:
            read = indices_of(samples.open_in_memory())
            bad = [i for i in read if not self._take_row(samples, i, spans, results)]
            imageless = [i for i in read if samples.image[i, 0] < 0 and i not in bad]
        for i in bad:
            _fail(samples, i, results[:, 2 * i : 2 * i + 2], has_entry=spans[i, 1, 2] > 0)
        return imageless

    def too_long(self, spans: Integers) -> list[int]:
        """Returns the rows of the records that are over the limit, and must not be read."""
        most = limits.max_record_bytes + LENGTH.size
        return indices_of(spans[:, 0, 2] > most) if self.largest_record > most else []

    def _take_row(self, samples: SampleTable, i: int, spans: Integers, results: Integers) -> bool:
        """Fills a row as the core's `take_records` does, and tells whether the record is sound."""
        (file, _, length), (_, _, entry_size) = spans[i].tolist()
        memory, start = samples.buffers[0], int(spans[:i, :, 2].sum())
        record_and_entry = np.split(memory[start : start + length + entry_size], [length])
        results[1, 2 * i : 2 * i + 2] = [checksum(each.tobytes()) for each in record_and_entry]
        errors, (of_record, seal) = results[:, 2 * i : 2 * i + 2].tolist()
        if not errors[0]:
            samples.data[i] = 0, start, length
        if any(errors) or (entry_size and seal != OF_SEALED):
            return False
        if not entry_size:
            return bool(LENGTH.unpack_from(memory, start)[0] == length - LENGTH.size)
        entry = index.ENTRY.unpack_from(memory, start + length)
        cut, first, end, width, height, orientation = entry[1:7]
        if self.is_indexed[file >> 1] and LENGTH.size <= cut <= first < end <= length:
            samples.cut[i], samples.image[i] = cut, (0, start + first, end - first)
            if 0 < width * height < 2**31 and 1 <= orientation <= 8:
                samples.size[i], samples.orientation[i] = (width, height), orientation
                samples.is_checked[i] = True
                points = start + length + index.ENTRY.size, entry_size - index.BARE_ENTRY
                samples.seek_points[i] = 0, *points
        return bool(entry[0] == of_record)


def _fail(samples: SampleTable, i: int, results: Integers, has_entry: bool) -> None:
    """Sets a row's status to what the errors and checksums of its record and entry show."""
    (record_error, entry_error), (_, seal) = results.tolist()
    if error := record_error or entry_error:
        status = Status.FILE_ENDS if error == FILE_ENDS else Status.UNREADABLE
        samples.status[i], samples.error[i] = status, error
        if not record_error:
            samples.fail(i, f"its index file: {samples.cause(i)}", status)
    elif has_entry:
        samples.status[i] = Status.WRONG_CHECKSUM if seal == OF_SEALED else Status.DAMAGED_ENTRY
    else:
        samples.fail(i, "corrupt: the part has changed since it was opened", Status.WRONG_CHECKSUM)
