"""Serves Parquet, TFRecord and mappings, in which each row holds a whole sample under keys."""

import pickle
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._listing.file_sets import FileSet, FileStatus
from ofpipe._listing.labels import IMAGE_KEYS, NO_LABEL, Label, headed, label_keys
from ofpipe._listing.options import ListingOptions

_FIRST_ROW = attrgetter("first_row")


@dataclass(slots=True)
class RawSample:
    """Holds a sample as the source has it, before its image is checked."""

    filename: str
    data: bytes
    features: dict[str, Any]  # stored beside the image
    label: Label = NO_LABEL


class RowFile(NamedTuple):
    path: str
    first_row: int
    row_status: FileStatus  # stands for each of its rows
    is_streamed: bool


class Rows(FileSet):
    """Numbers the rows of several files, and makes each row one member."""

    origin = "the records' features"  # of labels that are known only once a row is read

    def __init__(self, options: ListingOptions) -> None:
        self._options, self._files = options, list[RowFile]()

    def _file_of(self, row: int) -> RowFile:
        return self._files[bisect_right(self._files, row, key=_FIRST_ROW) - 1]

    def status(self, member: int) -> FileStatus:
        return self._file_of(member).row_status

    def is_streamed(self, member: int | None) -> bool:
        files = self._files if member is None else [self._file_of(member)]
        return any(file.is_streamed for file in files)

    def read(self, member: int) -> bytes:
        raise NotImplementedError

    def sample(self, row: int, data: bytes) -> RawSample:
        """Unpacks what `read` or `stream` has given, which this process has packed."""
        return RawSample(*pickle.loads(data))

    def error(self, member: int, cause: str) -> DataError:
        file = self._file_of(member)
        return DataError(cause, part=file.path, record=member - file.first_row)


def image_key(keys: Collection[str], candidates: list[str], asked: str | None) -> str:
    """Returns the key that is `asked` for, a usual one among the candidates, or the only one."""
    found = [asked] if asked is not None else headed(IMAGE_KEYS, candidates)[:1] or candidates
    if len(found) != 1 or (asked is not None and asked not in keys):
        raise DoubtError(f"say with `image_key=` which holds the image: {listed(keys)}")
    return found[0]


def label_key(keys: Collection[str], declared: list[str], options: ListingOptions) -> str | None:
    """Returns the key asked for, `label`, one with `declared` class names, or a usual one."""
    if not options.own_labels:
        return None
    found = headed(["label", "classlabel"], keys)[:1] or [key for key in declared if key in keys]
    found = found or label_keys(keys)
    if (asked := options.label_key) is not None:
        found = [key for key in (asked, asked.removeprefix("image/")) if key in keys][:1]
    if len(found) > 1 or (asked and not found):
        raise DoubtError(f"say with `label_key=` which holds the label: {listed(found or keys)}")
    return found[0] if found else None
