"""Parses one record with protobuf, only as far as needed."""

from typing import Any

from google.protobuf.message import DecodeError

from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.errors import DataError, listed
from ofpipe._records import features
from ofpipe._records.catalog import Catalog
from ofpipe._records.framing import LENGTH
from ofpipe._records.index import LABEL_KEY
from ofpipe._records.schema import OFRecord

NOT_PROTOBUF = "corrupt: the record is no valid OFRecord protobuf message"
FILENAME_KEYS = ("filename", "image/filename")


class Record:
    """Holds the bytes of one record. Its methods raise a DataError that names it.

    Args:
        framed: These are the record's bytes, from its length field on.
        image_key, image: They give the feature that need not be parsed, as the index knows it.
        cut: It says where in `framed` that feature starts and ends.
    """

    __slots__ = ("_catalog", "_cut", "_features", "_image", "_image_key", "framed", "index")

    def __init__(
        self,
        catalog: Catalog,
        index: int,
        framed: Buffer,
        image_key: str | None = None,
        image: EncodedImage | None = None,
        cut: tuple[int, int] = (LENGTH.size, LENGTH.size),
    ) -> None:
        self._catalog, self.index, self.framed = catalog, index, framed
        self._image_key, self._image, self._cut = image_key, image, cut
        self._features: Any = None

    def detached(self) -> "Record":
        """Returns a copy that does not keep the memory of the records that were read with it."""
        framed, image, end = memoryview(bytes(self.framed)), self._image, self._cut[1]
        if image:
            data = framed[end - len(image.data) : end]
            image = image._replace(data=data, seek_points=bytes(image.seek_points))
        return Record(self._catalog, self.index, framed, self._image_key, image, self._cut)

    def values(self, key: str) -> tuple[str | None, list[Any]]:
        """Returns the feature's kind and its values, with labels numbered as the user has asked."""
        if key == self._image_key and self._image:
            return "bytes_list", [bytes(self._image.data)]
        feature = (self._features or self._parse()).get(key)
        if feature is None:
            raise self.error(f"no feature {key!r:.80}; it has {listed(self.keys())}")
        kind, values = features.kind_and_values(feature)
        if self._catalog.new_labels and key in self._keys_of_classes():
            new = self._catalog.new_labels[int(self._catalog.parts_of(self.index))]
            if None in (values := [new.get(label, label) for label in values]):
                raise self.error(f"its {key} is not among the classes of `classes=`")
        return kind, values

    def _keys_of_classes(self) -> tuple[str, ...]:
        has_label = LABEL_KEY in (self._features or self._parse())
        return (LABEL_KEY,) if has_label else ("category_id", "crowd/category_id")

    def single_bytes(self, key: str) -> bytes:
        kind, values = self.values(key)
        if kind != "bytes_list" or len(values) != 1:
            found = features.describe(kind, len(values))
            raise self.error(f"feature {key!r:.80} must hold one bytes value, but has {found}")
        return bytes(values[0])

    def image(self, key: str) -> EncodedImage:
        if key == self._image_key and self._image:
            return self._image
        return EncodedImage(self.single_bytes(key))

    def keys(self) -> list[str]:
        keys = [*(self._features or self._parse()), *filter(None, [self._image_key])]
        for key in keys:
            if isinstance(key, bytes):  # proto2 lets it through
                raise self.error(f"corrupt: the feature key {key[:80]!r:.80} is not UTF-8")
        return sorted(keys)

    def error(self, cause: str) -> DataError:
        return self._catalog.error(self.index, cause, self._filename())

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
        return b"".join((self.framed[LENGTH.size : self._cut[0]], self.framed[self._cut[1] :]))

    def _parse(self) -> Any:
        try:
            self._features = OFRecord.FromString(self._without_image()).feature
        except DecodeError as error:
            raise self.error(NOT_PROTOBUF) from error
        return self._features


class Sample(dict[str, features.FeatureValue]):
    """Holds a record's features, and the record too, whose name and seek points decoders use."""

    def __init__(self, record: Record) -> None:
        keys = record.keys()
        super().__init__({key: features.to_value(*record.values(key)) for key in keys})
        self._record = record

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def locate_image(framed: bytes, key: str) -> tuple[bytes | None, tuple[int, int, int]]:
    """Returns the image under `key`, and where its feature starts and its bytes start and end.

    The offsets are zeros unless cutting the feature out leaves exactly the other features.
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
    left, expected = (each.SerializeToString(deterministic=True) for each in (rest, message))
    return image, (start, end - len(image), end) if left == expected else unknown
