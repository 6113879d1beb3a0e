"""Defines what the pipeline and the loader know of a source."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ofpipe import _core
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._base.threads import PerProcess
from ofpipe._sources.samples import MACHINE_FAULTS, Integers, SampleTable
from ofpipe._storage.interface import Storage

if TYPE_CHECKING:  # decoding a single image should not have to import it
    from ofpipe._sources.cached_index import CachedIndex

CHUNK_BYTES = 32 << 20
ABSENT = -1
_CHUNKED_AT_ONCE = 4096
# A point takes 8 bytes, so they cost 3.1% of the scan at the most, whatever its quality.
SCAN_BYTES_PER_POINT = 256


class Column(NamedTuple):
    """Holds one field of some samples. A kind is a position in features.KINDS, or ABSENT."""

    kinds: Integers
    counts: Integers
    values: dict[int, Any]  # end to end, by kind; all integers stand under int64
    causes: dict[int, str]  # why each absent one is, unless its sample had failed before
    # Where all samples agree, these two spare a look at each.
    common_kind: int = ABSENT  # of all values; 0 if there are none
    common_count: int = ABSENT


class Needs(NamedTuple):
    """Says what a source is asked for. One that reads an image may find its seek points too."""

    whole: bool = True  # else samples with seek points may stay in their files
    images: bool = True
    seek_points: bool = False
    orientation: bool = False

    @property
    def uses_index(self) -> bool:
        return self.images and (self.seek_points or not self.whole)

    def seek_point_search(self) -> "_core.native.SeekPointSearch":
        spacing = SCAN_BYTES_PER_POINT if self.seek_points else 0
        return _core.native.SeekPointSearch(spacing, min(limits.max_image_pixels, 2**31 - 1))


class Source(ABC):
    """Turns sample numbers into a SampleTable. Several threads may call it at once."""

    @abstractmethod
    def locate(self, numbers: Integers, needs: Needs) -> SampleTable:
        """Finds the samples, with all that an index knows of their images."""

    def lengths(self, numbers: Integers) -> Integers:
        """Returns how many bytes it takes to read each sample."""
        return np.zeros_like(numbers)

    def remember(self, samples: SampleTable) -> None:  # noqa: B027
        """Gets its samples back once their images are known, and may keep what was found out."""

    def columns(self, samples: SampleTable, keys: Sequence[str]) -> list[Column]:
        """Returns those fields of the samples that `have_fields`. The image is a field too."""
        raise NotImplementedError

    @abstractmethod
    def _named(self, samples: SampleTable, i: int, cause: str) -> DataError:
        """Returns an error that names the sample in row `i`."""

    def error(self, samples: SampleTable, i: int) -> DataError:
        """Returns the error of a row that has failed."""
        error = self._named(samples, i, samples.cause(i))
        if samples.status[i] not in MACHINE_FAULTS:
            return error
        return MachineError(
            error.cause, part=error.part, record=error.record, filename=error.filename
        )

    def chunks(
        self, numbers: Integers, at_least: int = 1, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[slice]:
        """Cuts `numbers` into runs of up to `chunk_bytes`, but of `at_least` samples each."""
        lengths = self.lengths(numbers)
        if len(lengths) and sum(lengths.tolist()) <= chunk_bytes:
            yield slice(0, len(lengths))
            return
        ends, start = lengths.cumsum(), 0
        while start < len(numbers):
            fitting = ends.searchsorted(chunk_bytes + (ends[start - 1] if start else 0), "right")
            end = max(int(fitting), start + at_least, start + 1)
            yield slice(start, min(end, len(ends)))
            start = end

    def all_chunks(self, numbers: Integers, at_least: int, chunk_bytes: int) -> Iterator[Integers]:
        """Yields the numbers in such chunks, and asks for their lengths only as it gets to them."""
        for start in range(0, len(numbers), _CHUNKED_AT_ONCE):
            some = numbers[start : start + _CHUNKED_AT_ONCE]
            yield from (some[chunk] for chunk in self.chunks(some, at_least, chunk_bytes))


class StoredSource(Source):
    """Adds what a loader needs to run epochs over a source."""

    dataset: Any  # what `loader.dataset` gives
    name: str
    size: int  # in bytes
    first_samples: Integers  # of each file, then the number of samples
    storage: Storage | None = None  # with it, `spans` and `lengths`, a loader reads ahead
    has_fields = False
    is_local = True
    is_cached = False
    _index: "PerProcess[CachedIndex] | None" = None

    @property
    def index(self) -> "CachedIndex | None":
        """Returns the index that loading makes, if the source has one."""
        return self._index.get() if self._index else None

    def __len__(self) -> int:
        return int(self.first_samples[-1])

    @abstractmethod
    def fingerprint(self) -> str:
        """Returns text that identifies the data, wherever it lies and with or without an index."""

    def fits(self, fingerprint: str) -> bool:
        """Tells whether a state with this fingerprint is of the same samples."""
        return fingerprint == self.fingerprint()

    def spans(self, numbers: Integers) -> Integers:
        """Returns all spans of `storage` that these samples will be read from."""
        raise NotImplementedError

    def remember(self, samples: SampleTable) -> None:
        if index := self.index:
            index.remember(samples)

    def forget_changed(self, numbers: Integers) -> None:
        """Drops outdated index entries, for callers that take sizes and never read the bytes."""
        if index := self.index:
            index.forget_changed(numbers, self._change_times)

    def _change_times(self, numbers: Integers) -> Integers:
        """Returns when each sample's file last changed, in nanoseconds."""
        raise NotImplementedError

    def store_index_in(self, folder: Path) -> None:
        """Lets the source keep in this folder what it is told to `remember`."""

    def keep_index(self, most_bytes: int) -> None:
        """Lets index files stay in up to this much memory, since whole epochs will be read."""
