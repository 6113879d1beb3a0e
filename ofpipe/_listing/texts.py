"""Many strings in little memory."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any


class Texts(Sequence[str]):
    """It takes 8 bytes for each beside its text, where a list takes 60. Positions count from 0."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.content, self.ends = bytearray(), array("q", [0])
        for text in texts:
            self.append(text)

    def append(self, text: str) -> None:
        self.content += text.encode("utf-8", "surrogatepass")
        self.ends.append(len(self.content))

    def __len__(self) -> int:
        return len(self.ends) - 1

    def __getitem__(self, i: Any) -> Any:
        return self.content[self.ends[i] : self.ends[i + 1]].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return (self.content[a:b].decode("utf-8", "surrogatepass") for a, b in pairwise(self.ends))
