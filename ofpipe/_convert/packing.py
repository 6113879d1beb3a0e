"""Turns rows of a source into checked records with their index entries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.pillow.pillow_files import BadImageError
from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._convert.checking import ImageChecker, ImageKind, index_entry
from ofpipe._convert.reading import SampleReader
from ofpipe._convert.receipts import Receipt
from ofpipe._convert.recoding import Recoding
from ofpipe._convert.rows import Item
from ofpipe._convert.shrinking import UnscalableError, shrink_annotations
from ofpipe._convert.spool import Spool
from ofpipe._listing.annotations.boxes import FRAME, fitted
from ofpipe._listing.classes import ClassList
from ofpipe._listing.files.unreadable import cause_by_content
from ofpipe._listing.labels import Label
from ofpipe._records import features, framing
from ofpipe._records.schema import OFRecord

IMAGE_KEY = "encoded"
_CHUNK_IMAGES = 64
_CHUNK_BYTES = 8 << 20
_INT32 = range(-(2**31), 2**31)


@dataclass
class Packed:
    records: list[bytes] = field(default_factory=list)
    entries: list[bytes] = field(default_factory=list)
    receipt: Receipt = field(default_factory=Receipt)


@dataclass
class Packer:
    source: SampleReader
    classes: ClassList | None  # for labels that the Manifest does not have
    recoding: Recoding
    checker: ImageChecker
    spool: Spool

    def chunks(self, rows: NDArray[np.int64]) -> Iterator[list[int]]:
        chunk: list[int] = []
        size = 0
        for row in rows.tolist():
            if len(chunk) == _CHUNK_IMAGES or size >= _CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
            chunk.append(row)
            size += self.source.sizes[row]
        yield chunk

    def pack(self, rows: Sequence[int]) -> Packed:
        """Bad rows go on the receipt. A fault of the machine or of the options raises."""
        packed = Packed()
        receipt, items = packed.receipt, {}
        for row in rows:
            try:
                items[row] = self.source.read(row, self.spool)
            except MachineError:
                raise
            except DataError as error:
                receipt.skipped[row] = error.with_traceback(None)

        def named(row: int, cause: str) -> DataError:
            error = self.source.manifest.error(row, cause_by_content(items[row].data[:64]) or cause)
            error.filename = error.filename or items[row].filename
            return error

        def checked(files: dict[int, Buffer]) -> dict[int, tuple[EncodedImage, ImageKind]]:
            good, errors, blank = self.checker.check(files, named)
            if blank:  # the fault is the options', so it is never skipped
                raise named(*min(blank.items()))
            receipt.skipped |= errors
            return {row: (image, self.checker.kind_of(image)) for row, image in good.items()}

        images = checked({row: item.data for row, item in items.items()})
        for row, (image, _) in list(images.items()):
            if FRAME in (item := items[row]).features:
                size = image.width, image.height
                try:
                    item.features = fitted(item.features, size, image.orientation)
                except DataError as error:
                    receipt.skipped[row] = named(row, error.cause)
                    del images[row]
        recoded: dict[int, Buffer] = {}

        def recode(row: int) -> None:
            try:
                if data := self.recoding.apply(*images[row], self.checker.engine):
                    recoded[row] = data
                if items[row].features and (size := self.recoding.smaller_size(images[row][0])):
                    changed = shrink_annotations(items[row].features, images[row][0], size)
                    items[row].features |= changed
                    receipt.shrunk.update(changed)
            except BadImageError as error:
                receipt.skipped[row] = named(row, str(error))
            except UnscalableError as error:
                cause = f"{error.args[0]!r:.80} may mark places, which cannot be shrunk"
                raise named(row, f"{cause}: convert without `max_side=`") from error

        if self.recoding != Recoding():
            self.checker.workers.map(recode, list(images))
            images |= checked(recoded)
        for row, (image, kind) in images.items():
            if row in receipt.skipped:
                continue
            label = self._label(row, items[row])
            try:
                framed, place = _record(row, items[row], label, image, kind)
            except ValueError as error:  # it is above the limit
                receipt.skipped[row] = named(row, str(error))
                continue
            packed.records.append(framed)
            packed.entries.append(index_entry(framed, place, image))
            receipt.images += 1
            receipt.size += len(framed)
            receipt.reencoded += row in recoded
            receipt.slow += not kind.is_baseline
            receipt.rotated += image.orientation > 1
            receipt.labels.add(label)
            receipt.fields.update(items[row].features)
            receipt.examples.append((row, items[row].filename, label))
        return packed

    def _label(self, row: int, item: Item) -> Label:
        try:
            if self.classes:
                return self.classes.resolve(item.label)
            if item.label.number is None and (name := item.label.name) is not None:
                remedy = "a list in `classes=` must give its number"
                raise DataError(f"the label {name!r:.80} is a name: {remedy}")
            return item.label
        except DataError as error:  # the fault is the options', so it is never skipped
            raise self.source.manifest.error(row, error.cause) from error


def _record(
    row: int, item: Item, label: Label, image: EncodedImage, kind: ImageKind
) -> tuple[bytes, tuple[int, int, int]]:
    """The framed record with the keys of OneFlow's ImageNet converter, and its image's place."""
    known: dict[str, Any] = {
        "channels": kind.channels,
        "colorspace": kind.color_space,
        "data_id": str(row),
        "filename": item.filename,
        "format": kind.format,
        "height": image.height,
        "width": image.width,
    }
    if label.number is not None:
        known["class/label"] = label.number
    if label.name is not None:
        known |= {k: label.name for k in ("class/synset", "class/text") if k not in item.features}
    others = {k: v for k, v in item.features.items() if k not in known and k != IMAGE_KEY}
    known |= {k: others.pop(k) for k in list(others) if type(others[k]) in (int, float, str)}
    # Messages that are laid end to end are one message.
    before = _before_image(len(image.data))
    rest = _serialize_scalars(known) + (features.serialize(others) if others else b"")
    if (length := len(before) + len(image.data) + len(rest)) > limits.max_record_bytes:
        raise ValueError(framing.too_long(length))
    start = framing.LENGTH.size + len(before)
    place = framing.LENGTH.size, start, start + len(image.data)
    return b"".join([framing.LENGTH.pack(length), before, image.data, rest]), place


def _before_image(size: int) -> bytes:
    """What protobuf writes before an image of that size. It would copy the image three times."""
    before = b""
    # From the inside out: the value, the list, the feature behind its key, and the map's entry.
    for tag in b"\n", b"\n", b"\n%c%b\x12" % (len(IMAGE_KEY), IMAGE_KEY.encode()), b"\n":
        length, varint = size + len(before), bytearray()
        while length > 127:
            varint.append(length & 127 | 128)
            length >>= 7
        before = tag + varint + bytes([length]) + before
    return before


def _serialize_scalars(values: dict[str, int | float | str]) -> bytes:
    """As features.serialize, which would take longer than all else that Python does here."""
    message = OFRecord()
    for key, value in values.items():
        feature = message.feature[key]
        if isinstance(value, str):
            feature.bytes_list.value.append(value.encode(errors="surrogateescape"))
        elif isinstance(value, float):
            feature.double_list.value.append(value)
        else:
            (feature.int32_list if value in _INT32 else feature.int64_list).value.append(value)
    return bytes(message.SerializeToString(deterministic=True))
