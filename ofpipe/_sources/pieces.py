"""Numbered pieces of bytes that lie in local files: whole files, or the members of archives."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.encoded import Buffer
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.files import file_status
from ofpipe._sources.cached_index import keys_of
from ofpipe._sources.index_segments import Keys
from ofpipe._sources.paths import Paths
from ofpipe._sources.samples import Integers, indices_of
from ofpipe._storage.interface import FILE_ENDS
from ofpipe._storage.local import LocalStorage

Faults = dict[int, DataError]  # by position among the pieces asked for; only their causes count

SHRUNK = "cannot be read: the file has become shorter just now"
_MOST_BYTES = 2**32 - 1


class Pieces(ABC):
    paths: Paths
    storage: LocalStorage
    is_packed = False  # the bytes of a span must go through `unpack`
    is_compressed = False  # that changes the bytes of some image

    @abstractmethod
    def spans(self, pieces: Integers) -> Integers:
        """As they were last seen. One that cannot be read has the length 0."""

    @abstractmethod
    def checked_spans(self, pieces: Integers) -> tuple[Integers, Faults]:
        """As they are now, for pieces that are about to be read with no checksum to go by."""

    @abstractmethod
    def keys(self, pieces: Integers | None) -> Callable[[], Keys]:
        """What makes the index's keys for those pieces, or for all. It can be pickled."""

    @abstractmethod
    def name(self, piece: int) -> str: ...

    @abstractmethod
    def error(self, piece: int, cause: str) -> DataError: ...

    def unpack(self, piece: int, stored: Buffer) -> Buffer:
        """Raises DataError."""
        return stored

    def read(self, pieces: Integers) -> tuple[list[bytes], Faults]:
        """The bytes of one that has a fault mean nothing."""
        spans, faults = self.checked_spans(pieces)
        memory, errors = self.storage.read(spans)
        view, ends = memory.data, spans[:, 2].cumsum().tolist()
        found = [view[start:end].tobytes() for start, end in pairwise([0, *ends])]
        for i in indices_of(errors != 0):
            cause = (
                SHRUNK if errors[i] == FILE_ENDS else f"cannot be read: {os.strerror(errors[i])}"
            )
            faults[i] = MachineError(cause)
        for i, piece in enumerate(pieces.tolist() if self.is_packed else ()):
            try:
                found[i] = b"" if i in faults else bytes(self.unpack(piece, found[i]))
            except DataError as error:
                faults[i] = error
        return found, faults


class LooseFiles(Pieces):
    """A file is first looked at when it is wanted: a million looks at a network disk take long."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.storage = LocalStorage(paths.names, folder=os.fsencode(paths.folder))
        self._sizes = np.zeros(len(paths), np.uint32)  # 0 until it is known

    def spans(self, pieces: Integers) -> Integers:
        if not (sizes := self._sizes.take(pieces)).all():
            self._measure(pieces[sizes == 0])
            sizes = self._sizes.take(pieces)
        return _whole_files(pieces, sizes)

    def checked_spans(self, pieces: Integers) -> tuple[Integers, Faults]:
        sizes, faults = self._measure(pieces), Faults()
        for i in indices_of(sizes < 0):
            sizes[i] = 0
            try:
                size, _, fault = file_status(self.paths.folder + self.paths.name(int(pieces[i])))
            except MachineError as error:
                faults[i] = error
                continue
            if fault is None and size <= _MOST_BYTES:
                sizes[i] = size
            elif os.path.isdir(self.paths.folder):
                faults[i] = DataError(fault or f"the file has {size:,} bytes, which is too many")
            else:  # all files would be skipped, for a disk that is not mounted
                faults[i] = MachineError(f"{fault}; the folder {self.paths.folder} is missing")
        return _whole_files(pieces, sizes), faults

    def _measure(self, pieces: Integers) -> Integers:
        sizes, _ = self.paths.sizes_and_times(pieces)
        sizes[sizes > min(limits.max_record_bytes, _MOST_BYTES)] = -1
        self._sizes[pieces] = np.maximum(sizes, 0)
        return sizes

    def keys(self, pieces: Integers | None) -> Callable[[], Keys]:
        return partial(keys_of, self.paths.names, pieces)

    def name(self, piece: int) -> str:
        return self.paths.prefix + self.paths.name(piece)

    def error(self, piece: int, cause: str) -> DataError:
        return DataError(cause, filename=self.name(piece))


def _whole_files(files: Integers, sizes: NDArray[np.integer]) -> Integers:
    spans = np.zeros((len(files), 3), np.int64)
    spans[:, 0], spans[:, 2] = files, sizes
    return spans
