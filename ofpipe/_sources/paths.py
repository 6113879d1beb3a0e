"""Millions of local paths in little memory."""

import os
from collections.abc import Sequence
from contextlib import suppress
from stat import S_ISREG
from typing import Any

import numpy as np

from ofpipe import _core
from ofpipe._base.errors import printable
from ofpipe._listing.path_lists import split_common_folder
from ofpipe._listing.texts import Texts
from ofpipe._sources.samples import Integers

_SEARCHED_AT_ONCE = 1 << 20


class Paths(Sequence[str]):
    """Each is `prefix` and a name. `names` has those as bytes, each with a zero byte after it."""

    def __init__(self, prefix: str, names: bytes) -> None:
        self.prefix, self.names = prefix, names
        self.folder = os.path.join(os.getcwd(), prefix) if not os.path.isabs(prefix) else prefix
        self._starts = np.zeros(names.count(0) + 1, np.min_scalar_type(len(names)))
        text, found = np.frombuffer(names, np.uint8), 1
        for start in range(0, len(names), _SEARCHED_AT_ONCE):
            ends = (text[start : start + _SEARCHED_AT_ONCE] == 0).nonzero()[0]
            self._starts[found : found + len(ends)] = ends + start + 1
            found += len(ends)

    @classmethod
    def of(cls, paths: Sequence[str | os.PathLike[str]]) -> "Paths":
        texts = [os.fspath(path) for path in paths]
        if not texts:
            return cls("", b"")
        return cls._of_names(*split_common_folder(texts))

    @classmethod
    def of_texts(cls, prefix: str, names: Texts) -> "Paths":
        """A name that starts with a slash is a whole path."""
        text, ends = np.frombuffer(names.content, np.uint8), np.asarray(names.ends)
        starts = ends[:-1][ends[:-1] < ends[1:]]
        if (text[starts] == ord("/")).any():
            return cls.of([os.path.join(prefix, name) for name in names])
        if names.content.isascii() and 0 not in names.content:
            return cls(prefix, np.insert(text, ends[1:], 0).tobytes())
        return cls._of_names(prefix, names)

    @classmethod
    def _of_names(cls, prefix: str, names: Sequence[str]) -> "Paths":
        joined = os.fsencode("\0".join(names)) + b"\0"
        if joined.count(0) != len(names):
            odd = next(name for name in names if "\0" in name)
            raise ValueError(f"a path holds a zero byte: {printable(prefix + odd):.300}")
        return cls(prefix, joined)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: Any) -> Any:
        if isinstance(number, slice):
            return [self[i] for i in range(len(self))[number]]
        return self.prefix + self.name(range(len(self))[number])

    def name(self, number: int) -> str:
        return os.fsdecode(self.names[self._starts[number] : self._starts[number + 1] - 1])

    def all_names(self) -> list[str]:
        return os.fsdecode(self.names).split("\0")[:-1]

    def sizes_and_times(self, numbers: Integers) -> tuple[Integers, Integers]:
        """As they are now. The size is -1 for all but regular files."""
        sizes, times = np.full(len(numbers), -1, np.int64), np.zeros(len(numbers), np.int64)
        if not _core.missing_reason:
            starts = self._starts.take(numbers).astype(np.int64)
            _core.native.file_sizes(os.fsencode(self.folder), self.names, starts, sizes, times)
            return sizes, times
        for i, number in enumerate(numbers.tolist()):
            with suppress(OSError):
                if S_ISREG((status := os.stat(self.folder + self.name(number))).st_mode):
                    sizes[i], times[i] = status.st_size, status.st_ctime_ns
        return sizes, times
