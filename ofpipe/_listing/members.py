"""Named files, whether they lie in a folder or in archives."""

from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._listing.label_members import LabelText
from ofpipe._listing.names import is_image_name
from ofpipe._listing.places import ArchivedFiles, Files
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts

SAMPLED_TEXTS, TEXT_START = 32, 200


class Status(NamedTuple):
    size: int = 0
    version: int = 0
    fault: str | None = None


class Members(ABC):
    """A member is a position in `names`."""

    kind: str
    names: Texts  # paths with slashes
    files: Sequence[int]  # the members that count
    folders: set[str]  # those known by themselves, which may be empty
    passed_over: Counter[str]

    def images_and_others(self, files: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        images, others = array("q"), array("q")
        for member in files:
            (images if is_image_name(self.names[member]) else others).append(member)
        return images, others

    @abstractmethod
    def status(self, member: int) -> Status: ...

    @abstractmethod
    def label_text(self, member: int) -> LabelText | None: ...

    @abstractmethod
    def start_of_text(self, member: int) -> bytes:
        """Of a .txt member; empty where that cannot be had cheaply."""

    @abstractmethod
    def read(self, row: int, member: int, spool: Spool) -> bytes: ...

    @abstractmethod
    def pieces(self) -> Files | ArchivedFiles:
        """Where the members lie."""

    @abstractmethod
    def error(self, member: int, cause: str) -> DataError: ...

    def fill(self, spool: Spool, members_of: Callable[[int], Iterable[int]]) -> None:  # noqa: B027
        """See ImageSource.fill."""
