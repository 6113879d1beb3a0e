"""Reads TFRecord files of tf.train.Example."""

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._convert.rows import RawSample, RowFile, Rows, image_key, label_key
from ofpipe._listing.file_sets import FileStatus
from ofpipe._listing.files import tfrecord_framing as framing
from ofpipe._listing.files.entries import start_of
from ofpipe._listing.labels import IMAGE_KEYS, NO_LABEL, OTHER_LABELS, Label, headed
from ofpipe._listing.manifest import feature_key
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import moved, translate_errors
from ofpipe._records import features
from ofpipe._records.index import LABEL_KEY
from ofpipe._records.schema import MESSAGES

_Example = MESSAGES["ofpipe.tf.Example"]
_INT32_KEY = "object/bbox/label"  # as OneFlow's converter has it


class TFRecords(Rows):
    """Lists only where the records lie, so that no rank has to read the others' records."""

    def __init__(self, paths: Sequence[Path], options: ListingOptions) -> None:
        super().__init__(options)
        options.refuse("TFRecord files, which hold their images", "root")
        self._frames, names = array("q"), list[str]()  # each record's offset and size
        for path in paths:
            with _opened(str(path)) as (stream, is_compressed):
                status = FileStatus(0, path.stat().st_mtime_ns)
                self._files.append(RowFile(str(path), len(names), status, is_compressed))
                for number, frame in enumerate(framing.scan(stream, str(path))):
                    names.append(f"{path.name}-{number}")
                    self._frames.extend(frame)
        self.names = Texts.of(names)
        # The first record shows at once whether the keys are in doubt.
        for _, read in self.stream(range(min(len(names), 1))):
            try:
                self.sample(0, data := read())
                self.origin = f"the feature {_features(framing.payload(data), options)[1]!r:.80}"
            except DataError as error:
                if isinstance(error, DoubtError):  # damage is reported when its turn comes
                    raise moved(error, self.error(0, "")) from error

    def status(self, member: int) -> FileStatus:
        return super().status(member)._replace(size=self._frames[2 * member + 1])

    def read(self, member: int) -> bytes:
        path = self._file_of(member).path
        with translate_errors(path), open(path, "rb") as file:
            return os.pread(file.fileno(), self._frames[2 * member + 1], self._frames[2 * member])

    def stream(self, members: Sequence[int]) -> Iterator[tuple[int, Callable[[], bytes]]]:
        for file, wanted in groupby(enumerate(members), lambda pair: self._file_of(pair[1])):
            with _opened(file.path) as (stream, _):
                for position, row in wanted:
                    stream.seek(self._frames[2 * row])
                    yield position, partial(bytes, stream.read(self._frames[2 * row + 1]))

    def sample(self, row: int, data: bytes) -> RawSample:
        return parse_example(framing.payload(data), self.names[row], self._options)


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, bool]]:
    with translate_errors(path), open(path, "rb") as file:
        unpack = framing.unpacker_for(start_of(file))
        yield unpack(file) if unpack else file, bool(unpack)


def _features(payload: bytes, options: ListingOptions) -> tuple[dict[str, Any], str | None]:
    """Returns the features, with `image/` cut from their keys, and the label's full key."""
    try:
        parsed = _Example.FromString(payload).features.feature
        # A key stays whole where its short form is taken.
        keys = {k if k[6:] in parsed else k.removeprefix("image/"): k for k in sorted(parsed)}
    except (DecodeError, TypeError) as error:  # a key that is not UTF-8 comes as bytes
        raise DataError("corrupt: the record is no valid tf.train.Example") from error
    found = {k: features.to_value(*features.kind_and_values(parsed[keys[k]])) for k in keys}
    return found, keys.get(label_key(found, [], options) or "")


def parse_example(payload: bytes, default_name: str, options: ListingOptions) -> RawSample:
    def take(key: str, advice: str = "") -> Any:
        if len(values := found.pop(key if key in found else key.removeprefix("image/"))) != 1:
            raise DataError(f"feature {key!r:.80} must hold one value, not {len(values)}{advice}")
        return values[0]

    (found, key), label = _features(payload, options), NO_LABEL
    asked = options.image_key and options.image_key.removeprefix("image/")
    if not isinstance(data := take(image_key(found, headed(IMAGE_KEYS, found), asked)), bytes):
        raise DataError("the image's feature holds a number, not bytes")
    if key:
        if isinstance(value := take(key, f"; {OTHER_LABELS}"), np.floating):
            raise DataError(f"the label {value} is a float; {OTHER_LABELS}")
        names = [*found.get("class/synset", [])[:1], *found.get("class/text", [])[:1]]
        name = next(filter(None, map(_text, [value, *names])), None)
        label = Label(None if isinstance(value, bytes) else int(value), name)
    elif LABEL_KEY in found:
        found[feature_key(LABEL_KEY)] = found.pop(LABEL_KEY)
    if isinstance(wide := found.get(_INT32_KEY), np.ndarray) and wide.dtype == np.int64:
        found[_INT32_KEY] = wide.astype(np.int32) if (abs(wide) < 2**31).all() else wide
    name = next((_text(take(key)) for key in ("filename", "file_name") if key in found), "")
    return RawSample(name or default_name, data, found, label)


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else ""
