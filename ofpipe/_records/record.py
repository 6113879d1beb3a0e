"""One record as it was read, parsed only as far as needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ofpipe._base.errors import DataError
from ofpipe._records import features
from ofpipe._records.catalog import Catalog
from ofpipe._records.framing import LENGTH
from ofpipe._records.index import ENTRY, ENTRY_CHECKSUM, LABEL_KEY, LABEL_KINDS
from ofpipe._records.schema import OFRecord

Buffer = bytes | memoryview
NOT_PROTOBUF = "corrupt: the record is no valid OFRecord protobuf message"
_SEEK_POINTS = slice(ENTRY.size, -ENTRY_CHECKSUM.size)
FILENAME_KEYS = ("filename", "image/filename")


@dataclass(slots=True)
class EncodedImage:
    """An image file, and what the index or a back end has found out about it. 0 is unknown."""

    data: Buffer
    width: int = 0  # as stored
    height: int = 0
    orientation: int = 0  # EXIF's 1 to 8
    seek_points: Buffer = b""


class Record:
    """Methods raise a DataError that names this record."""

    __slots__ = ("_catalog", "_entry", "_features", "_image", "_image_key", "framed", "index")

    def __init__(
        self,
        catalog: Catalog,
        index: int,
        framed: Buffer,
        image_key: str | None = None,
        entry: tuple[int, ...] = (),
        entry_bytes: Buffer = b"",
    ) -> None:
        """`framed` starts with the length field; `entry` is `entry_bytes` unpacked."""
        self._catalog = catalog
        self.index = index
        self.framed = framed
        self._features: Any = None
        self._entry = entry
        self._image_key = self._image = None
        if entry and entry[3]:
            _, _, start, end, width, height, orientation, _, _ = entry
            self._image_key = image_key
            points = entry_bytes[_SEEK_POINTS]
            if 0 < width * height < 1 << 31 and 0 < orientation < 9:
                self._image = EncodedImage(framed[start:end], width, height, orientation, points)
            else:
                self._image = EncodedImage(framed[start:end])

    def values(self, key: str) -> tuple[str | None, list[Any]]:
        """The feature's kind and its values."""
        if key == LABEL_KEY and self._entry and self._entry[7] in (1, 2):
            return LABEL_KINDS[self._entry[7]], [self._entry[8]]
        if key == self._image_key and self._image:
            return "bytes_list", [bytes(self._image.data)]
        feature = (self._features or self._parse()).get(key)
        if feature is None:
            raise self.error(f"no feature {key!r}; it has {', '.join(map(repr, self.keys()))}")
        return features.kind_and_values(feature)

    def single_bytes(self, key: str) -> bytes:
        kind, values = self.values(key)
        if kind != "bytes_list" or len(values) != 1:
            found = features.describe(kind, len(values))
            raise self.error(f"feature {key!r} must hold one bytes value, but has {found}")
        return bytes(values[0])

    def image(self, key: str) -> EncodedImage:
        if key == self._image_key and self._image:
            return self._image
        return EncodedImage(self.single_bytes(key))

    def keys(self) -> list[str]:
        keys = [*(self._features or self._parse()), *filter(None, [self._image_key])]
        for key in keys:
            if isinstance(key, bytes):  # proto2 lets it through
                raise self.error(f"corrupt: the feature key {key[:80]!r} is not UTF-8")
        return sorted(keys)

    def error(self, cause: str) -> DataError:
        part, number = self._catalog.place(self.index)
        return DataError(cause, part=part, record=number, filename=self._filename())

    def _filename(self) -> str | None:
        try:
            parsed = self._features or OFRecord.FromString(self._without_image()).feature
        except DecodeError:
            return None
        for key in FILENAME_KEYS:
            if key in parsed and parsed[key].bytes_list.value:
                return str(parsed[key].bytes_list.value[0][:1000].decode(errors="backslashreplace"))
        return None

    def _without_image(self) -> bytes:
        # Protobuf would copy the image; the rest of the message is a whole message too.
        if self._image:
            _, feature_start, _, end = self._entry[:4]
            return b"".join((self.framed[LENGTH.size : feature_start], self.framed[end:]))
        return bytes(self.framed[LENGTH.size :])

    def _parse(self) -> Any:
        try:
            self._features = OFRecord.FromString(self._without_image()).feature
        except DecodeError as error:
            raise self.error(NOT_PROTOBUF) from error
        return self._features


class Sample(dict[str, features.FeatureValue]):
    """A record's features. It keeps the record, whose name and seek points decoders can use."""

    def __init__(self, record: Record) -> None:
        keys = record.keys()
        super().__init__({key: features.to_value(*record.values(key)) for key in keys})
        self._record = record

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def locate_image(framed: bytes, key: str) -> tuple[bytes | None, tuple[int, int, int]]:
    """The image, if `key` holds one, and for the index where its feature and bytes start and end.

    The place is zeros unless cutting it out leaves exactly the other features.
    """
    unknown = (0, 0, 0)
    message = OFRecord.FromString(framed[LENGTH.size :])
    values = message.feature[key].bytes_list.value if key in message.feature else []
    if len(values) != 1:
        return None, unknown
    image = values[0]
    alone = features.serialize({key: image})
    start = framed.find(alone[:64], LENGTH.size)
    if start < 0 or not framed.startswith(alone, start):
        return image, unknown
    end = start + len(alone)
    del message.feature[key]
    try:
        rest = OFRecord.FromString(framed[LENGTH.size : start] + framed[end:])
    except DecodeError:
        return image, unknown
    same = rest.SerializeToString(deterministic=True) == message.SerializeToString(
        deterministic=True
    )
    return image, (start, end - len(image), end) if same else unknown


def to_buffer(encoded: Any) -> Buffer:
    """The bytes of a file that a user passed as bytes, or as a 1-D uint8 array or tensor."""
    if isinstance(encoded, bytes | bytearray | memoryview):
        return bytes(encoded)
    array = np.asarray(encoded.cpu() if hasattr(encoded, "cpu") else encoded, order="C")
    if not hasattr(encoded, "dtype") or array.dtype != np.uint8 or array.ndim != 1:
        found = (
            f"{array.dtype} of shape {array.shape}"
            if hasattr(encoded, "dtype")
            else type(encoded).__name__
        )
        raise TypeError(f"an encoded image must be bytes or 1-D uint8, not {found}")
    return array.data
