"""Sorts the bytes of a source that cannot seek by the part that they will go to."""

from collections.abc import Hashable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class Spool:
    """One file per part, dropped when that part is written, so the data is never on disk twice."""

    def __init__(
        self, folder: Path, row_count: int, parts: Mapping[int, NDArray[np.int64]]
    ) -> None:
        """`parts` has the rows of each part that is still to be written."""
        self._folder = folder
        self._part_of = np.full(row_count, -1)
        self._places: dict[int, dict[Hashable, tuple[int, int]]] = {}
        for number, rows in parts.items():
            self._part_of[rows] = number

    def wanted_rows(self) -> list[int]:
        return list(np.flatnonzero(self._part_of >= 0).tolist())

    def wants(self, row: int) -> bool:
        return bool(self._part_of[row] >= 0)

    def put(self, row: int, key: Hashable, data: bytes) -> None:
        number = int(self._part_of[row])
        with open(self._path(number), "ab" if number in self._places else "wb") as file:
            self._places.setdefault(number, {})[key] = file.tell(), len(data)
            file.write(data)

    def get(self, row: int, key: Hashable) -> bytes:
        number = int(self._part_of[row])
        offset, size = self._places[number][key]
        with open(self._path(number), "rb") as file:
            file.seek(offset)
            return file.read(size)

    def drop(self, number: int) -> None:
        self._places.pop(number, None)
        self._path(number).unlink(missing_ok=True)

    def close(self) -> None:
        for number in list(self._places):
            self.drop(number)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.spool"
