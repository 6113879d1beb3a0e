"""Collects the fields of samples into columns, with the core or record by record."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ofpipe import _core
from ofpipe._base.errors import DataError
from ofpipe._records import features
from ofpipe._sources.interface import ABSENT, Column
from ofpipe._sources.samples import SampleTable, indices_of


class HasValues(Protocol):
    def values(self, key: str) -> tuple[str | None, list[Any]]: ...


RecordOf = Callable[[int], HasValues]

_INT32, _INT64 = map(features.KINDS.index, ["int32_list", "int64_list"])


def encoded_key(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


def gathered_columns(
    engine: _core.Engine,
    samples: SampleTable,
    keys: Sequence[str],
    record_of: RecordOf | None = None,
) -> list[Column]:
    """Returns the columns as the core gathers them, or none if a record is oddly encoded.

    With `record_of`, it notes why each absent value is so.
    """
    shapes, columns = np.empty((len(keys), 2, len(samples)), np.int64), []
    found = engine.get().gather(samples.table, samples.buffers, [*map(encoded_key, keys)], shapes)
    for i, (values, *common) in enumerate(found or []):
        values = {kind: _typed(kind, items) for kind, items in values.items()}
        columns.append(column := Column(shapes[i, 0], shapes[i, 1], values, {}, *common))
        if record_of and column.common_kind == ABSENT:
            for row in indices_of((column.kinds == ABSENT) & samples.have_fields()):
                _values(record_of(row), keys[i], column, row)
    return columns


def parsed_columns(samples: SampleTable, keys: Sequence[str], record_of: RecordOf) -> list[Column]:
    """Collects the columns record by record. The core must give the same ones."""
    count = len(samples)
    columns = [Column(np.full(count, ABSENT), np.zeros(count, np.int64), {}, {}) for _ in keys]
    for i in indices_of(samples.have_fields()):
        record = record_of(i)
        for key, column in zip(keys, columns, strict=True):
            if values := _values(record, key, column, i):
                kind = int(column.kinds[i])
                column.values.setdefault(_INT64 if kind == _INT32 else kind, []).extend(values)
    for column in columns:
        for kind, values in column.values.items():
            column.values[kind] = features.to_value(features.KINDS[kind], values)
    return columns


def _typed(kind: int, values: Any) -> Any:
    dtype = features.NUMERIC_KINDS.get(features.KINDS[kind] or "")
    return np.frombuffer(values, dtype) if dtype else values


def _values(record: HasValues, key: str, column: Column, i: int) -> list[Any]:
    """Returns a record's values, and notes in row `i` their kind and count, or why it has none."""
    try:
        kind, values = record.values(key)
    except DataError as error:
        column.causes[i] = error.cause
        return []
    column.kinds[i], column.counts[i] = features.KINDS.index(kind), len(values)
    return values
