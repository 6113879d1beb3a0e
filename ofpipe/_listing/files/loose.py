"""Numbered files, and the kind that lies loose on a disk."""

import errno
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.files.unreadable import machine_error
from ofpipe._listing.texts import Texts

T = TypeVar("T")
Integers = NDArray[np.int64]

_WRONG_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_DETOUR = re.compile(r"/\.{0,2}/")


class Status(NamedTuple):
    size: int = 0
    version: int = 0  # changes when the file does
    fault: str | None = None


class Files(ABC):
    """A member is a position in `names`. Methods may be called from several threads at once."""

    names: Texts

    @abstractmethod
    def status(self, member: int) -> Status: ...

    @abstractmethod
    def read(self, member: int) -> bytes:
        """Reads a member that is not streamed, and whose status has no fault."""

    @abstractmethod
    def error(self, member: int, cause: str) -> DataError: ...

    def path(self, member: int) -> str:
        """Gives it as the user would write it."""
        return str(self.names[member])

    def is_streamed(self, member: int | None) -> bool:
        """Tells whether it, or for None any, can only be read from the start, as `stream` does."""
        return False

    def stream(self, members: Sequence[int]) -> Iterator[tuple[int, Callable[[], bytes]]]:
        """Gives each one's position among `members` and what reads it, in the quickest order."""
        raise NotImplementedError


class LooseFiles(Files):
    """Each path is `prefix` and a name."""

    def __init__(self, prefix: str, names: Texts) -> None:
        self.prefix, self.names = prefix, names
        self.folder = prefix if os.path.isabs(prefix) else os.path.join(os.getcwd(), prefix)

    @classmethod
    def of(cls, paths: Sequence[str]) -> "LooseFiles":
        """Takes the folder that all share as the prefix."""
        start = os.path.commonprefix([min(paths), max(paths)]).rfind("/") + 1  # noqa: RUF071
        names = [path[start:] for path in paths]
        # Below that folder, a step such as ./ or ../ would be taken for a class.
        if _DETOUR.search("".join(f"/{name}\0" for name in names)):
            return cls.of(_absolute(paths))
        return cls(paths[0][:start], Texts.of(names))

    def status(self, member: int) -> Status:
        return file_status(self.folder + self.names[member])

    def read(self, member: int) -> bytes:
        return read_file(self.folder + self.names[member])

    def error(self, member: int, cause: str) -> DataError:
        return DataError(cause, filename=self.path(member))

    def path(self, member: int) -> str:
        return f"{self.prefix}{self.names[member]}"

    def renamed(self, folder: str, names: Iterable[str]) -> Iterator[str]:
        """Gives the names that the files of another folder would have among these."""
        start = os.path.relpath(os.path.realpath(folder), os.path.realpath(self.folder))
        return (os.path.normpath(f"{start}/{name}") for name in names)


def _absolute(paths: Sequence[str]) -> list[str]:
    """Does as os.path.abspath, but follows the link in link/.. as the system does."""

    @cache
    def direct(folder: str) -> str:
        plain = os.path.abspath(folder)
        if ".." in folder and os.path.realpath(plain) != (real := os.path.realpath(folder)):
            return real
        return "/" + plain.lstrip("/")

    return [os.path.join(direct(folder), name) for folder, name in map(os.path.split, paths)]


def _unless_misnamed(look: Callable[[str], T], path: str) -> T | str:
    """Gives the result, or why there is no such file. Any other failure is the machine's."""
    try:
        return look(path)
    except UnicodeEncodeError as error:
        if error.encoding == "utf-8":  # then no locale has that name
            return str(error)
        cause = f"its name cannot be written in {error.encoding}: set PYTHONUTF8=1"
        raise MachineError(cause, part=path) from error
    except ValueError as error:
        return str(error)
    except OSError as error:
        if error.errno not in _WRONG_NAME:
            raise machine_error(error, path) from error
        return str(error.strerror)


def is_file(path: str) -> bool:
    status = _unless_misnamed(os.stat, path)
    return not isinstance(status, str) and stat.S_ISREG(status.st_mode)


def names_in(folder: str) -> list[str]:
    found = _unless_misnamed(os.listdir, folder or ".")
    return [] if isinstance(found, str) else found


def file_status(path: str) -> Status:
    if isinstance(status := _unless_misnamed(os.stat, path), str):
        return Status(fault=f"cannot be read: {status}")
    fault = None
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
        fault = "not an image: it is no regular file"
    elif status.st_size > limits.max_record_bytes:
        fault = limits.refusal("max_record_bytes", f"the file has {status.st_size:,} bytes")
    return Status(status.st_size, status.st_mtime_ns, fault)


def read_file(path: str) -> bytes:
    """Reads a file whose status had no fault, so any failure now is the machine's."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise machine_error(error, path) from error
