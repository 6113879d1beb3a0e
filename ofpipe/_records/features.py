"""Converts between protobuf features and Python values."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._records.schema import OFRecord

FeatureValue = NDArray[Any] | list[bytes]

NUMERIC_KINDS: dict[str, type[np.number[Any]]] = {
    "float_list": np.float32,
    "double_list": np.float64,
    "int32_list": np.int32,
    "int64_list": np.int64,
}
# The core and a Column name a kind by its position here, which is its field number in protobuf.
KINDS = (None, "bytes_list", "float_list", "double_list", "int32_list", "int64_list")
# Values of the usual types need no closer look.
_KINDS_OF_TYPES = {bytes: "bytes_list", str: "bytes_list", int: "int32_list", float: "double_list"}
_KINDS_OF_ARRAYS = {dtype: kind for kind, dtype in NUMERIC_KINDS.items()}
_TEXT = (bytes, bytearray, memoryview, str)


def kind_and_values(feature: Any) -> tuple[str | None, list[Any]]:
    """Returns a feature's kind, such as "int32_list" or None, and its values."""
    kind = feature.WhichOneof("kind")
    return kind, getattr(feature, kind).value[:] if kind else []


def describe(kind: str | None, count: int) -> str:
    name = f"{kind.removesuffix('_list')} " if kind else ""
    return f"{count} {name}value{'' if count == 1 else 's'}"


def to_value(kind: str | None, values: list[Any]) -> FeatureValue:
    return np.array(values, NUMERIC_KINDS[kind]) if kind in NUMERIC_KINDS else values


def serialize(record: Mapping[str, Any]) -> bytes:
    """Returns the record as an OFRecord message. docs/records.md gives each value's kind."""
    if not isinstance(record, Mapping):
        raise TypeError(f"a record must be a mapping, not {type(record).__name__}")
    if not record:
        raise ValueError("a record needs at least one feature")
    message = OFRecord()
    for key, value in record.items():
        if not isinstance(key, str):
            raise TypeError(f"a feature's key must be a str, not {key!r:.80}")
        feature = message.feature[key]
        if value is not None:
            kind, values = classify(key, value)
            if values:
                getattr(feature, kind).value.extend(values)
            else:
                getattr(feature, kind).SetInParent()  # so that an empty list keeps its kind
    return bytes(message.SerializeToString(deterministic=True))


def classify(key: str, value: Any) -> tuple[str, list[Any]]:
    """Returns the kind that a Python value is stored as, and its items in a flat list."""
    kind = _KINDS_OF_TYPES.get(type(value))
    if kind and (type(value) is not int or -(2**31) <= value < 2**31):
        return kind, [value.encode(errors="surrogateescape") if type(value) is str else value]
    if type(value) is np.ndarray and (kind := _KINDS_OF_ARRAYS.get(value.dtype.type)):
        return kind, value.ravel().tolist()
    items = [value] if isinstance(value, _TEXT) else value
    if isinstance(items, np.ndarray) and items.dtype.kind in "SUO":
        items = items.ravel().tolist()
    if isinstance(items, list | tuple) and all(isinstance(item, _TEXT) for item in items):
        return "bytes_list", [
            item.encode(errors="surrogateescape") if isinstance(item, str) else bytes(item)
            for item in items
        ]
    if not hasattr(items, "dtype"):
        leaves = np.asarray(items, object).ravel().tolist()
        if all(isinstance(leaf, int) for leaf in leaves):
            return _integers(key, leaves, "int32_list")
        if not all(isinstance(leaf, numbers.Real | np.bool_) for leaf in leaves):
            items = None  # it is refused below, where NumPy might fail with an error of its own
    array = np.asarray(items).ravel()
    if array.dtype.kind in "bui":
        narrow = np.can_cast(array.dtype, np.int32)
        return _integers(key, array.tolist(), "int32_list" if narrow else "int64_list")
    if array.dtype.kind == "f" and array.itemsize <= 8:
        return "float_list" if array.itemsize <= 4 else "double_list", array.tolist()
    raise TypeError(f"feature {key!r:.80} must hold only numbers or only bytes, not {value!r:.80}")


def _integers(key: str, values: list[int], kind: str) -> tuple[str, list[int]]:
    low, high = min(values, default=0), max(values, default=0)
    if low < -(2**63) or high >= 2**63:
        raise ValueError(f"feature {key!r:.80} does not fit in int64: it goes from {low} to {high}")
    return kind if low >= -(2**31) and high < 2**31 else "int64_list", list(map(int, values))
