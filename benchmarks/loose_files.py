"""The least source of loose image files: no labels and no index. It shows how one reads ahead."""

import os
from typing import Any

import numpy as np

from ofpipe import DataError
from ofpipe._sources import kinds
from ofpipe._sources.interface import Needs, StoredSource
from ofpipe._sources.samples import Integers, Samples, Status
from ofpipe._storage.interface import FILE_ENDS
from ofpipe._storage.local import LocalStorage


class LooseFiles(StoredSource):
    def __init__(self, paths: list[str]) -> None:
        self.dataset, self.name, self.storage = paths, "loose files", LocalStorage(paths)
        self._sizes = np.array([os.path.getsize(path) for path in paths])
        self.size, self.first_samples = int(self._sizes.sum()), np.array([0, len(paths)])

    def lengths(self, numbers: Integers) -> Integers:
        return self._sizes[numbers]

    def spans(self, numbers: Integers) -> Integers:
        return np.column_stack([numbers, 0 * numbers, self._sizes[numbers]])

    def locate(self, numbers: Integers, needs: Needs) -> Samples:
        samples, sizes = Samples(numbers), self._sizes[numbers]
        memory, errors = self.storage.read(self.spans(numbers))
        samples.buffers.append(memory)
        samples.image[:] = np.column_stack([0 * sizes, sizes.cumsum() - sizes, sizes])
        samples.error[:] = errors
        samples.status[errors > 0] = Status.UNREADABLE
        samples.status[errors == FILE_ENDS] = Status.FILE_ENDS
        return samples

    def fingerprint(self) -> str:
        return f"{len(self)} files of {self.size} bytes"

    def _named(self, samples: Samples, i: int, cause: str) -> DataError:
        return DataError(cause, filename=self.dataset[samples.numbers[i]])


def open_source(data: Any, *_: Any) -> LooseFiles | None:
    return data if isinstance(data, LooseFiles) else None


kinds.KINDS.insert(0, open_source)
