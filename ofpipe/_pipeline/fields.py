"""Finds the form that each field takes in a batch, and lays a column's values out in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError
from ofpipe._pipeline.headers import raise_machine_faults
from ofpipe._records.features import KINDS, describe
from ofpipe._records.index import LABEL_KEY
from ofpipe._sources.interface import ABSENT, Column, Needs, StoredSource
from ofpipe._sources.samples import OPEN, Integers, SampleTable, indices_of

FieldValues = NDArray[Any] | list[Any]  # a row of numbers for each sample, or else one object
_Shapes = list[tuple[int, int]]  # the kind and the count of a feature's values in some records

_BYTES, _FLOAT, _DOUBLE, _INT32, _INT64 = range(1, 6)
_DTYPES = {_FLOAT: np.float32, _DOUBLE: np.float64, _INT32: np.int64, _INT64: np.int64}
# A Column keeps the values of each kind under this one. The last entry is for ABSENT, which is -1.
_KEPT_UNDER = np.array([0, _BYTES, _FLOAT, _DOUBLE, _INT64, _INT64, ABSENT])
_BOM = "\ufeff"  # with which Windows editors begin a file
SAMPLED_RECORDS = 64
_RAGGED_PREFIXES = ("object/", "image/object/")  # one value per box, in OneFlow's and TF's layout
_MOST_SHARED_BYTES = 1 << 16  # so that one sample's values never keep much of the others'


@dataclass(frozen=True)
class Field:
    """Holds a field's form. It is fixed before the first batch, so that all batches share it."""

    key: str
    kind: int | None  # None: the first records had no value to tell by
    length: int | None  # None: ragged

    @classmethod
    def of_bytes(cls, key: str) -> "Field":
        """Returns the field for one bytes value in each sample."""
        return cls(key, _BYTES, 1)

    @property
    def has_numbers(self) -> bool:
        return self.kind in _DTYPES

    @property
    def has_integers(self) -> bool:
        return self.kind in (_INT32, _INT64)

    def blank(self, count: int) -> FieldValues:
        """Returns room for the values of that many samples."""
        if self.kind not in _DTYPES or self.length is None:
            return [None] * count
        return np.empty((count,) if self.length == 1 else (count, self.length), _DTYPES[self.kind])

    def rows(self, column: Column, samples: SampleTable) -> FieldValues:
        """Returns the column's values laid out as by `blank`, and fails samples that do not fit."""
        kind = _INT64 if self.kind == _INT32 else self.kind
        if column.common_kind in (kind, 0) and self.length in (None, column.common_count):
            return self._laid_out(column.values.get(kind or 0, []), column.counts)
        for i, cause in column.causes.items():
            if samples.status[i] <= OPEN:
                samples.fail(i, cause)
        if kind is None:
            return _rows_of_any_kind(column)
        values = column.values.get(kind, [])
        counts = column.counts * (_KEPT_UNDER[column.kinds] == kind)
        fits = counts == (column.counts if self.length is None else self.length)
        for i in indices_of(~fits & samples.have_fields()):
            samples.fail(i, self._misfit(int(column.kinds[i]), int(column.counts[i])))
        kept, rows = fits.repeat(counts), self.blank(len(samples))
        values = list(compress(values, kept)) if isinstance(values, list) else values[kept]
        put_rows(rows, fits.nonzero()[0], self._laid_out(values, counts[fits]))
        return rows

    def _laid_out(self, values: Any, counts: Integers) -> FieldValues:
        if self.kind == _BYTES:
            return list(values) if self.length == 1 else _split(values, counts)
        numbers = np.asarray(values, _DTYPES[self.kind or _DOUBLE])
        if self.length is None:
            return _split(numbers, counts)
        return numbers if self.length == 1 else numbers.reshape(-1, self.length)

    def _misfit(self, kind: int, count: int) -> str:
        start = f"feature {self.key!r:.80} has {describe(KINDS[kind], count)}; other records have"
        if count and _KEPT_UNDER[kind] != _KEPT_UNDER[self.kind]:
            return f"{start} {str(KINDS[self.kind or 0]).removesuffix('_list')}"
        return f"{start} {self.length} (if that is right, pass ragged=[{self.key!r}])"


class TextField(Field):
    """Gives a `str` for each sample, or a list of them where samples have several."""

    @classmethod
    def like(cls, found: Field) -> "TextField":
        """Returns the text field for a field of bytes that `find_fields` has found."""
        return cls(found.key, _BYTES, 1 if found.length == 1 else None)

    def rows(self, column: Column, samples: SampleTable) -> FieldValues:
        rows = super().rows(column, samples)
        for i, stored in enumerate(rows):
            try:
                if isinstance(stored, list):
                    rows[i] = [each.decode().removeprefix(_BOM) for each in stored]
                elif stored is not None:
                    rows[i] = stored.decode().removeprefix(_BOM)
            except UnicodeDecodeError as error:
                if samples.status[i] <= OPEN:
                    samples.fail(i, f"feature {self.key!r:.80} is no UTF-8 text: {error}")
        return rows


