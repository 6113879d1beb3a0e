"""Tells what kind of values a column of a list holds, and gives each cell as a feature."""

import math
import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

import numpy as np

SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])", re.IGNORECASE)
_MISSING = frozenset(["", "na", "n/a", "nan", "null", "none"])
# Zeros in front make an id, and so does the e of 12e45 where no cell is written as only floats are.
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)")
_BARE_EXPONENT = re.compile(r"[0-9]+e[0-9]+")
_DECIMAL_COMMA = re.compile(
    r"[+-]?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([.\s][0-9]{3})+),[0-9]+(e[+-][0-9]+)?"
)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUP_MARK = re.compile(r"[.\s]")


class Kind(Enum):
    INTEGERS = auto()
    FLOATS = auto()
    TEXT = auto()
    UNCLEAR = auto()  # 1,234 is a thousand or about one


def kind_of(cells: Iterable[str], has_decimal_commas: bool) -> Kind:
    forms = set()
    for cell in map(str.lower, cells):
        if _INTEGER.fullmatch(cell):
            forms.add("integer" if len(cell) < 21 and abs(int(cell)) < 2**63 else "id")
        elif _FLOAT.fullmatch(cell):
            forms.add("id" if _BARE_EXPONENT.fullmatch(cell) else "point")
            forms.update(["1.234"] if _GROUPED.fullmatch(cell) else [])
        elif has_decimal_commas and _DECIMAL_COMMA.fullmatch(cell):
            forms.add("1,234" if _GROUPED.fullmatch(cell) else "comma")
        elif not _is_missing(cell):
            return Kind.TEXT
    if "1.234" in forms if "comma" in forms else "1,234" in forms:
        return Kind.UNCLEAR
    if forms & {"point", "comma"}:
        return Kind.FLOATS
    return Kind.INTEGERS if forms == {"integer"} else Kind.TEXT


def _is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or (cell[0] == "#" and bool(SPREADSHEET_ERROR.fullmatch(cell)))


def value_of(cell: str, kind: Kind) -> Any:
    """Gives an empty cell as NaN among floats, and as no value among integers."""
    if kind == Kind.TEXT:
        return cell
    if _is_missing(cell):
        return math.nan if kind == Kind.FLOATS else np.empty(0, np.int32)
    if kind == Kind.INTEGERS:
        return int(cell)
    return float(_GROUP_MARK.sub("", cell).replace(",", ".") if "," in cell else cell)
