"""Defines the batches of records and files that pass from a reader to the decoders."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np
import torch

from ofpipe._base.encoded import EncodedImage, to_buffer
from ofpipe._base.errors import DataError, listed
from ofpipe._records import features
from ofpipe._records.record import FILENAME_KEYS, Record, Sample
from ofpipe._sources.held_records import HeldRecords
from ofpipe._sources.image_list import ImageList, images_of_records
from ofpipe._sources.interface import Column
from ofpipe.nn._ahead import UpcomingBatch, global_settings, result_of
from ofpipe.nn._decoding import DecodedImages, DecodeJob
from ofpipe.nn._ragged import RaggedBatch

_BYTES = bytes | bytearray | memoryview


class RecordBatch(Sequence[Mapping[str, features.FeatureValue]]):
    """Holds what OFRecordReader returns. An item is a dict, as from OFRecordDataset.

    Args:
        own: Holds the work that was done ahead on this batch.
        following: Takes the work on the reader's next batch.
    """

    def __init__(
        self,
        held: HeldRecords,
        own: UpcomingBatch | None = None,
        following: UpcomingBatch | None = None,
    ) -> None:
        self._held, self._own, self._following = held, own, following

    def __len__(self) -> int:
        return len(self._held)

    @overload
    def __getitem__(self, index: int) -> Sample: ...

    @overload
    def __getitem__(self, index: slice) -> "RecordBatch": ...

    def __getitem__(self, index: int | slice) -> "Sample | RecordBatch":
        if isinstance(index, slice):
            return RecordBatch(self._held.some(index))
        return Sample(self._held.records[index])

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self)])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ([dict(sample) for sample in self],)

    def __repr__(self) -> str:
        return f"RecordBatch({len(self)} records)"


class MappingRecord:
    """Gives the methods of a Record to features that a user may have made or changed."""

    def __init__(self, mapping: Mapping[str, Any], row: int, origin: "BatchRecord | None") -> None:
        self._mapping, self._row, self._origin = mapping, row, origin

    def values(self, key: str) -> tuple[str | None, Any]:
        if key not in self._mapping:
            raise self.error(f"no feature {key!r:.80}; it has {listed(self._mapping)}")
        value = self._mapping[key]
        items = [value] if isinstance(value, _BYTES) else value
        if isinstance(items, list | tuple) and items and all(isinstance(x, _BYTES) for x in items):
            return "bytes_list", items
        try:
            array = (
                items.numpy(force=True) if isinstance(items, torch.Tensor) else np.asarray(items)
            )
        except ValueError:  # lists of unequal length
            array = np.asarray(None)
        if array.dtype.kind not in "buif":
            raise self.error(f"feature {key!r:.80} must hold numbers or bytes, not {value!r:.80}")
        return "double_list" if array.dtype.kind == "f" else "int64_list", array.ravel()

    def image(self, key: str) -> EncodedImage:
        kind, values = self.values(key)
        if kind != "bytes_list" or len(values) != 1:
            found = f"{len(values)} {'bytes values' if kind == 'bytes_list' else 'numbers'}"
            raise self.error(f"feature {key!r:.80} must hold one bytes value, but has {found}")
        data = bytes(values[0])
        try:
            known = self._origin.image(key) if self._origin else None
        except DataError:  # the user has added this feature
            known = None
        # Only the very same bytes may use the index's seek points. == is slow on a memoryview.
        if known and len(data) == len(known.data) and data.startswith(known.data):
            return known
        return EncodedImage(data)

    def error(self, cause: str) -> DataError:
        if self._origin:
            return self._origin.error(cause)
        name = next((self._mapping[key] for key in FILENAME_KEYS if key in self._mapping), None)
        name = name[0] if isinstance(name, list) and name else name
        name = name.decode(errors="backslashreplace") if isinstance(name, bytes) else name
        filename = name if isinstance(name, str) else None
        return DataError(f"item {self._row} of the batch: {cause}", filename=filename)


BatchRecord = Record | MappingRecord


class BytesBatch(RaggedBatch):
    """Holds one bytes feature, and its records, whose names and seek points decoders can use."""

    def __init__(self, records: Sequence[BatchRecord], key: str) -> None:
        files = (np.frombuffer(record.image(key).data, np.uint8) for record in records)
        super().__init__(torch.from_numpy(file.copy()) for file in files)
        self._key = key
        # Items are found by id, since the list can be reordered. Holding them keeps ids unique.
        self._origins = {
            id(item): (item, record) for item, record in zip(self, records, strict=True)
        }


def records_of(batch: Any, caller: str) -> Sequence[BatchRecord]:
    """Returns the records of a reader's batch, or of the list that a collate_fn gets."""
    _check_batch(batch, caller, "records from a reader, or a list of them as a collate_fn gets it")
    if isinstance(batch, RecordBatch):
        return batch._held.records
    for row, item in enumerate(batch):
        if not isinstance(item, Mapping):
            raise TypeError(f"{caller} takes records, but item {row} is a {type(item).__name__}")
    return [
        MappingRecord(item, row, item._record if isinstance(item, Sample) else None)
        for row, item in enumerate(batch)
    ]


def column_of(batch: Any, key: str) -> Column | None:
    """Returns one feature of a reader's batch in bulk, or None for any other batch."""
    return batch._held.column(key) if isinstance(batch, RecordBatch) and len(batch) else None


def images_in_records(batch: Any, key: str, caller: str) -> ImageList:
    if isinstance(batch, RecordBatch) and len(batch):
        return batch._held.images(key)
    return images_of_records(records_of(batch, caller), key)


def decode_ahead(
    batch: Any, key: str, job: DecodeJob, position: int | None
) -> DecodedImages | None:
    """Starts the job on the reader's next batch, and returns this one's result if there is one."""
    if not isinstance(batch, RecordBatch) or not batch._following:
        return None
    settings = key, job, global_settings()
    start, end = (0, 0) if position is None else (position, position + len(batch))
    was_expected, task = batch._own.claim(settings, start) if batch._own else (False, None)
    # Work starts only after a guess has come true, so that other uses of a decoder waste nothing.
    work = (lambda held: job.run(held.images(key), end)) if was_expected else None
    batch._following.expect(settings, end, work)
    return result_of(task)


def images_in_files(batch: Any, caller: str) -> ImageList:
    _check_batch(batch, caller, "a list of image files, each bytes or 1-D uint8")
    key, origins = (batch._key, batch._origins) if isinstance(batch, BytesBatch) else ("", {})
    records = []
    for row, item in enumerate(batch):
        if isinstance(item, Mapping):
            raise TypeError(f"{caller} takes bytes, not records: call OFRecordBytesDecoder first")
        _, origin = origins.get(id(item), (None, None))
        records.append(MappingRecord({key: to_buffer(item)}, row, origin))
    return images_of_records(records, key)


def _check_batch(batch: Any, caller: str, wanted: str) -> None:
    if not isinstance(batch, list | tuple | RecordBatch):
        raise TypeError(f"{caller} takes {wanted}, not {type(batch).__name__}")
    if not batch:
        raise ValueError(f"{caller} got an empty batch")
