"""Values from JSON or Python as features."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_TEXT = (str, bytes)


def flattened(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Gives `key/field` for a mapping within it, and for a list of mappings."""
    for key, value in mapping.items():
        if isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
            fields = dict.fromkeys(field for item in value for field in item)
            value = {field: [item.get(field) for item in value] for field in fields}
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def storable(value: Any) -> Any:
    """Makes JSON text of what fits no kind of feature, such as lists of unequal lengths."""
    if value is None or isinstance(value, (*_TEXT, bytearray, memoryview)):
        return bytes(value) if isinstance(value, bytearray | memoryview) else value
    if isinstance(value, list | tuple) and all(isinstance(item, _TEXT) for item in value):
        return list(value)
    try:
        numbers = np.asarray(value)
    except ValueError:
        numbers = np.asarray(None)
    if numbers.dtype.kind in "bif" or (numbers.dtype.kind == "u" and numbers.itemsize < 8):
        return numbers if hasattr(value, "dtype") else numbers.tolist()
    if numbers.dtype.kind in "SU" and hasattr(value, "dtype"):
        return numbers.ravel().tolist()
    if isinstance(value, list | tuple) or hasattr(value, "dtype"):
        return json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "dtype") else str(v))
    return str(value)


def has_floats(value: Any) -> bool:
    """Looks at a storable value. A column with any is all floats, though JSON writes 2.0 as 2."""
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, float) or (hasattr(value, "dtype") and "float" in str(value.dtype))


def as_floats(value: Any) -> Any:
    if value is None:
        return float("nan")
    is_text = isinstance(value[0] if isinstance(value, list) and value else value, _TEXT)
    return value if is_text or has_floats(value) else np.asarray(value, np.float64)
