"""Defines the interface of storage. A span is a byte range: a row of (file, offset, length)."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core

Integers = NDArray[np.int64]
# The bytes of the spans, end to end, and for each span 0, an errno or FILE_ENDS.
BytesAndErrors = tuple[NDArray[np.uint8], Integers]

FILE_ENDS = -1


class Hold(Protocol):
    """Keeps its spans in memory, from when they are fetched until it is dropped."""

    def wait(self, seconds: float, /) -> bool:
        """Tells whether all that was fetched has arrived in time. It may raise a MachineError."""


class Storage(ABC):
    """Reads spans of numbered files. Several threads may call it at once."""

    @property
    @abstractmethod
    def is_slow(self) -> bool:
        """Tells whether reading ahead pays at present."""

    @abstractmethod
    def read(self, spans: Integers) -> BytesAndErrors:
        """Takes what has been fetched from memory, and reads the rest now."""

    @abstractmethod
    def hold(self, spans: Integers) -> Hold:
        """Marks the spans as wanted, and reads nothing yet."""

    @abstractmethod
    def fetch(self, spans: Integers) -> None:
        """Starts to read spans that are held, and joins neighbours into one read."""

    def keep(self, files: Integers) -> None:  # noqa: B027
        """Lets these spans, each of which is a whole file, stay in memory after their first use."""

    def files_for(self, spans: Integers) -> "_core.native.FileSet | None":
        """Returns the core's handle on the files, if the core can read these spans by itself."""
        return None

    def read_apart(self, spans: Integers) -> list[Any] | None:
        """Returns a buffer for each span, if that saves the copy which `read` makes."""
        return None
