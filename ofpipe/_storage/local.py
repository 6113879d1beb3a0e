"""Reads many byte ranges of the catalog's files at once."""

import os
import resource
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import PerProcess
from ofpipe._records.index import checksum
from ofpipe._records.parts import Part

ENDS_EARLY = "truncated: the file ends before the record does"


class Fetched(NamedTuple):
    pieces: list[memoryview]
    checksums: list[int]
    failures: dict[int, str]  # by position


class Storage(ABC):
    @abstractmethod
    def fetch(self, spans: NDArray[np.int64]) -> Fetched:
        """Reads rows of (file, offset, length)."""

    def expect(self, spans: NDArray[np.int64]) -> None:  # noqa: B027
        """A hint that these will be fetched soon."""


def file_paths(parts: Sequence[Part]) -> list[str]:
    return [path for part in parts for path in (part.path, part.index_path)]


def local_storage(parts: Sequence[Part], engine: _core.Engine | None) -> Storage:
    return NativeStorage(parts, engine) if engine else _PlainStorage(parts)


class NativeStorage(Storage):
    """Reads and checksums a whole batch without the GIL."""

    def __init__(self, parts: Sequence[Part], engine: _core.Engine) -> None:
        self._engine = engine
        self._files = PerProcess(partial(_open_files, file_paths(parts)))
        self._buffers = BufferPool(kept=4)

    @property
    def files(self) -> "_core.native.FileSet":
        return self._files.get()

    def read(
        self, spans: NDArray[np.int64], spare: int = 0
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]:
        """The spans end to end before `spare` more bytes; their starts; their (error, checksum)."""
        table = np.empty((len(spans), 4), np.int64)
        table[:, :3] = spans
        ends = spans[:, 2].cumsum()
        table[:, 3] = ends - spans[:, 2]
        memory = self._buffers.take(int(ends[-1]) + spare)
        results = np.empty((len(spans), 2), np.int64)
        self._engine.get().read(self.files, table, memory, results)
        return memory, table[:, 3], results

    def fetch(self, spans: NDArray[np.int64]) -> Fetched:
        memory, starts, results = self.read(spans)
        errors, checksums = results.T.tolist()
        failures = {
            i: ENDS_EARLY if error < 0 else _unreadable(error)
            for i, error in enumerate(errors)
            if error
        }
        view = memory.data
        bounds = zip(starts.tolist(), (starts + spans[:, 2]).tolist(), strict=True)
        return Fetched([view[start:end] for start, end in bounds], checksums, failures)


class _PlainStorage(Storage):
    def __init__(self, parts: Sequence[Part]) -> None:
        self._paths = file_paths(parts)

    def fetch(self, spans: NDArray[np.int64]) -> Fetched:
        fetched = Fetched([], [], {})
        for i, (file, offset, length) in enumerate(spans.tolist()):
            data = b""
            try:
                if length:
                    with open(self._paths[file], "rb") as stream:
                        stream.seek(offset)
                        data = stream.read(length)
                if len(data) < length:
                    fetched.failures[i] = ENDS_EARLY
            except OSError as error:
                fetched.failures[i] = _unreadable(error.errno or 0)
            fetched.pieces.append(memoryview(data))
            fetched.checksums.append(checksum(data))
        return fetched


def _open_files(paths: list[str]) -> "_core.native.FileSet":
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    share = 4096 if allowed == resource.RLIM_INFINITY else min(allowed // 4, 4096)
    return _core.native.FileSet([os.fsencode(path) for path in paths], share)


def _unreadable(errno: int) -> str:
    return f"cannot be read: {os.strerror(errno)}"
