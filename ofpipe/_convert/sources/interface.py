"""What a conversion knows of its source."""

from abc import ABC, abstractmethod
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._convert.spool import Spool

# What every record gets from the conversion itself.
OWN_KEYS = ("encoded", "channels", "colorspace", "data_id", "filename", "format", "height", "width")


class Label(NamedTuple):
    number: int | None = None
    name: str | None = None


NO_LABEL = Label()


class Keys(NamedTuple):
    """Where the user says that image and label are; None lets the source find out."""

    image: str | None = None
    label: str | None = None


@dataclass(slots=True)
class Item:
    filename: str
    data: bytes
    label: Label
    features: dict[str, Any] = field(default_factory=dict)  # stored beside the image


class ImageSource(ABC):
    """Images are numbered from 0; such a number is a row. Listing happens on construction."""

    kind: str  # as the summary calls it

    def __init__(self) -> None:
        self.names: list[str] = []
        self.labels: list[Label] = []
        self.sizes = array("q")
        self.versions = array("q")  # modification times, so that a changed file is read again
        self.classes: list[str] | None = None
        self.number_texts: dict[int, str] = {}  # how labels were written, such as 01
        self.faults: dict[int, DataError] = {}  # rows that are bad without being read
        self.passed_over: Counter[str] = Counter()  # by reason

    def __len__(self) -> int:
        return len(self.names)

    def add(self, name: str, size: int, version: int, label: Label = NO_LABEL) -> None:
        self.names.append(name)
        self.sizes.append(size)
        self.versions.append(version)
        self.labels.append(label)

    def fill(self, spool: Spool) -> None:  # noqa: B027
        """A source that can only be read from start to end copies the wanted rows here."""

    @abstractmethod
    def read(self, row: int, spool: Spool) -> Item:
        """Raises DataError for a bad row. May be called from several threads at once."""

    @abstractmethod
    def error(self, row: int, cause: str) -> DataError:
        """An error that says where the row lies."""

    def close(self) -> None:  # noqa: B027
        """Closes what it holds open."""
