"""What the sources have in common whose images are files of their own."""

import os
import stat
from pathlib import Path

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._convert.sources.interface import ImageSource, Item, Label
from ofpipe._convert.spool import Spool


class FileSource(ImageSource):
    def __init__(self, root: Path) -> None:
        """Names are paths from `root`."""
        super().__init__()
        self._root = os.fspath(root)

    def add_file(self, name: str, label: Label) -> None:
        cause = None
        try:
            status = os.stat(os.path.join(self._root, name))
        except (OSError, ValueError) as error:
            self.add(name, 0, 0, label)
            cause = _unreadable(error)
        else:
            self.add(name, status.st_size, status.st_mtime_ns, label)
            if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
                cause = "not an image: it is no regular file"
            elif status.st_size > limits.max_record_bytes:
                cause = limits.refusal("max_record_bytes", f"the file has {status.st_size:,} bytes")
        if cause:
            self.faults[len(self) - 1] = self.error(len(self) - 1, cause)

    def read(self, row: int, spool: Spool) -> Item:
        try:
            with open(os.path.join(self._root, self.names[row]), "rb", buffering=0) as file:
                return Item(self.names[row], file.readall(), self.labels[row])
        except OSError as error:
            raise self.error(row, _unreadable(error)) from error

    def error(self, row: int, cause: str) -> DataError:
        return DataError(cause, filename=os.path.join(self._root, self.names[row]))


def _unreadable(error: Exception) -> str:
    return f"cannot be read: {getattr(error, 'strerror', None) or error}"
