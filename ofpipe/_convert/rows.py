"""What Parquet, TFRecord and mappings share: each of their rows is a whole sample, under keys."""

import pickle
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._listing.files.loose import Files, Status
from ofpipe._listing.labels import IMAGE_KEYS, NO_LABEL, Label, headed, label_keys
from ofpipe._listing.options import ListingOptions


@dataclass(slots=True)
class Item:
    filename: str
    data: bytes
    features: dict[str, Any]  # stored beside the image
    label: Label = NO_LABEL


class Rows(Files):
    """A member is a row of one of several parts."""

    origin = "the records' features"  # of labels that are known only once a row is read

    def __init__(self, options: ListingOptions) -> None:
        self._options, self._starts = options, list[int]()  # the first row of each part
        self._parts: list[tuple[str, Status, bool]] = []  # the name, a row's status, if streamed

    def _part_of(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def status(self, member: int) -> Status:
        return self._parts[self._part_of(member)][1]

    def is_streamed(self, member: int | None) -> bool:
        parts = self._parts if member is None else [self._parts[self._part_of(member)]]
        return any(is_streamed for *_, is_streamed in parts)

    def read(self, member: int) -> bytes:
        raise NotImplementedError

    def item(self, row: int, data: bytes) -> Item:
        """Unpacks what `read` or `stream` has given, which this process has packed."""
        return Item(*pickle.loads(data))

    def error(self, member: int, cause: str) -> DataError:
        part = self._part_of(member)
        return DataError(cause, part=self._parts[part][0], record=member - self._starts[part])


def image_key(keys: Collection[str], able: list[str], asked: str | None) -> str:
    """Takes the key that is named, one of the usual ones, or the only one that is `able`."""
    found = headed(IMAGE_KEYS, able)[:1] or able if asked is None else [asked] * (asked in keys)
    if len(found) != 1:
        raise DoubtError(f"say with `image_key=` which holds the image: {listed(keys)}")
    return found[0]


def label_key(keys: Collection[str], declared: list[str], options: ListingOptions) -> str | None:
    """Takes the key that is named, `label`, one with `declared` class names, or a usual one."""
    if not options.own_labels:
        return None
    found = headed(["label", "classlabel"], keys)[:1] or [key for key in declared if key in keys]
    found = found or label_keys(keys)
    if (asked := options.label_key) is not None:
        found = [key for key in (asked, asked.removeprefix("image/")) if key in keys][:1]
    if len(found) > 1 or (asked and not found):
        raise DoubtError(f"say with `label_key=` which holds the label: {listed(found or keys)}")
    return found[0] if found else None
