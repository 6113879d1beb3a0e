"""What the columns of a Parquet file hold, and their cells as features."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from ofpipe._base.errors import DataError
from ofpipe._listing import headings
from ofpipe._listing.interface import feature_key

_IMAGE_COLUMNS = ("image", "img", "jpg", "png")


def _is_bytes(kind: Any) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _is_bytes(field.type) for field in kind)
    return _is_bytes(kind)


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string())


def image_column(schema: Any, key: str | None) -> str:
    """One of files, or else one of paths."""
    able = [field.name for field in schema if _holds_files(field.type)]
    texts = [field.name for field in schema if _is_text(field.type)]
    usual = [name for name in _IMAGE_COLUMNS if name in able][:1]
    paths = [name for known in headings.PATHS for name in texts if headings.heading(name) == known]
    found = (usual or able or paths[:1]) if key is None else [n for n in able + texts if n == key]
    if len(found) != 1:
        raise DataError(
            f"choose the column of images with --image-key: of {schema.names}, {able} hold files"
        )
    return str(found[0])


def class_names(schema: Any) -> dict[str, list[str]]:
    """By column, from Hugging Face's description of the features."""
    try:
        described = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        items = {column: _item_of(feature) for column, feature in described.items()}
        return {
            column: [str(name) for name in feature["names"]]
            for column, feature in items.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _item_of(feature: Any) -> Any:
    """Of a list's description; any other is its own."""
    if isinstance(feature, list) and len(feature) == 1:
        return feature[0]
    return feature.get("feature", feature) if isinstance(feature, dict) else feature


def is_list(kind: Any) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def flat_columns(batch: Any, taken: list[str | None], left_out: set[str]) -> dict[str, Any]:
    """The other columns. A struct's fields become `column/field`."""
    flat = {}
    waiting = [(name, batch.column(name)) for name in batch.schema.names if name not in taken]
    while waiting:
        name, column = waiting.pop()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        leaf = column.type
        while is_list(leaf):
            leaf = leaf.value_type
        if pa.types.is_struct(column.type):
            fields = zip(column.type, column.flatten(), strict=True)
            waiting += [(f"{name}/{field.name}", values) for field, values in fields]
        elif _is_number(leaf) or _is_bytes(leaf) or _is_text(leaf):
            flat[feature_key(name)] = column
        else:
            left_out.add(name)
    return flat


def _is_number(kind: Any) -> bool:
    types = pa.types
    is_integer = types.is_integer(kind) and not types.is_uint64(kind)
    return bool(is_integer or types.is_floating(kind) or types.is_boolean(kind))


def feature(cell: Any, name: str, with_gaps: set[str]) -> Any:
    values = pa.repeat(cell, 1)
    while is_list(values.type):
        values = values.flatten()
    if values.null_count and is_list(cell.type):
        if pa.types.is_floating(values.type):
            return values.to_numpy(zero_copy_only=False)  # with NaN
        with_gaps.add(name)
    values = values.drop_null()
    if _is_number(values.type):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    return values.to_pylist()
