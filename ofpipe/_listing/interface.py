"""What is known of a source once it is listed."""

import os
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ofpipe._base.errors import DataError, printable
from ofpipe._listing.places import NotInPlaceError, Places
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts

# What every record gets from the conversion itself.
OWN_KEYS = ("encoded", "channels", "colorspace", "data_id", "filename", "format", "height", "width")
LABEL_KEY = "class/label"
BY_FOLDER = "folder"  # as a label key: each folder that holds images is a class


class Label(NamedTuple):
    number: int | None = None
    name: str | None = None


NO_LABEL = Label()


class Labelling(NamedTuple):
    labels: Sequence[Label]  # by row
    origin: str = ""  # where they came from, as the summary says it
    classes: list[str] | None = None
    number_texts: dict[int, str] | None = None  # how numbers were written, such as 01


def unlabelled(count: int) -> Labelling:
    return Labelling([NO_LABEL] * count)


class Keys(NamedTuple):
    """Where the user says that image and label are; None lets the source find out."""

    image: str | None = None
    label: str | None = None


class Choices(NamedTuple):
    """All that the user has said about a source."""

    keys: Keys = Keys()
    root: Path | None = None
    own_labels: bool = True  # False: there are to be none, or they come from `label_file`
    label_file: Path | None = None
    has_classes: bool = False  # the class names are given, which settles the doubts about them
    scratch: Path | None = None  # a folder for temporary files
    in_place: bool = False  # only `places` is wanted, so sizes and versions may be left out
    keep_order: bool = False  # the rows' order will be seen, so a folder's must be ImageFolder's


def checked_choices(
    keys: Keys, root: str | os.PathLike[str] | None, labels: Any, has_classes: bool
) -> Choices:
    if labels is not None and labels is not False and not isinstance(labels, str | os.PathLike):
        raise TypeError(f"labels must be the path of a file or False, not {labels!r:.80}")
    if labels is False and (has_classes or keys.label is not None):
        raise ValueError("--no-labels goes with neither --classes nor --label-key")
    label_file = None if labels is None or labels is False else Path(labels).expanduser()
    if label_file is not None and not label_file.is_file():
        raise FileNotFoundError(f"no such file of labels: {printable(str(label_file))}")
    folder = None if root is None else Path(root).expanduser()
    return Choices(keys, folder, labels is None, label_file, has_classes)


@dataclass(slots=True)
class Item:
    filename: str
    data: bytes
    label: Label
    features: dict[str, Any] = field(default_factory=dict)  # stored beside the image


def feature_key(name: str) -> str:
    """The key under which a source's own column or member is stored."""
    name = name.encode(errors="backslashreplace").decode()
    return f"source/{name}" if name in OWN_KEYS or name == LABEL_KEY else name


class ImageSource(ABC):
    """Images are numbered from 0; such a number is a row. Listing happens on construction."""

    kind: str  # as the summary calls it

    def __init__(self) -> None:
        self.names = Texts()
        self.sizes = array("q")
        self.versions = array("q")  # modification times, so that a changed file is read again
        self.labelling = unlabelled(0)
        self.stamp = ""  # changes with any column that the listing holds
        self.faults: dict[int, DataError] = {}  # rows that are bad without being read
        self.passed_over: Counter[str] = Counter()  # by reason

    def __len__(self) -> int:
        return len(self.names)

    @property
    def labels(self) -> Sequence[Label]:
        return self.labelling.labels

    def add(self, name: str, size: int, version: int) -> None:
        self.names.append(name)
        self.sizes.append(size)
        self.versions.append(version)

    def places(self) -> Places:
        raise NotInPlaceError(f"the source is {self.kind}")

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
