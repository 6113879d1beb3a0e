"""Turns a source's rows into checked records, and writes them to the staging folder as parts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ofpipe._backends.image_files.pillow_files import BadImageError
from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.limits import limits
from ofpipe._base.ordered_map import OrderedMap
from ofpipe._base.threads import Workers
from ofpipe._convert.checking import ImageChecker, ImageKind, index_entry
from ofpipe._convert.indexing import Progress, progress_counter
from ofpipe._convert.planning import PlannedPart
from ofpipe._convert.recoding import Recoding
from ofpipe._convert.rows import RawSample
from ofpipe._convert.shrinking import UnscalableError, shrink_annotations
from ofpipe._convert.source_reader import SampleReader
from ofpipe._convert.staging import PartReceipt, StagingFolder
from ofpipe._listing.annotations.boxes import FRAME, fitted
from ofpipe._listing.labels import Label
from ofpipe._listing.manifest import IMAGE_KEY, sample_fields
from ofpipe._listing.unreadable import cause_by_content, moved
from ofpipe._records import features, framing, index
from ofpipe._records.schema import OFRecord

_CHUNK_IMAGES = 64
_CHUNK_BYTES = 8 << 20
_INT32 = range(-(2**31), 2**31)


class _PackedChunk(NamedTuple):
    records: list[bytes]
    entries: list[bytes]  # of the index
    receipt: PartReceipt


@dataclass
class PartWriter:
    """Packs chunks of rows in several threads, and writes them in order."""

    reader: SampleReader
    recoding: Recoding
    checker: ImageChecker
    staging: StagingFolder
    skip_bad: bool

    def write(self, parts: Sequence[PlannedPart], progress: Progress | None) -> int:
        """Writes the unfinished parts, and returns how many an earlier run had finished."""
        self._stop_at_bad(self.reader.faults)
        left = self.staging.discard_unfinished(parts, self.skip_bad)
        advance = progress_counter(progress, sum(len(part.rows) for part in left))
        # The threads stay busy: chunks run on across parts, and a part is synced during the next.
        chunks = OrderedMap(self._pack, self._chunks(left), self.checker.chunk_workers).results()
        finisher = Workers(1)
        finishing = finisher.start(lambda: None)
        try:
            # Each part has a scratch file that goes with it, so the data is never on disk twice.
            self.reader.spool({self.staging.path(part.stem, ".spool"): part.rows for part in left})
            advance(0)
            with closing(chunks):
                for part in left:
                    table, receipt = self._write_records(part, chunks, advance)
                    finishing.result()
                    finish = partial(self.staging.finish_part, part.stem, table, receipt)
                    finishing = finisher.start(finish)
            finishing.result()
        except BaseException:
            finishing.wait()
            self.staging.discard_unfinished(parts, self.skip_bad)
            raise
        return len(parts) - len(left)

    def _write_records(
        self, part: PlannedPart, chunks: Iterator[_PackedChunk], advance: Callable[[int], None]
    ) -> tuple[bytes, PartReceipt]:
        """Writes the part's share of `chunks`, and returns its index and its receipt."""
        sizes, entries, receipt = list[int](), list[bytes](), PartReceipt()
        with open(self.staging.path(part.stem, ".part"), "wb") as file:
            while receipt.images + len(receipt.skipped) < len(part.rows):
                chunk = next(chunks)
                self._stop_at_bad(chunk.receipt.skipped)
                file.writelines(chunk.records)
                sizes += map(len, chunk.records)
                entries += chunk.entries
                receipt.add(chunk.receipt)
                advance(len(chunk.records) + len(chunk.receipt.skipped))
        self.staging.path(part.stem, ".spool").unlink(missing_ok=True)
        return index.pack_index(IMAGE_KEY, sizes, entries), receipt

    def _stop_at_bad(self, errors: dict[int, DataError]) -> None:
        if errors and not self.skip_bad:
            first = errors[min(errors)]
            raise moved(DataError(f"{first.cause} (`skip_bad=True` goes on without it)"), first)

    def _chunks(self, parts: Sequence[PlannedPart]) -> Iterator[list[int]]:
        for part in parts:
            chunk, size = list[int](), 0
            for row in part.rows.tolist():
                if len(chunk) == _CHUNK_IMAGES or size >= _CHUNK_BYTES:
                    yield chunk
                    chunk, size = [], 0
                chunk.append(row)
                size += self.reader.sizes[row]
            yield chunk

    def _pack(self, rows: Sequence[int]) -> _PackedChunk:
        """Notes bad rows on the receipt, but raises a fault of the machine or of the options."""
        receipt, samples = PartReceipt(), dict[int, RawSample]()
        recoded: dict[int, Buffer] = {}

        def error_for(row: int, cause: str) -> DataError:
            cause = cause_by_content(samples[row].data[:64]) or cause
            error = self.reader.manifest.error(row, cause)
            error.filename = error.filename or samples[row].filename
            return error

        def check(files: dict[int, Buffer]) -> dict[int, tuple[EncodedImage, ImageKind]]:
            good, errors, blank, pngs = self.checker.check(files, error_for)
            if blank:
                raise error_for(*min(blank.items()))
            receipt.skipped |= errors
            kind_of = self.checker.kind_of
            return {row: (image, kind_of(image, row in pngs)) for row, image in good.items()}

        def recode(row: int) -> None:
            sample, (image, kind) = samples[row], images[row]
            try:
                if data := self.recoding.apply(image, kind, self.checker.engine):
                    recoded[row] = data
                if sample.features and (smaller := self.recoding.smaller_size(image)):
                    changed = shrink_annotations(sample.features, image, smaller)
                    sample.features |= changed
                    receipt.shrunk.update(changed)
            except BadImageError as error:
                receipt.skipped[row] = error_for(row, str(error))
            except UnscalableError as error:
                cause = f"{error.args[0]!r:.80} may mark places, which cannot be shrunk"
                raise error_for(row, f"{cause}: convert without `max_side=`") from error

        for row in rows:
            try:
                samples[row] = self.reader.read(row)
            except MachineError:
                raise
            except DataError as error:
                receipt.skipped[row] = error.with_traceback(None)
        images = check({row: sample.data for row, sample in samples.items()})
        for row, (image, _) in images.items():
            if FRAME in (sample := samples[row]).features:
                size = image.width, image.height
                try:
                    sample.features = fitted(sample.features, size, image.orientation)
                except DataError as error:
                    receipt.skipped[row] = error_for(row, error.cause)
        if self.recoding != Recoding():  # some option may change the images
            self.checker.workers.map(recode, [row for row in images if row not in receipt.skipped])
            images |= check(recoded)
        packed = _PackedChunk([], [], receipt)
        for row, (image, kind) in images.items():
            if row in receipt.skipped:
                continue
            label = self.reader.numbered(row, samples[row].label)
            try:
                framed, offsets = _record(row, samples[row], label, image, kind)
            except ValueError as error:  # the record is above the limit
                receipt.skipped[row] = error_for(row, str(error))
                continue
            packed.records.append(framed)
            packed.entries.append(index_entry(framed, offsets, image))
            receipt.images += 1
            receipt.size += len(framed)
            receipt.reencoded += row in recoded
            receipt.slow += kind.is_slow
            receipt.rotated += image.orientation > 1
            receipt.labels.add(label)
            receipt.fields.update(samples[row].features)
            receipt.examples.append((row, samples[row].filename, label))
        return packed


