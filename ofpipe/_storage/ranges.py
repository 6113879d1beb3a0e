"""Byte ranges of a catalog's files, one request each, from any fsspec file system."""

import pickle
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from ofpipe._base.errors import DataError
from ofpipe._base.threads import PerProcess
from ofpipe._records.parts import Part
from ofpipe._storage.retry import with_retries


class File(NamedTuple):
    name: str
    path: str
    size: int
    version: str


class RangeSource(Protocol):
    files: Sequence[File]

    def read(self, file: int, start: int, end: int) -> bytes:
        """Exactly those bytes, or a DataError."""


class FileSystemRanges:
    def __init__(self, parts: Sequence[Part], retries: int) -> None:
        self._parts, self._retries = parts, retries
        # Clients of object stores do not survive a fork; unpickling makes new ones.
        self._filesystems = PerProcess(partial(_reopened, [part.filesystem for part in parts]))
        self.files: Sequence[File] = [
            file
            for part in parts
            for file in (
                File(part.name, part.path, part.size, part.version),
                File(part.index_name, part.index_path, part.index_size or 0, part.index_version),
            )
        ]

    def read(self, file: int, start: int, end: int) -> bytes:
        name, path = self.files[file][:2]
        filesystem = self._filesystems.get()[file // 2]

        def request() -> bytes:
            data = bytes(filesystem.cat_file(path, start=start, end=end))
            if len(data) != end - start:
                raise OSError(f"got {len(data):,} of {end - start:,} bytes; is the file truncated?")
            return data

        try:
            return with_retries(
                request, 0 if self._parts[file // 2].is_local else self._retries, name
            )
        except OSError as error:
            raise DataError(
                f"cannot be read: {type(error).__name__}: {error}", part=name
            ) from error


def _reopened(filesystems: list[Any]) -> list[Any]:
    copies = {id(old): old for old in filesystems}
    for key, old in copies.items():
        if old.async_impl:
            copies[key] = pickle.loads(pickle.dumps(old))
    return [copies[id(old)] for old in filesystems]
