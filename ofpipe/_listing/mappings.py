"""Any iterable of mappings, such as a generator or a Hugging Face dataset."""

import copy
import os
import tempfile
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, MachineError, listed
from ofpipe._listing import value_labels, values
from ofpipe._listing.image_values import file_of, is_picture, may_be_image
from ofpipe._listing.interface import (
    LABEL_KEY,
    OWN_KEYS,
    Choices,
    ImageSource,
    Item,
    feature_key,
    unlabelled,
)
from ofpipe._listing.roots import Root
from ofpipe._listing.spool import Spool
from ofpipe._records import features

_IMAGE_KEYS = ("encoded", "image", "img", "jpg", "jpeg", "png", "webp")
_NAME_KEYS = ("filename", "file_name", "__key__")


class MappingSource(ImageSource):
    """It can be read only once, so its rows wait in a scratch file that has no name."""

    kind = "Python mappings"

    def __init__(
        self, rows: Iterable[Any], class_names: dict[str, list[str]], choices: Choices
    ) -> None:
        super().__init__()
        self._choices, self._root = choices, Root(choices.root or Path())
        self._class_names = class_names
        self._label: str | None = None
        self._ends = array("q", [0])  # of each row's image, and of its features
        self._float_keys: set[str] = set()
        self._has_lists = False
        self._file = tempfile.TemporaryFile(dir=choices.scratch)  # noqa: SIM115
        try:
            labels = [self._take(mapping) for mapping in rows]
            self._file.flush()
            self.labelling = unlabelled(len(self))
            if self._label is not None:
                self._set_labels(self._label, labels)
        except BaseException:
            self.close()
            raise

    def _set_labels(self, column: str, labels: list[Any]) -> None:
        classes = self._class_names.get(column)
        if self._has_lists:
            value_labels.point_out_several(column)
            self.labelling = self.labelling._replace(classes=classes)
            return
        self.labelling = value_labels.labels_of_values(
            labels, column, classes, self.error, self._choices
        )
        self.faults = value_labels.missing_labels(self.labelling, self.error) | self.faults

    def _take(self, mapping: Any) -> Any:
        """Gives the row's label as it came."""
        row = len(self)
        if not isinstance(mapping, Mapping):
            raise TypeError(
                f"each item of the source must be a mapping such as {{'image': ..., 'label': 3}}, "
                f"but item {row} is {mapping!r:.80}"
            )
        rest = dict(mapping)
        if row == 0:
            self._image = _image_key(rest, self._choices.keys.image)
        label = self._label_of(row, rest)
        value = rest.pop(self._image, None)
        given = next((_single(rest.pop(key)) for key in _NAME_KEYS if key in rest), None)
        image, name, others = b"", None, b""
        try:
            image, name = file_of(value, self._root)
            if "data_id" in rest:  # a record of ours, whose other keys are made anew
                rest = {key: value for key, value in rest.items() if key not in OWN_KEYS}
            others = self._serialized(rest)
        except MachineError:
            raise
        except DataError as error:
            self.faults[row] = self.error(row, error.cause)
            self.faults[row].filename = error.filename
        self.add(str(given or name or row), len(image) + len(others), checksum(image + others))
        for data in image, others:
            self._ends.append(self._ends[-1] + self._file.write(data))
        return label

    def _label_of(self, row: int, rest: dict[str, Any]) -> Any:
        """Takes it out of `rest`, unless it is several."""
        if self._label is None and self._choices.own_labels:
            key = self._choices.keys.label or (LABEL_KEY if LABEL_KEY in rest else None)
            try:
                self._label = value_labels.label_column(list(rest), list(self._class_names), key)
            except DataError as error:
                raise self.error(row, error.cause) from error
        if self._label not in rest or self._label is None:
            return None
        value = rest[self._label]
        # In a list, one label is one of several; an array of one is how a record has its label.
        if isinstance(value, list | tuple) or isinstance(_single(value), list):
            if row and not self._has_lists:
                raise self.error(row, "it has a list of labels, where the rows before have one")
            self._has_lists = True
        return None if self._has_lists else _single(rest.pop(self._label))

    def _serialized(self, rest: dict[str, Any]) -> bytes:
        lists = {key: v if isinstance(v, list) else [v] for key, v in rest.items()}
        files = {
            key: [file_of(item, self._root)[0] for item in items]
            for key, items in lists.items()
            if items and all(map(is_picture, items))
        }
        flat = {feature_key(k): values.storable(v) for k, v in values.flattened(rest | files)}
        self._float_keys.update(key for key, value in flat.items() if values.has_floats(value))
        try:
            return features.serialize(flat) if flat else b""
        except (TypeError, ValueError) as error:
            raise DataError(str(error)) from error

    def read(self, row: int, spool: Spool) -> Item:
        start, middle, end = self._ends[2 * row : 2 * row + 3]
        data = os.pread(self._file.fileno(), end - start, start)
        others = features.parse(data[middle - start :])
        for key in self._float_keys.intersection(others):
            others[key] = values.as_floats(others[key])
        return Item(self.names[row], data[: middle - start], self.labels[row], others)

    def error(self, row: int, cause: str) -> DataError:
        return DataError(cause, part="the source", record=row)

    def close(self) -> None:
        self._file.close()


def undecoded(rows: Any) -> tuple[Iterable[Any], dict[str, list[str]]]:
    """A Hugging Face dataset that gives its images' files, not pixels, and its class names."""
    if isinstance(rows, Mapping):
        raise TypeError(
            f"source must be a path or an iterable of mappings, not one mapping with the keys "
            f"{listed(rows)}; if those are splits, give one"
        )
    described = getattr(rows, "features", None)
    if not isinstance(described, Mapping) or not hasattr(rows, "cast_column"):
        classes = getattr(rows, "classes", None)  # as an OFRecordDataset has them
        return rows, {LABEL_KEY: classes} if isinstance(classes, list) else {}
    class_names = {}
    for column, feature in described.items():
        if type(feature).__name__ == "Image":
            feature = copy.copy(feature)
            feature.decode = False
            rows = rows.cast_column(column, feature)
        elif names := getattr(getattr(feature, "feature", feature), "names", None):
            class_names[column] = [str(name) for name in names]
    return rows, class_names


def _image_key(mapping: dict[str, Any], asked: str | None) -> str:
    usual = [key for key in (_IMAGE_KEYS if asked is None else [asked]) if key in mapping][:1]
    found = usual or [key for key, value in mapping.items() if not asked and may_be_image(value)]
    if len(found) > 1:
        found = [key for key in found if key not in _NAME_KEYS] or found
    if len(found) != 1:
        cause = f"say with image_key which holds the image: the keys are {listed(mapping)}"
        raise DataError(cause, part="the source", record=0)
    return found[0]


def _single(value: Any) -> Any:
    """A plain number or text, where the value is one in a list or array."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
