"""Storage for files on a local or mounted disk."""

import errno
import os
import resource
import time
from functools import partial

import numpy as np

from ofpipe import _core
from ofpipe._base.threads import PerProcess
from ofpipe._storage.interface import FILE_ENDS, Fetched, Integers, Storage, joined

_MOST_DESCRIPTORS = 1 << 15


class LocalStorage(Storage):
    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._files = PerProcess(partial(_file_set, paths))

    @property
    def files(self) -> "_core.native.FileSet | None":
        return None if _core.missing_reason else self._files.get()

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
        fetched = joined(pieces, began)
        fetched.results[0] = errors
        return fetched


def _file_set(paths: list[str]) -> "_core.native.FileSet":
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if not 0 <= allowed <= _MOST_DESCRIPTORS:
        allowed = _MOST_DESCRIPTORS
    return _core.native.FileSet([os.fsencode(path) for path in paths], allowed)
