"""What a source and a loader know of storage. A span is a row of (file, offset, length)."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core

Integers = NDArray[np.int64]

FILE_ENDS = -1


class Fetched(NamedTuple):
    memory: NDArray[np.uint8]  # the spans, end to end
    errors: Integers  # 0, an errno or FILE_ENDS


class Hold(Protocol):
    """While it lives, its spans stay in memory once they have been fetched."""

    def wait(self, seconds: float, /) -> bool:
        """True once none is on its way. May raise a MachineError."""


class Storage(ABC):
    """May be called from several threads at once."""

    @property
    @abstractmethod
    def is_slow(self) -> bool:
        """Whether reading ahead pays at present."""

    @abstractmethod
    def read(self, spans: Integers) -> Fetched:
        """Takes what has been fetched from memory, and reads the rest now."""

    @abstractmethod
    def hold(self, spans: Integers) -> Hold:
        """Reads nothing yet."""

    @abstractmethod
    def fetch(self, spans: Integers) -> None:
        """Starts to read spans that are held, neighbours together."""

    @abstractmethod
    def keep(self, files: Integers) -> None:
        """Each span is a whole file, which is read at its first use and then stays in memory."""

    def files_for(self, spans: Integers) -> "_core.native.FileSet | None":
        """The same files, if the core can read these spans from them by itself."""
        return None

    def read_apart(self, spans: Integers) -> list[Any] | None:
        """Gives a buffer for each span, if that saves the copy which `read` makes."""
        return None

    def check(self, spans: Integers) -> None:  # noqa: B027
        """Drops any damaged copy of these spans, so that the next read gives the original's."""
