"""Manifest: the samples of a source, in columns. Loading in place and converting both read it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, MachineError, warn
from ofpipe._listing.files.loose import Files, Integers, LooseFiles
from ofpipe._listing.files.unreadable import moved
from ofpipe._listing.labels import Labels
from ofpipe._listing.names import Runs, folder_runs, split_at
from ofpipe._listing.texts import Texts
from ofpipe._records.index import LABEL_KEY

# What every record gets from the conversion itself.
OWN_KEYS = ("encoded", "channels", "colorspace", "data_id", "filename", "format", "height", "width")
NONE = -1
NOT_IMAGES = "not images"  # as a reason to pass files over

Fields = Callable[[int], dict[str, Any]]  # from a row to its values; it can be pickled


def feature_key(name: str) -> str:
    """Gives the key under which a source's own column or member is stored."""
    name = name.encode(errors="backslashreplace").decode()
    return f"source/{name}" if name in OWN_KEYS or name == LABEL_KEY else name


class Attached(NamedTuple):
    """Files that are fields, such as masks and captions. They are sorted by their sample's row."""

    files: Files
    keys: list[str]
    rows: Integers
    key_numbers: Integers
    members: Integers

    @classmethod
    def of(cls, files: Files, keys: list[str], triples: Sequence[int]) -> "Attached":
        """Takes the row, the key's position and the member of each file, end to end."""
        table = np.array(triples, np.int64).reshape(-1, 3)
        return cls(files, keys, *table[table[:, 0].argsort(kind="stable")].T.copy())

    def at(self, row: int) -> Iterator[tuple[str, int]]:
        for i in range(*self.rows.searchsorted((row, row + 1)).tolist()):
            yield self.keys[self.key_numbers.item(i)], self.members.item(i)

    def column(self, key: str, count: int) -> Integers:
        found, chosen = np.full(count, NONE), self.key_numbers == self.keys.index(key)
        found[self.rows[chosen]] = self.members[chosen]
        return found


@dataclass
class Manifest:
    """A sample's number is its row."""

    kind: str  # as the summary calls it
    names: Texts
    files: Files  # where the images lie
    images: Integers | None = None  # each one's member of `files`, unless that is its row
    labels: Labels | None = None
    attached: list[Attached] = field(default_factory=list)
    fields: list[Fields] = field(default_factory=list)
    other_classes: list[str] | None = None  # of boxes, or of several labels a row
    named_by: Path | None = None  # what gave the classes, which another split may number otherwise
    faults: dict[int, str] = field(default_factory=dict)  # why rows are bad without being read
    passed_over: Counter[str] = field(default_factory=Counter)  # by reason
    place: Callable[[int, str], DataError] | None = None  # names a row's line in a list
    doubt: DataError | None = None  # why it has no labels
    # The doubts look at what a folder or archive holds beside the samples.
    folders: Runs = field(default_factory=list)
    others: dict[str, int] = field(default_factory=dict)  # members by name; a/ is an empty folder
    looks: dict[int, Any] = field(default_factory=dict)  # of the few members that were decoded

    def __len__(self) -> int:
        return len(self.names)

    @property
    def classes(self) -> list[str] | None:
        return (self.labels and self.labels.classes) or self.other_classes

    @property
    def split(self) -> str | None:
        """Tells which split the folder of the images is named for."""
        return split_at(self.files.folder) if isinstance(self.files, LooseFiles) else None

    def image(self, row: int) -> int:
        return row if self.images is None else self.images.item(row)

    def members(self, rows: Integers) -> Integers:
        return rows if self.images is None else self.images.take(rows)

    def files_at(self, row: int) -> dict[str, tuple[Files, int]]:
        return {key: (each.files, member) for each in self.attached for key, member in each.at(row)}

    def fields_at(self, row: int) -> dict[str, Any]:
        """Leaves out the columns that have become the labels."""
        found = {key: value for fields in self.fields for key, value in fields(row).items()}
        for key in self.labels.keys if self.labels else ():
            found.pop(feature_key(key), None)
        return found

    def error(self, row: int, cause: str) -> DataError:
        return self.place(row, cause) if self.place else self.files.error(self.image(row), cause)

    def attach(self, key: str, files: Files, members: Iterable[int]) -> None:
        """Gives each row that member as a field, unless it is NONE."""
        found = np.fromiter(members, np.int64)
        rows = np.flatnonzero(found != NONE)
        self.attached.append(Attached(files, [feature_key(key)], rows, 0 * rows, found[rows]))

    def keep(self, rows: Sequence[int]) -> None:
        """Drops all other rows, from a folder or archive that has no labels or fields yet."""
        self.images = np.fromiter(map(self.image, rows), np.int64)
        self.names = Texts.of(map(self.names.__getitem__, rows))
        self.folders = folder_runs(self.names)

    def pass_over(self, names: Sequence[str], reason: str) -> None:
        """Counts files that may be images, and so are worth a word to those who see no summary."""
        if names:
            self.passed_over[reason] += len(names)
            warn(f"passed over: {len(names):,} {reason}, such as {names[0]}")

    @contextmanager
    def labelling(self) -> Iterator[None]:
        """Keeps a fault of the labels as a doubt, which stops only those who need labels."""
        try:
            yield
        except MachineError:
            raise
        except DataError as error:
            self.doubt, self.labels = moved(DoubtError(error.cause), error), None
