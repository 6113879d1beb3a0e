"""Writes part files, and other files that must never be seen half written."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ofpipe._base import checks
from ofpipe._base.errors import printable
from ofpipe._records import features, framing, parts
from ofpipe._records.parts import INCOMPLETE_MARKER

_MARKER_TEXT = "The writing of this dataset has not finished. Delete this file to open it anyway.\n"


class OFRecordWriter:
    """Writes records to `part-00000`, `part-00001`, ... in a folder that has no dataset yet.

    The folder opens as a dataset only after `close()`, or a `with` block that raised nothing.

    Args:
        folder: It must be local, and is made if it does not exist.
        part_bytes: A new part starts where a record would take the current one past this size.
        part_records: A new part also starts after this many records.

    Example:
        with ofpipe.OFRecordWriter("notes/") as writer:
            writer.write({"id": 7, "text": "seven"})
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        part_bytes: int = 256 << 20,
        part_records: int | None = None,
    ) -> None:
        self._part_bytes = checks.integer("part_bytes", part_bytes, 1)
        self._part_records = part_records
        if part_records is not None:
            checks.integer("part_records", part_records, 1)
        self._folder = parts.local_path("folder", folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        names = set(os.listdir(self._folder))
        if names & {parts.INDEX_FOLDER, INCOMPLETE_MARKER} or any(map(parts.is_part_name, names)):
            raise FileExistsError(f"{printable(str(folder))} already holds a dataset")
        with open(self._folder / INCOMPLETE_MARKER, "x") as marker:
            marker.write(_MARKER_TEXT)
        self._part_count = 0
        self._start_part()

    def write(self, record: Mapping[str, Any]) -> None:
        """Appends one record. A value that cannot be stored raises and writes nothing."""
        if self._file.closed:
            raise ValueError("the writer is closed")
        framed = framing.frame(features.serialize(record))
        full = self._bytes + len(framed) > self._part_bytes or self._records == self._part_records
        try:
            if full and self._records:
                _close_durably(self._file)
                self._start_part()
            self._file.write(framed)
        except BaseException:
            self._file.close()  # the part may now end inside a record
            raise
        self._bytes += len(framed)
        self._records += 1

    def close(self) -> None:
        """Writes the last part to the disk, and marks the dataset as complete."""
        if not self._file.closed:
            _close_durably(self._file)
            (self._folder / INCOMPLETE_MARKER).unlink()

    def __enter__(self) -> "OFRecordWriter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self._file.close()

    def _start_part(self) -> None:
        self._file = open(self._folder / parts.part_name(self._part_count), "xb")  # noqa: SIM115
        self._part_count += 1
        self._bytes = self._records = 0


def _close_durably(file: BinaryIO) -> None:
    with file:
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Writes a file so that readers see the old content or the new one, never half of it."""
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with open(temporary, "wb", opener=partial(os.open, mode=mode)) as file:
            file.write(content)
            _close_durably(file)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