def numbers_in(key: str, column: Column, samples: SampleTable) -> tuple[NDArray[Any], Integers]:
    """Returns a column's numbers in order, and the sample of each. A sample with bytes fails."""
    kinds, values, owners = _KEPT_UNDER[column.kinds], [np.empty(0, np.int64)], [column.counts[:0]]
    for i in indices_of((kinds == _BYTES) & (column.counts > 0) & samples.have_fields()):
        samples.fail(i, f"feature {key!r:.80} has bytes, not numbers")
    for kind in column.values.keys() & _DTYPES:
        values.append(column.values[kind])
        owners.append(np.arange(len(samples)).repeat(column.counts * (kinds == kind)))
    order = np.concatenate(owners).argsort(kind="stable")
    return np.concatenate(values)[order], np.concatenate(owners)[order]


def put_rows(rows: FieldValues, chosen: Integers | slice, values: FieldValues) -> None:
    """Does `rows[chosen] = values`, also for a list and an array of indices."""
    if isinstance(rows, list) and not isinstance(chosen, slice):
        for i, value in zip(chosen.tolist(), values, strict=True):
            rows[i] = value
    else:
        rows[chosen] = values


def _split(values: Any, counts: Integers) -> list[Any]:
    """Cuts a list of bytes into lists, or an array into tensors, of those lengths."""
    import torch  # not above: conversion uses the pipeline, and runs without it

    if isinstance(values, list):
        return [values[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()])]
    if values.nbytes > _MOST_SHARED_BYTES:
        return [torch.from_numpy(part.copy()) for part in np.split(values, counts.cumsum()[:-1])]
    # "unsafe" only spares autograd from treating the parts, which never overlap, as views.
    return list(torch.from_numpy(values).unsafe_split_with_sizes(counts.tolist()))


def _rows_of_any_kind(column: Column) -> list[Any]:
    """Lays out a field whose first records were all empty, so that each sample keeps its kind."""
    rows = _split(np.empty(0), 0 * column.counts)
    for kind, values in column.values.items():
        counts = column.counts * (_KEPT_UNDER[column.kinds] == kind)
        values = values.astype(np.float64) if kind == _FLOAT else values
        put_rows(rows, counts.nonzero()[0], _split(values, counts[counts > 0]))
    return rows


def find_fields(
    source: StoredSource, image_key: str, keys: Sequence[str], ragged: Sequence[str], step: int = 1
) -> tuple[Field, ...]:
    """Takes each field's form from the first records, and raises for a key that they all lack."""
    if not source.has_fields:
        if keys:
            raise ValueError(f"this data has no field {keys[0]!r:.80}: pass fields=()")
        return ()
    shapes: dict[str, _Shapes] = {key: [] for key in [image_key, *keys]}
    errors: dict[str, DataError] = {}
    numbers = np.arange(0, min(len(source), SAMPLED_RECORDS * step), step)
    for chunk in source.chunks(numbers):
        samples = source.locate(numbers[chunk], Needs(images=False))
        raise_machine_faults(source, samples)
        for key, column in zip(shapes, source.columns(samples, list(shapes)), strict=True):
            found = zip(column.kinds.tolist(), column.counts.tolist(), strict=True)
            shapes[key] += [(kind, count) for kind, count in found if kind != ABSENT]
            if column.causes and key not in errors:
                samples.fail(i := min(column.causes), column.causes[i])
                errors[key] = source.error(samples, i)
        if shapes[image_key] and all(_is_label(key, shapes[key], ragged) for key in keys):
            break  # no later record could change anything, and they may be large
    for key, found_shapes in shapes.items():
        if key in errors and not found_shapes:
            raise errors[key]
    return tuple(_infer_field(key, shapes[key], ragged) for key in keys)


def _is_label(key: str, shapes: _Shapes, ragged: Sequence[str]) -> bool:
    return key == LABEL_KEY and key not in ragged and bool({(_INT32, 1), (_INT64, 1)} & set(shapes))


def _infer_field(key: str, shapes: _Shapes, ragged: Sequence[str]) -> Field:
    kinds = Counter(kind for kind, length in shapes if length)
    if _is_label(key, shapes, ragged):
        return Field(key, _INT32 if _INT32 in kinds else _INT64, 1)
    # An empty list of numbers has a kind; an empty Python list is merely stored as bytes.
    kinds = kinds or Counter(kind for kind, _ in shapes if kind in _DTYPES)
    kind = kinds.most_common(1)[0][0] if kinds else None if shapes else _INT64
    lengths = {length for _, length in shapes} or {1}
    if key == LABEL_KEY and 1 in lengths:
        lengths = {1}  # a record with no label or with two is bad data, not a shape
    varies = key in ragged or key.startswith(_RAGGED_PREFIXES) or len(lengths) > 1 or 0 in lengths
    return Field(key, kind, None if varies else lengths.pop())
