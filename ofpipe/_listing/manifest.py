"""Holds the samples of a source in columns. Loading in place and converting both read this."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, MachineError, warn
from ofpipe._listing.file_sets import DiskFiles, FileSet
from ofpipe._listing.labels import NO_LABEL, Label, Labels, RowError
from ofpipe._listing.names import FolderRuns, folder_runs, split_of_folder
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import moved
from ofpipe._records.index import LABEL_KEY
from ofpipe._storage.interface import Integers

IMAGE_KEY = "encoded"
# Every record gets these keys from the conversion itself.
OWN_KEYS = (IMAGE_KEY, "channels", "colorspace", "data_id", "filename", "format", "height", "width")
NONE = -1  # stands for a missing row, member or position
NOT_IMAGES = "not images"  # as a reason to pass files over

# Returns a row's values by key. The ranks of a conversion compare its pickle, so it holds no path.
Fields = Callable[[int], dict[str, Any]]


def feature_key(name: str) -> str:
    """Returns the key under which a source's own column or member is stored."""
    name = name.encode(errors="backslashreplace").decode()
    return f"source/{name}" if name in OWN_KEYS or name == LABEL_KEY else name


def sample_fields(row: int, filename: str, label: Label, own: dict[str, Any]) -> dict[str, Any]:
    """Returns a sample's `own` fields, with its name and label under OneFlow's keys."""
    found = {} if label.name is None else {"class/synset": label.name, "class/text": label.name}
    numbered = {} if label.number is None else {LABEL_KEY: label.number}
    return found | own | {"data_id": str(row), "filename": filename} | numbered


class AttachedFiles(NamedTuple):
    """Holds files that are fields, such as masks and captions, sorted by their sample's row."""

    files: FileSet
    keys: list[str]
    rows: Integers
    key_numbers: Integers  # positions in `keys`
    members: Integers

    @classmethod
    def of(cls, files: FileSet, keys: list[str], triples: Sequence[int]) -> "AttachedFiles":
        """Makes it from a flat sequence with the row, key number and member of each file."""
        table = np.array(triples, np.int64).reshape(-1, 3)
        return cls(files, keys, *table[table[:, 0].argsort(kind="stable")].T.copy())

    def at(self, row: int) -> Iterator[tuple[str, int]]:
        """Yields the key and the member of each of the row's files."""
        for i in range(*self.rows.searchsorted((row, row + 1)).tolist()):
            yield self.keys[self.key_numbers.item(i)], self.members.item(i)

    def column(self, key: str, count: int) -> Integers:
        """Returns the member, or NONE, that each of `count` rows has under this key."""
        found, chosen = np.full(count, NONE), self.key_numbers == self.keys.index(key)
        found[self.rows[chosen]] = self.members[chosen]
        return found


@dataclass
class Manifest:
    """Holds each sample's name, image, label and fields. A sample's number is its row."""

    kind: str  # in the words of the summary
    names: Texts
    files: FileSet  # where the images lie
    images: Integers | None = None  # each row's member of `files`; None if that is the row itself
    labels: Labels | None = None
    attached: list[AttachedFiles] = field(default_factory=list)
    fields: list[Fields] = field(default_factory=list)
    other_classes: list[str] | None = None  # of boxes, or of several labels a row
    classes_path: Path | None = None  # where the classes came from, if splits may disagree on them
    faults: dict[int, str] = field(default_factory=dict)  # why rows are bad without being read
    passed_over: Counter[str] = field(default_factory=Counter)  # counts files by reason
    line_error: RowError | None = None  # names a row's line, if the source is a list
    doubt: DataError | None = None  # why it has no labels
    # The rest is needed only while the source is being listed.
    folders: FolderRuns = field(default_factory=list)
    other_files: dict[str, int] = field(default_factory=dict)  # members; a/ is an empty folder
    pixel_summaries: dict[int, Any] = field(default_factory=dict)  # by member; see mask_detection

    def __len__(self) -> int:
        return len(self.names)

    @property
    def classes(self) -> list[str] | None:
        return (self.labels and self.labels.classes) or self.other_classes

    @property
    def split(self) -> str | None:
        """Tells which split the folder of the images is named for."""
        return split_of_folder(self.files.folder) if isinstance(self.files, DiskFiles) else None

    def image(self, row: int) -> int:
        """Returns the member of `files` that is the row's image."""
        return row if self.images is None else self.images.item(row)

    def members(self, rows: Integers) -> Integers:
        """Returns the members of `files` that are these rows' images."""
        return rows if self.images is None else self.images.take(rows)

    def files_at(self, row: int) -> dict[str, tuple[FileSet, int]]:
        """Returns the set and the member of the row's attached files, and last of its image."""
        found = {key: (each.files, m) for each in self.attached for key, m in each.at(row)}
        return found | {IMAGE_KEY: (self.files, self.image(row))}

    def label(self, row: int) -> Label:
        return self.labels[row] if self.labels else NO_LABEL

    def fields_at(self, row: int) -> dict[str, Any]:
        """Returns the row's fields, without the columns that have become the labels."""
        found = {key: value for fields in self.fields for key, value in fields(row).items()}
        for key in self.labels.keys if self.labels else ():
            found.pop(feature_key(key), None)
        return found

    def error(self, row: int, cause: str) -> DataError:
        if self.line_error:
            return self.line_error(row, cause)
        return self.files.error(self.image(row), cause)

    def add_columns(self, columns: dict[str, Any]) -> None:
        """Adds fields, each of which is given as a sequence with a value for each row."""
        self.fields.append(partial(_values_at, columns))

    def attach(self, key: str, files: FileSet, members: Iterable[int]) -> None:
        """Gives each row its member as a field, unless that is NONE."""
        found = np.fromiter(members, np.int64)
        rows = np.flatnonzero(found != NONE)
        self.attached.append(AttachedFiles(files, [feature_key(key)], rows, 0 * rows, found[rows]))

    def keep(self, rows: Sequence[int]) -> None:
        """Drops all other rows, from a folder or archive that has no labels or fields yet."""
        self.images = np.fromiter(map(self.image, rows), np.int64)
        self.names = Texts.of(map(self.names.__getitem__, rows))
        self.folders = folder_runs(self.names)

    def pass_over(self, names: Sequence[str], reason: str) -> None:
        """Counts images that are left out, and warns, since a loader prints no summary."""
        if names:
            self.passed_over[reason] += len(names)
            warn(f"passed over: {len(names):,} {reason}, such as {names[0]}")

    @contextmanager
    def labelling(self) -> Iterator[None]:
        """Catches a fault of the labels as the `doubt`, which stops only those who need labels."""
        try:
            yield
        except MachineError:
            raise
        except DataError as error:
            self.doubt, self.labels = moved(DoubtError(error.cause), error), None


def _values_at(columns: dict[str, Any], row: int) -> dict[str, Any]:
    return {key: values[row] for key, values in columns.items()}
