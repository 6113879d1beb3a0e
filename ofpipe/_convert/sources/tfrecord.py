"""TFRecord files of tf.train.Example."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ofpipe._base.errors import DataError
from ofpipe._convert.sources import tfrecord_framing
from ofpipe._convert.sources.interface import ImageSource, Item, Keys, Label
from ofpipe._convert.sources.packed import PackedFiles, Piece, opener_for
from ofpipe._convert.spool import Spool
from ofpipe._records import features
from ofpipe._records.schema import MESSAGES

_Example = MESSAGES["ofpipe.tf.Example"]

# Without their "image/": ImageNet's keys first, then those of TensorFlow Datasets and tutorials.
_IMAGE_KEYS = ("encoded", "image", "image_raw", "img")
_LABEL_KEYS = ("class/label", "label", "class", "target")
_FILENAME_KEYS = ("filename", "file_name")
_CLASS_NAME_KEYS = ("class/synset", "class/text")
_INT32_KEYS = ("object/bbox/label",)


class TFRecordSource(ImageSource):
    """Lists the frames alone, so that no rank has to read the others' records."""

    kind = "TFRecord"

    def __init__(self, paths: Sequence[Path], keys: Keys) -> None:
        super().__init__()
        self._keys = keys
        self._files = PackedFiles(
            paths,
            lambda start: open if tfrecord_framing.starts_with_frame(start) else opener_for(start),
        )
        self._pieces: list[Piece] = []
        self._first_rows = []
        for file, path in enumerate(paths):
            self._first_rows.append(len(self))
            version = path.stat().st_mtime_ns
            with self._files.opened(file) as stream:
                for number, (offset, size) in enumerate(tfrecord_framing.scan(stream, str(path))):
                    self.add(f"{path.name}-{number}", size, version)
                    self._pieces.append(Piece(file, offset, size))

    def fill(self, spool: Spool) -> None:
        self._files.fill(spool, lambda row: [self._pieces[row]])

    def read(self, row: int, spool: Spool) -> Item:
        try:
            body = self._files.read(row, self._pieces[row], spool)
            return parse_example(tfrecord_framing.payload(body), self.names[row], self._keys)
        except DataError as error:
            raise self.error(row, error.cause) from error

    def error(self, row: int, cause: str) -> DataError:
        file = self._pieces[row].file
        part = str(self._files.paths[file])
        return DataError(cause, part=part, record=row - self._first_rows[file])


def parse_example(payload: bytes, default_name: str, keys: Keys) -> Item:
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
                    raise DataError(
                        f"feature {key!r:.80} must hold one value, but has {len(values)}"
                    )
                return values[0]
        if option:
            raise DataError(f"no feature {asked or usual[0]!r:.80}; it has {present}: see {option}")
        return None

    data = take(keys.image, _IMAGE_KEYS, "--image-key")
    if not isinstance(data, bytes):
        raise DataError("the image's feature holds a number, not bytes")
    label = take(keys.label, _LABEL_KEYS, None if keys.label is None else "--label-key")
    if isinstance(label, np.floating):
        raise DataError(f"the label {label} is a float; --label-key chooses another feature")
    if isinstance(label, bytes):
        label = Label(None, _text(label))
    else:
        names = [_text(name) for key in _CLASS_NAME_KEYS for name in found.get(key, [])[:1]]
        label = Label(None if label is None else int(label), next(filter(None, names), None))
    for key in _INT32_KEYS:
        if isinstance(found.get(key), np.ndarray) and found[key].dtype == np.int64:
            narrow = found[key].astype(np.int32)
            found[key] = narrow if (narrow == found[key]).all() else found[key]
    return Item(_text(take(None, _FILENAME_KEYS)) or default_name, data, label, found)


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else ""
