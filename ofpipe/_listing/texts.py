"""Many strings in little memory."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_MANY = 16


class Texts(Sequence[str]):
    """It takes 8 bytes for each beside its text, where a list takes 60. Positions count from 0."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.content, self.ends = bytearray(), array("q", [0])
        for text in texts:
            self.append(text)

    def append(self, text: str) -> None:
        self.content += text.encode("utf-8", "surrogatepass")
        self.ends.append(len(self.content))

    def extend(self, prefix: str, texts: Sequence[str]) -> None:
        """Appends each after the prefix, ten times as fast as one by one."""
        joined = prefix.join(["", *texts])
        if not joined.isascii() or len(texts) < _MANY:
            for text in texts:
                self.append(prefix + text)
            return
        lengths = np.fromiter(map(len, texts), np.int64, len(texts)) + len(prefix)
        self.ends.frombytes((lengths.cumsum() + len(self.content)).tobytes())
        self.content += joined.encode()

    def take(self, positions: ArrayLike) -> "Texts":
        """Neighbours are copied together. All in their order are this very object."""
        chosen, ends = np.asarray(positions, np.int64), np.asarray(self.ends)
        firsts = np.flatnonzero(np.diff(chosen, prepend=-2) != 1)
        if len(chosen) == len(self) and len(firsts) == 1:
            return self
        taken, lasts = Texts(), np.append(firsts, len(chosen))[1:] - 1
        for start, end in zip(ends[chosen[firsts]], ends[chosen[lasts] + 1], strict=True):
            taken.content += self.content[start:end]
        taken.ends.frombytes(np.diff(ends)[chosen].cumsum().tobytes())
        return taken

    def __len__(self) -> int:
        return len(self.ends) - 1

    def __getitem__(self, i: Any) -> Any:
        return self.content[self.ends[i] : self.ends[i + 1]].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return (self.content[a:b].decode("utf-8", "surrogatepass") for a, b in pairwise(self.ends))
