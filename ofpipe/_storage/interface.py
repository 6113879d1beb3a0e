"""What a source knows of storage."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.checksums import checksum
from ofpipe._base.encoded import Buffer

Integers = NDArray[np.int64]

FILE_ENDS = -1


class Fetched(NamedTuple):
    memory: bytes  # the spans, end to end
    results: Integers  # a row of errors (0, an errno or FILE_ENDS), and one of checksums
    seconds: float


class Storage(ABC):
    @property
    def files(self) -> "_core.native.FileSet | None":
        """The same files, if the core can read them by itself."""
        return None

    @abstractmethod
    def read(self, spans: Integers) -> Fetched:
        """Reads rows of (file, offset, length)."""

    def expect(self, spans: Integers) -> None:  # noqa: B027
        """A hint that these will be read soon."""


def joined(pieces: Sequence[Buffer], began: float) -> Fetched:
    """`began` is from time.perf_counter."""
    results = np.array([[0] * len(pieces), [checksum(bytes(piece)) for piece in pieces]], np.int64)
    return Fetched(b"".join(pieces), results, time.perf_counter() - began)
