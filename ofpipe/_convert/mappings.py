"""Reads any iterable of mappings, such as a generator or a Hugging Face dataset."""

import copy
import os
import pickle
import tempfile
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, MachineError, listed
from ofpipe._convert.image_values import file_of, is_image, is_picture, may_be_image
from ofpipe._convert.rows import RawSample, RowFile, Rows, image_key, label_key
from ofpipe._listing.file_sets import FileStatus
from ofpipe._listing.labels import IMAGE_KEYS, Labels, headed, parsed
from ofpipe._listing.manifest import OWN_KEYS, Manifest, feature_key
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.tables import values
from ofpipe._listing.tables.roots import Root
from ofpipe._listing.texts import Texts
from ofpipe._records.index import LABEL_KEY

_NAME_KEYS = ("filename", "file_name", "__key__")


class MappingRows(Rows):
    """Keeps the mappings in a temporary file, since an iterable can be read only once."""

    def __init__(self, classes: dict[str, list[str]], options: ListingOptions) -> None:
        options.refuse("mappings, which hold their own", "labels", "masks", "boxes")
        super().__init__(options)
        self._files.append(RowFile("the source", 0, FileStatus(), is_streamed=False))
        self._classes, self._root = classes, Root(options.root or Path())
        self._ends, self._checksums = array("q", [0]), array("q")
        self._label_key: str | None = None
        self._has_lists = False  # of labels, which then stay a field
        self._float_keys: set[str] = set()
        self._scratch = tempfile.TemporaryFile(dir=options.scratch)  # noqa: SIM115

    def take(self, mappings: Iterable[Any]) -> Manifest:
        """Stores all the mappings, and lists them."""
        manifest, names, labels = Manifest("Python mappings", Texts(), self), [], []
        for row, mapping in enumerate(mappings):
            if not isinstance(mapping, Mapping):
                raise TypeError(
                    "each item of the source must be a mapping such as {'image': ..., 'label': 3}, "
                    f"but item {row} is {mapping!r:.80}"
                )
            rest, data, name = dict(mapping), b"", ""
            try:
                if row == 0:
                    self._image_key = _image_key(rest, self._options.image_key)
                labels.append(self._label_of(row, rest))
            except DataError as error:
                raise self.error(row, error.cause) from error
            try:
                name, image, fields = self._split(row, rest)
                data = pickle.dumps((name, image, fields))
            except MachineError:
                raise
            except DataError as error:
                manifest.faults[row] = str(error)
            names.append(name.encode(errors="replace").decode())
            self._checksums.append(checksum(data))
            self._ends.append(self._ends[-1] + self._scratch.write(data))
        self._scratch.flush()
        self.names = manifest.names = Texts.of(names)
        if (key := self._label_key) is not None:
            manifest.other_classes = self._classes.get(key)
            raw = Labels.of(labels, f"the key {key!r:.80}", classes=manifest.other_classes)
            manifest.labels = parsed(raw, self.error, are_names=True)
        return manifest

    def _label_of(self, row: int, rest: dict[str, Any]) -> Any:
        """Removes the label from `rest` and returns it. A list of labels or a mask stays."""
        if self._label_key is None:
            self._label_key = label_key([*map(str, rest)], [*self._classes], self._options)
        if (key := self._label_key) is None or key not in rest or is_image(rest[key]):
            return None
        # In a list, one label is one of several; an array of one is how a record has its label.
        if isinstance(rest[key], list | tuple) or isinstance(_single(rest[key]), list):
            if row and not self._has_lists:
                raise DataError("it has a list of labels, where the rows before have one")
            self._has_lists = True
        value = None if self._has_lists else _single(rest.pop(key))
        return str(value) if isinstance(value, dict) else value

    def _split(self, row: int, rest: dict[str, Any]) -> tuple[str, bytes, dict[str, Any]]:
        """Returns a mapping's file name, its image file and its other features."""
        data, name = file_of(rest.pop(self._image_key, None), self._root)
        given = next((_single(rest.pop(key)) for key in _NAME_KEYS if key in rest), None)
        if "data_id" in rest:  # a record of ours, whose other keys are made anew
            rest = {key: value for key, value in rest.items() if key not in OWN_KEYS}
        for key, value in rest.items():
            items = value if isinstance(value, list) else [value]
            if items and all(map(is_picture, items)):
                rest[key] = [file_of(item, self._root)[0] for item in items]
        flat = {feature_key(key): values.storable(value) for key, value in values.flattened(rest)}
        self._float_keys.update(key for key, value in flat.items() if values.has_floats(value))
        return str(given or name or row), data, flat

    def status(self, member: int) -> FileStatus:
        return FileStatus(self._ends[member + 1] - self._ends[member], self._checksums[member])

    def read(self, member: int) -> bytes:
        return os.pread(self._scratch.fileno(), self.status(member).size, self._ends[member])

    def sample(self, row: int, data: bytes) -> RawSample:
        sample = super().sample(row, data)
        for key in self._float_keys.intersection(sample.features):
            sample.features[key] = values.as_floats(sample.features[key])
        return sample

    def close(self) -> None:
        self._scratch.close()


def undecoded(rows: Any) -> tuple[Iterable[Any], dict[str, list[str]]]:
    """Returns the rows and their class names by key. Hugging Face's rows then hold files."""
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
    keys = [key for key, value in mapping.items() if may_be_image(value)]
    keys = [key for key in keys if key not in _NAME_KEYS] or keys
    return image_key(mapping, headed(IMAGE_KEYS, [*map(str, mapping)]) or keys, asked)


def _single(value: Any) -> Any:
    """Unwraps a number or text that stands alone in a list or an array."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
