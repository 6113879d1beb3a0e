"""TFRecord files of tf.train.Example."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ofpipe._base.errors import DataError
from ofpipe._listing import streams, tfrecord_framing
from ofpipe._listing.interface import (
    LABEL_KEY,
    NO_LABEL,
    Choices,
    ImageSource,
    Item,
    Keys,
    Label,
    feature_key,
    unlabelled,
)
from ofpipe._listing.packed import PackedFiles, Piece, read_piece
from ofpipe._listing.spool import Spool
from ofpipe._listing.unreadable import explained, moved
from ofpipe._records import features
from ofpipe._records.schema import MESSAGES

_Example = MESSAGES["ofpipe.tf.Example"]

# Without their "image/": ImageNet's keys first, then those of TensorFlow Datasets and tutorials.
_IMAGE_KEYS = ("encoded", "image", "image_raw", "img", "jpg", "png", "webp")
_LABEL_KEYS = ("class/label", "label", "class", "target")
_FILENAME_KEYS = ("filename", "file_name")
_CLASS_NAME_KEYS = ("class/synset", "class/text")
_AS_FIELD = "--label-key chooses another, and --no-labels keeps it as a field"
_INT32_KEYS = ("object/bbox/label",)


class TFRecordSource(ImageSource):
    """Lists the frames alone, so that no rank has to read the others' records."""

    kind = "TFRecord"

    def __init__(self, paths: Sequence[Path], choices: Choices) -> None:
        super().__init__()
        self._paths, self._choices, self._packed = paths, choices, PackedFiles()
        self._first_rows = []
        for path in paths:
            self._first_rows.append(len(self))
            with explained(path), open(path, "rb") as file:
                start, version = streams.start_of(file), path.stat().st_mtime_ns
            is_plain = tfrecord_framing.starts_with_frame(start)
            unpacker = None if is_plain else streams.unpacker_for(start)
            layer = self._packed.add_layer(str(path), path, unpacker)
            with self._packed.opened(layer) as stream:
                for number, (offset, size) in enumerate(tfrecord_framing.scan(stream, str(path))):
                    self.add(f"{path.name}-{number}", size, version)
                    self._packed.add(Piece(layer, offset, size))
        self.labelling = unlabelled(len(self))  # each record's is known once it is read
        if len(self) and choices.own_labels:
            self.labelling = self.labelling._replace(origin=self._label_origin())

    def _label_origin(self) -> str:
        piece, asked = self._packed.piece(0), self._choices.keys.label
        with self._packed.opened(piece.layer) as stream:
            body = read_piece(stream, piece)
        with suppress(DataError, DecodeError):  # it is reported when its turn comes
            present = _Example.FromString(tfrecord_framing.payload(body)).features.feature
            for key in _LABEL_KEYS if asked is None else [asked]:
                if found := [name for name in (key, f"image/{key}") if name in present]:
                    return f"the feature {found[0]!r:.80}"
        return "the records' features"

    def fill(self, spool: Spool) -> None:
        self._packed.fill(spool, lambda row: [row])

    def read(self, row: int, spool: Spool) -> Item:
        keys, with_label = self._choices.keys, self._choices.own_labels
        try:
            payload = tfrecord_framing.payload(self._packed.read(row, row, spool))
            return parse_example(payload, self.names[row], keys, with_label)
        except DataError as error:
            raise moved(error, self.error(row, "")) from error

    def error(self, row: int, cause: str) -> DataError:
        file = bisect_right(self._first_rows, row) - 1
        return DataError(cause, part=str(self._paths[file]), record=row - self._first_rows[file])


def parse_example(payload: bytes, default_name: str, keys: Keys, with_label: bool = True) -> Item:
    try:
        parsed = _Example.FromString(payload).features.feature
    except DecodeError as error:
        raise DataError("corrupt: the record is no valid tf.train.Example") from error
    present = sorted(parsed)
    found: dict[str, Any] = {}
    for key in present:
        short = key.removeprefix("image/")
        kind, values = features.kind_and_values(parsed[key])
        found[key if short in present else short] = features.to_value(kind, values)

    def take(asked: str | None, usual: Sequence[str], option: str | None = None) -> Any:
        for key in usual if asked is None else [asked, asked.removeprefix("image/")]:
            if key in found:
                if len(values := found.pop(key)) != 1:
                    cause = f"feature {key!r:.80} must hold one value, but has {len(values)}"
                    raise DataError(f"{cause}; {_AS_FIELD}" if usual is _LABEL_KEYS else cause)
                return values[0]
        if option:
            raise DataError(f"no feature {asked or usual[0]!r:.80}; it has {present}: see {option}")
        return None

    data = take(keys.image, _IMAGE_KEYS, "--image-key")
    if not isinstance(data, bytes):
        raise DataError("the image's feature holds a number, not bytes")
    label = NO_LABEL
    if with_label:
        value = take(keys.label, _LABEL_KEYS, None if keys.label is None else "--label-key")
        label = _label(value, found)
    elif LABEL_KEY in found:
        found[feature_key(LABEL_KEY)] = found.pop(LABEL_KEY)
    for key in _INT32_KEYS:
        if isinstance(found.get(key), np.ndarray) and found[key].dtype == np.int64:
            narrow = found[key].astype(np.int32)
            found[key] = narrow if (narrow == found[key]).all() else found[key]
    return Item(_text(take(None, _FILENAME_KEYS)) or default_name, data, label, found)


def _label(value: Any, found: dict[str, Any]) -> Label:
    if isinstance(value, np.floating):
        raise DataError(f"the label {value} is a float; {_AS_FIELD}")
    if isinstance(value, bytes):
        return Label(None, _text(value))
    names = [_text(name) for key in _CLASS_NAME_KEYS for name in found.get(key, [])[:1]]
    return Label(None if value is None else int(value), next(filter(None, names), None))


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else ""
