"""The features that come beside the image, and the form that each takes in a batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ofpipe._base.errors import DataError
from ofpipe._records import features
from ofpipe._records.index import LABEL_KEY
from ofpipe._records.reader import RecordReader
from ofpipe._records.record import Record

_DTYPES = {
    "int32_list": np.int64,
    "int64_list": np.int64,
    "float_list": np.float32,
    "double_list": np.float64,
}
_SAMPLED_RECORDS = 64
_INTEGERS = frozenset({"int32_list", "int64_list"})
_RAGGED_PREFIXES = ("object/", "image/object/")  # one value per box, in OneFlow's and TF's layout


@dataclass(frozen=True)
class Field:
    """The form is fixed before the first batch, so that it never depends on a batch's luck."""

    key: str
    kind: str | None  # None: the first records had no value to tell by
    length: int | None  # None: ragged

    @property
    def is_in_index(self) -> bool:
        return self.key == LABEL_KEY and self.kind in _INTEGERS and self.length == 1

    def read(self, record: Record) -> list[Any]:
        kind, values = record.values(self.key)
        if kind != self.kind and self.kind and values and not {kind, self.kind} <= _INTEGERS:
            found, wanted = features.describe(kind, len(values)), self.kind.removesuffix("_list")
            raise record.error(f"feature {self.key!r} has {found}; other records have {wanted}")
        if len(values) != self.length and self.length is not None:
            raise record.error(
                f"feature {self.key!r} has {features.describe(kind, len(values))}; other records "
                f"have {self.length} (if that is right, pass ragged=[{self.key!r}])"
            )
        return values

    def collate(self, rows: Any) -> Any:
        """`rows` hold what `read` gave, in a list or an array."""
        if self.kind is None:
            return [_by_its_values(values) for values in rows]
        if self.kind == "bytes_list":
            return [values[0] for values in rows] if self.length == 1 else rows
        dtype = _DTYPES[self.kind]
        if self.length is None:
            return [torch.from_numpy(np.array(values, dtype)) for values in rows]
        shape = (len(rows),) if self.length == 1 else (len(rows), self.length)
        return torch.from_numpy(np.array(rows, dtype).reshape(shape))


def _by_its_values(values: list[Any]) -> Any:
    return values if values and isinstance(values[0], bytes) else torch.from_numpy(np.array(values))


def find_fields(
    reader: RecordReader, image_key: str, keys: Sequence[str], ragged: Sequence[str]
) -> list[Field]:
    """Takes each field's form from the first records, and raises for a key that they all lack."""
    if not isinstance(image_key, str):
        raise TypeError(f"image_key must be a str, not {image_key!r}")
    for name, value in ("fields", keys), ("ragged", ragged):
        if not isinstance(value, list | tuple) or not all(isinstance(key, str) for key in value):
            raise TypeError(f"{name} must be a list of keys, not {value!r}")
    if unknown := [key for key in ragged if key not in keys]:
        raise ValueError(f"ragged names {unknown[0]!r}, which is not among fields")
    first = np.arange(min(len(reader.catalog), _SAMPLED_RECORDS))
    chunk = next(reader.read_chunks(first, at_least=8))
    records = [record for record in chunk if isinstance(record, Record)]
    _values_found(image_key, records)
    return [_infer_field(key, key in ragged, records) for key in keys]


def _values_found(key: str, records: Sequence[Record]) -> list[tuple[str | None, int]]:
    """The kind and length of the feature in each record that has it. Raises if none does."""
    found, errors = [], []
    for record in records:
        try:
            kind, values = record.values(key)
            found.append((kind, len(values)))
        except DataError as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    return found


def _infer_field(key: str, ragged: bool, records: Sequence[Record]) -> Field:
    found = _values_found(key, records)
    kinds = Counter(kind for kind, length in found if kind and length)
    # An empty list of numbers has a kind; an empty Python list is merely stored as bytes.
    kinds = kinds or Counter(kind for kind, _ in found if kind in _DTYPES)
    kind = kinds.most_common(1)[0][0] if kinds else None if found else "int64_list"
    lengths = {length for _, length in found} or {1}
    if key == "class/label" and not ragged and 1 in lengths:
        lengths = {1}  # a record with no label or with two is a fault, not a shape
    ragged = ragged or key.startswith(_RAGGED_PREFIXES) or len(lengths) > 1 or 0 in lengths
    return Field(key, kind, None if ragged else lengths.pop())
