"""Sorts the bytes of a source that cannot seek by the part that they will go to."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Before each piece: its key, its size, and where the row's piece before it starts.
_HEADER = struct.Struct("<3q")


class Spool:
    """One file per part, dropped when that part is written, so the data is never on disk twice."""

    def __init__(
        self, folder: Path, row_count: int, parts: Mapping[int, NDArray[np.int64]]
    ) -> None:
        """`parts` has the rows of each part that is still to be written."""
        self._folder = folder
        self._part_of = np.full(row_count, -1, np.int32)
        self._latest = np.zeros(row_count, np.int64)  # one past where a row's last piece starts
        self._started: set[int] = set()
        for number, rows in parts.items():
            self._part_of[rows] = number

    def wanted_rows(self) -> Iterator[int]:
        return map(int, np.flatnonzero(self._part_of >= 0))

    def put(self, row: int, key: int, data: bytes) -> None:
        number = int(self._part_of[row])
        with open(self._path(number), "ab" if number in self._started else "wb") as file:
            self._started.add(number)
            header = _HEADER.pack(key, len(data), self._latest[row])
            self._latest[row] = file.tell() + 1
            file.write(header + data)

    def get(self, row: int, key: int) -> bytes:
        place = int(self._latest[row])
        with open(self._path(int(self._part_of[row])), "rb") as file:
            while place:
                file.seek(place - 1)
                found, size, place = _HEADER.unpack(file.read(_HEADER.size))
                if found == key:
                    return file.read(size)
        raise KeyError((row, key))

    def drop(self, number: int) -> None:
        self._started.discard(number)
        self._path(number).unlink(missing_ok=True)

    def close(self) -> None:
        for number in list(self._started):
            self.drop(number)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.spool"
