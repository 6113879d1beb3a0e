"""Storage for files on a local or mounted disk."""

import errno
import os
import resource
import time
from functools import partial

import numpy as np

from ofpipe import _core
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import PerProcess
from ofpipe._storage.interface import FILE_ENDS, Fetched, Integers, Storage, joined

_MOST_DESCRIPTORS = 1 << 15


def local_storage(paths: list[str], engine: _core.Engine | None) -> Storage:
    return _NativeStorage(paths, engine) if engine else _PlainStorage(paths)


class _NativeStorage(Storage):
    """Reads and checksums a whole batch without the GIL."""

    def __init__(self, paths: list[str], engine: _core.Engine) -> None:
        self._engine = engine
        self._files = PerProcess(partial(_file_set, paths))
        self._buffers = BufferPool(kept=4)

    @property
    def files(self) -> "_core.native.FileSet":
        return self._files.get()

    def read(self, spans: Integers) -> Fetched:
        ends = spans[:, 2].cumsum()
        starts, memory = ends - spans[:, 2], self._buffers.take(int(ends[-1]))
        results = np.empty((2, len(spans)), np.int64)
        seconds = self._engine.get().read(self.files, spans, starts, memory, results)
        return Fetched(memory.data, starts, results[0], results[1], seconds)


class _PlainStorage(Storage):
    def __init__(self, paths: list[str]) -> None:
        self._paths = paths

    def read(self, spans: Integers) -> Fetched:
        began, pieces, errors = time.perf_counter(), [], np.zeros(len(spans), np.int64)
        for i, (file, offset, length) in enumerate(spans.tolist()):
            data = b""
            try:
                if length:
                    with open(self._paths[file], "rb") as stream:
                        stream.seek(offset)
                        data = stream.read(length)
                errors[i] = FILE_ENDS if len(data) < length else 0
            except OSError as error:
                errors[i] = error.errno or errno.EIO
            pieces.append(data.ljust(length, b"\0"))
        return joined(pieces, began)._replace(errors=errors)


def _file_set(paths: list[str]) -> "_core.native.FileSet":
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if not 0 <= allowed <= _MOST_DESCRIPTORS:
        allowed = _MOST_DESCRIPTORS
    return _core.native.FileSet([os.fsencode(path) for path in paths], allowed)