def _record(
    row: int, sample: RawSample, label: Label, image: EncodedImage, kind: ImageKind
) -> tuple[bytes, tuple[int, int, int]]:
    """Returns a framed record with the keys of OneFlow's converter, and its image's offsets."""
    fields = sample_fields(row, sample.filename, label, sample.features)
    fields |= {"channels": kind.channels, "colorspace": kind.color_space, "format": kind.format}
    fields |= {"height": image.height, "width": image.width}
    scalars = {k: v for k, v in fields.items() if type(v) in (int, float, str) and k != IMAGE_KEY}
    others = {k: v for k, v in fields.items() if k not in scalars and k != IMAGE_KEY}
    # Protobuf messages that are laid end to end parse as one message.
    before = _before_image(len(image.data))
    rest = _serialize_scalars(scalars) + (features.serialize(others) if others else b"")
    if (length := len(before) + len(image.data) + len(rest)) > limits.max_record_bytes:
        raise ValueError(framing.too_long(length))
    start = framing.LENGTH.size + len(before)
    offsets = framing.LENGTH.size, start, start + len(image.data)
    return b"".join([framing.LENGTH.pack(length), before, image.data, rest]), offsets


def _before_image(size: int) -> bytes:
    """Returns what protobuf would write before an image, which it would copy three times."""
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
    """Gives the same bytes as `features.serialize`, in less time."""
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
