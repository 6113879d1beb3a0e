"""Turns the cells of a list, and values from JSON or Python, into features."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

_TEXT = (str, bytes)
SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])", re.IGNORECASE)
_MISSING = frozenset(["", "na", "n/a", "nan", "null", "none"])
# 007 is an id and no number. So is 12e45, unless other cells are clearly floats.
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)")
_BARE_EXPONENT = re.compile(r"[0-9]+e[0-9]+")
_DECIMAL_COMMA = re.compile(
    r"[+-]?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([.\s][0-9]{3})+),[0-9]+(e[+-][0-9]+)?"
)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUP_MARK = re.compile(r"[.\s]")


class ColumnKind(Enum):
    INTEGERS = auto()
    FLOATS = auto()
    TEXT = auto()
    UNCLEAR = auto()  # 1,234 is a thousand or about one


def flattened(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the items, with `key/field` for those of an inner mapping or list of mappings."""
    for key, value in mapping.items():
        if isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
            fields = dict.fromkeys(field for item in value for field in item)
            value = {field: [item.get(field) for item in value] for field in fields}
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def storable(value: Any) -> Any:
    """Returns the value as a feature can hold it. Lists of unequal lengths become JSON text."""
    if value is None or isinstance(value, _TEXT):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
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
    """Tells whether a storable value holds floats, which make its whole column floats."""
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, float) or (hasattr(value, "dtype") and "float" in str(value.dtype))


def as_floats(value: Any) -> Any:
    """Converts a storable value for a column of floats, since JSON may write 2.0 as 2."""
    if value is None:
        return math.nan
    is_text = isinstance(value[0] if isinstance(value, list) and value else value, _TEXT)
    return value if is_text or has_floats(value) else np.asarray(value, np.float64)


def column_kind(cells: Iterable[str], has_decimal_commas: bool) -> ColumnKind:
    """Tells how a column of a text list is stored, by the forms that its cells are written in."""
    forms = set()
    for cell in map(str.lower, cells):
        if _INTEGER.fullmatch(cell):
            forms.add("integer" if len(cell) < 21 and abs(int(cell)) < 2**63 else "id")
        elif _FLOAT.fullmatch(cell):
            forms.add("id" if _BARE_EXPONENT.fullmatch(cell) else "point")
            if _GROUPED.fullmatch(cell):
                forms.add("1.234")
        elif has_decimal_commas and _DECIMAL_COMMA.fullmatch(cell):
            forms.add("1,234" if _GROUPED.fullmatch(cell) else "comma")
        elif not _is_missing(cell):
            return ColumnKind.TEXT
    if ("1.234" if "comma" in forms else "1,234") in forms:
        return ColumnKind.UNCLEAR
    if forms & {"point", "comma"}:
        return ColumnKind.FLOATS
    return ColumnKind.INTEGERS if forms == {"integer"} else ColumnKind.TEXT


def _is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or (cell[0] == "#" and bool(SPREADSHEET_ERROR.fullmatch(cell)))


def cell_value(cell: str, kind: ColumnKind) -> Any:
    """Returns a cell as a feature. An empty one is NaN in floats, and no value in integers."""
    if kind == ColumnKind.TEXT:
        return cell
    if _is_missing(cell):
        return math.nan if kind == ColumnKind.FLOATS else np.empty(0, np.int32)
    if kind == ColumnKind.INTEGERS:
        return int(cell)
    return float(_GROUP_MARK.sub("", cell).replace(",", ".") if "," in cell else cell)
