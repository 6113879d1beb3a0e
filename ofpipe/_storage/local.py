"""Reads spans of files on a local or mounted disk."""

import errno
import os
import resource
from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from ofpipe import _core
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import PerProcess, reasons_to_stop_waiting
from ofpipe._storage.interface import FILE_ENDS, BytesAndErrors, Hold, Integers, Storage

_MOST_DESCRIPTORS = 1 << 15

if not _core.missing_reason:
    reasons_to_stop_waiting.append(_core.native.abandon_reads)


class LocalStorage(Storage):
    """Reads through the core, which reads ahead on a slow disk. Without it, Python reads.

    Args:
        paths: As bytes, each path ends in a zero byte.
        page_size: Unless it is 0, the files are cut into pages, and the paths are those of pages.
        first_pages: It has the number of each file's first page, and then the count of pages.
        folder: It comes before each path. With it, no file is kept open, since there may be many.
    """

    def __init__(
        self,
        paths: Iterable[str] | bytes,
        page_size: int = 0,
        first_pages: Sequence[int] = (),
        folder: bytes = b"",
    ) -> None:
        if not isinstance(paths, bytes):
            joined = bytearray()  # no object per path, of which there may be millions
            for path in paths:
                joined += os.fsencode(path) + b"\0"
            paths = bytes(joined)
        self._paths, self._page_size, self._first_pages = paths, page_size, first_pages
        self._folder = folder
        self._kept: list[Integers] = []  # so that a forked or unpickled copy keeps them too
        self._buffers = BufferPool(kept=4)
        self.reopen()

    def reopen(self) -> None:
        """Lets go of all descriptors, and of what was read through them."""
        arguments = self._paths, self._page_size, self._first_pages, self._folder, self._kept
        self._files = PerProcess(partial(_file_set, *arguments))

    @property
    def is_slow(self) -> bool:
        return not _core.missing_reason and self._files.get().is_slow

    def files_for(self, spans: Integers) -> "_core.native.FileSet | None":
        return None if _core.missing_reason else self._files.get()

    def hold(self, spans: Integers) -> Hold:
        return _core.native.Hold(self._files.get(), spans)

    def fetch(self, spans: Integers) -> None:
        self._files.get().fetch(spans)

    def keep(self, files: Integers) -> None:
        self._kept.append(files)
        if not _core.missing_reason:
            self._files.get().keep(files)

    def read(self, spans: Integers) -> BytesAndErrors:
        memory, errors = self._buffers.take(int(spans[:, 2].sum())), np.zeros(len(spans), np.int64)
        if files := self.files_for(spans):
            files.read(spans, memory, errors)
            return memory, errors
        rest = memory.data
        for i, (file, offset, length) in enumerate(spans.tolist()):
            errors[i], rest = self._read_span(file, offset, rest[:length]), rest[length:]
        return memory, errors

    def _read_span(self, file: int, offset: int, out: memoryview) -> int:
        """Fills `out` without the core, and returns 0, an errno or FILE_ENDS."""
        while out:
            path, start, length = file, offset, len(out)
            if self._page_size:
                page, start = divmod(offset, self._page_size)
                path, length = self._first_pages[file] + page, min(length, self._page_size - start)
            name = self._paths[self._path_starts[path] : self._path_starts[path + 1] - 1]
            try:
                with open(self._folder + name, "rb") as stream:
                    stream.seek(start)
                    if stream.readinto(out[:length]) < length:
                        return FILE_ENDS
            except OSError as error:
                return error.errno or errno.EIO
            offset, out = offset + length, out[length:]
        return 0

    @cached_property
    def _path_starts(self) -> Integers:
        return np.append(0, np.flatnonzero(np.frombuffer(self._paths, np.uint8) == 0) + 1)


def _file_set(
    paths: bytes, page_size: int, first_pages: Sequence[int], folder: bytes, kept: list[Integers]
) -> "_core.native.FileSet":
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if not 0 <= allowed <= _MOST_DESCRIPTORS:
        allowed = _MOST_DESCRIPTORS
    files = _core.native.FileSet(paths, allowed, page_size, first_pages, folder)
    for spans in kept:
        files.keep(spans)
    return files
