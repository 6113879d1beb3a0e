"""Images that are files of their own."""

import errno
import os
import stat
from collections.abc import Callable
from typing import TypeVar

from ofpipe._base.errors import MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.members import Status
from ofpipe._listing.unreadable import machine_error

T = TypeVar("T")
_WRONG_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def _unless_misnamed(look: Callable[[str], T], path: str) -> T | str:
    """The result, or why there is no such file. Any other failure is the machine's."""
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
    """Of a file whose status had no fault, so any failure now is the machine's."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise machine_error(error, path) from error
