"""Byte ranges of numbered files, one request each, from any fsspec file system."""

import pickle
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from fsspec.implementations.local import LocalFileSystem

from ofpipe._base.errors import MachineError
from ofpipe._base.threads import PerProcess
from ofpipe._storage.retry import with_retries


class File(NamedTuple):
    name: str
    path: str
    size: int
    version: str


class RangeSource(Protocol):
    files: Sequence[File]

    def read(self, file: int, start: int, end: int) -> bytes:
        """Exactly those bytes, or a MachineError."""


class FileSystemRanges:
    def __init__(self, files: Sequence[File], filesystems: list[Any], retries: int) -> None:
        self.files, self._retries = files, retries
        # Clients of object stores do not survive a fork; unpickling makes new ones.
        self._filesystems = PerProcess(partial(_reopened, filesystems))

    def read(self, file: int, start: int, end: int) -> bytes:
        name, path = self.files[file][:2]
        filesystem = self._filesystems.get()[file]

        def request() -> bytes:
            data = bytes(filesystem.cat_file(path, start=start, end=end))
            if len(data) != end - start:
                raise OSError(f"got {len(data):,} of {end - start:,} bytes; is the file truncated?")
            return data

        try:
            return with_retries(
                request, 0 if isinstance(filesystem, LocalFileSystem) else self._retries, name
            )
        except OSError as error:
            raise MachineError(
                f"cannot be read: {type(error).__name__}: {error}", part=name
            ) from error


def _reopened(filesystems: list[Any]) -> list[Any]:
    copies = {id(old): old for old in filesystems}
    for key, old in copies.items():
        if old.async_impl:
            copies[key] = pickle.loads(pickle.dumps(old))
    return [copies[id(old)] for old in filesystems]
