"""Reads files by number. This is the interface, and its version for plain files on a disk."""

import errno
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import machine_error

T = TypeVar("T")

_WRONG_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_DETOUR = re.compile(r"/\.{0,2}/")


class FileStatus(NamedTuple):
    size: int = 0
    version: int = 0  # changes when the file does
    fault: str | None = None  # why it cannot be read


class FileSet(ABC):
    """Holds files, each known as a *member* by its position in `names`. It is thread-safe."""

    names: Texts

    @abstractmethod
    def status(self, member: int) -> FileStatus: ...

    @abstractmethod
    def read(self, member: int) -> bytes:
        """Reads a member that is not streamed, and whose status has no fault."""

    @abstractmethod
    def error(self, member: int, cause: str) -> DataError: ...

    def path(self, member: int) -> str:
        """Returns the member's path as the user would write it."""
        return str(self.names[member])

    def is_streamed(self, member: int | None) -> bool:
        """Tells whether the member, or for None any member, can only be read by `stream`."""
        return False

    def stream(self, members: Sequence[int]) -> Iterator[tuple[int, Callable[[], bytes]]]:
        """Yields positions in `members`, each with a function that reads it, in stored order."""
        raise NotImplementedError


class DiskFiles(FileSet):
    """Holds plain files. A path is `prefix` and a name, and `folder` is the absolute prefix."""

    def __init__(self, prefix: str, names: Texts) -> None:
        self.prefix, self.names = prefix, names
        self.folder = prefix if os.path.isabs(prefix) else os.path.join(os.getcwd(), prefix)

    @classmethod
    def of(cls, paths: Sequence[str]) -> "DiskFiles":
        """Makes a set whose prefix is the folder that all paths share."""
        start = os.path.commonprefix([min(paths), max(paths)]).rfind("/") + 1  # noqa: RUF071
        names = [path[start:] for path in paths]
        # Below that folder, a step such as ./ or ../ would be taken for a class.
        if _DETOUR.search("".join(f"/{name}\0" for name in names)):
            return cls.of(_absolute(paths))
        return cls(paths[0][:start], Texts.of(names))

    def status(self, member: int) -> FileStatus:
        return file_status(self.folder + self.names[member])

    def read(self, member: int) -> bytes:
        return read_file(self.folder + self.names[member])

    def error(self, member: int, cause: str) -> DataError:
        return DataError(cause, filename=self.path(member))

    def path(self, member: int) -> str:
        return f"{self.prefix}{self.names[member]}"

    def relative_names(self, folder: str, names: Iterable[str]) -> Iterator[str]:
        """Yields the names that the files of another folder would have in this set."""
        start = os.path.relpath(os.path.realpath(folder), os.path.realpath(self.folder))
        return (os.path.normpath(f"{start}/{name}") for name in names)


def _absolute(paths: Sequence[str]) -> list[str]:
    """Makes paths absolute. Unlike os.path.abspath, it follows the link in link/.. first."""

    @cache
    def direct(folder: str) -> str:
        plain = os.path.abspath(folder)
        if ".." in folder and os.path.realpath(plain) != (real := os.path.realpath(folder)):
            return real
        return "/" + plain.lstrip("/")

    return [os.path.join(direct(folder), name) for folder, name in map(os.path.split, paths)]


def _result_or_cause(call: Callable[[str], T], path: str) -> T | str:
    """Returns `call(path)`, or why no such file exists. Any other failure is the machine's."""
    try:
        return call(path)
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
    status = _result_or_cause(os.stat, path)
    return not isinstance(status, str) and stat.S_ISREG(status.st_mode)


def names_in(folder: str) -> list[str]:
    """Returns the names in a folder, or none if there is no such folder."""
    found = _result_or_cause(os.listdir, folder or ".")
    return [] if isinstance(found, str) else found


def file_status(path: str) -> FileStatus:
    if isinstance(status := _result_or_cause(os.stat, path), str):
        return FileStatus(fault=f"cannot be read: {status}")
    fault = None
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
        fault = "not an image: it is no regular file"
    elif status.st_size > limits.max_record_bytes:
        fault = limits.refusal("max_record_bytes", f"the file has {status.st_size:,} bytes")
    return FileStatus(status.st_size, status.st_mtime_ns, fault)


def read_file(path: str) -> bytes:
    """Reads a file whose status had no fault, so any failure now is the machine's."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise machine_error(error, path) from error
