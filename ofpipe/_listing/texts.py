"""Holds millions of strings in little memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

_TEXTS_AT_ONCE, _BYTES_AT_ONCE = 1 << 14, 1 << 20
_ZERO = "\udcc0\udc80"  # stands for a zero within a text, as in Java's UTF-8


class Texts(Sequence[str]):
    """Holds strings in UTF-8 with a zero byte after each, which is how the core takes paths."""

    def __init__(self, content: bytes = b"") -> None:
        self.content = content
        self.starts = np.zeros(content.count(0) + 1, np.min_scalar_type(len(content)))
        text, found = np.frombuffer(content, np.uint8), 1
        for start in range(0, len(content), _BYTES_AT_ONCE):
            ends = (text[start : start + _BYTES_AT_ONCE] == 0).nonzero()[0]
            self.starts[found : found + len(ends)] = ends + start + 1
            found += len(ends)

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        rest = iter(texts)
        batches = iter(lambda: list(islice(rest, _TEXTS_AT_ONCE)), [])
        return cls(b"".join(map(packed, batches)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, i: Any) -> Any:
        text = self.content[self.starts.item(i) : self.starts.item(i + 1) - 1]
        return text.decode(errors="surrogateescape").replace(_ZERO, "\0")

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _TEXTS_AT_ONCE):
            start, end = self.starts[[first, min(first + _TEXTS_AT_ONCE, len(self))]].tolist()
            joined = self.content[start : end - 1].decode(errors="surrogateescape")
            texts = joined.split("\0")
            yield from [text.replace(_ZERO, "\0") for text in texts] if _ZERO in joined else texts


def packed(texts: Sequence[str], prefix: str = "") -> bytes:
    """Returns the `content` of a Texts that holds these texts, each with the prefix in front."""
    joined = prefix + f"\0{prefix}".join(texts) + "\0" if texts else ""
    if joined.count("\0") > len(texts):
        return packed([text.replace("\0", _ZERO) for text in texts], prefix)
    return joined.encode(errors="surrogateescape")
