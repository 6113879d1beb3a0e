"""What kind of values a column of a list holds, and each cell as a feature."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import islice
from typing import Any

import numpy as np

from ofpipe._listing.values import as_floats, storable

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
# Zeros in front make an id, and so does the e of 12e45 where no cell is written as only floats are.
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)")
_BARE_EXPONENT = re.compile(r"[0-9]+e[0-9]+")
_DECIMAL_COMMA = re.compile(r"[+-]?(0|[1-9][0-9]*),[0-9]+(e[+-][0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_MOST_JUDGED = 10_000
_NO_INTEGER = np.empty(0, np.int32)


class Kind(Enum):
    INTEGERS = auto()
    FLOATS = auto()
    TEXT = auto()
    UNCLEAR = auto()  # 1,234 is a thousand or about one; stored as text
    LISTS = auto()  # written as JSON, as the next is
    FLOAT_LISTS = auto()


def kind_of(cells: Iterable[str], delimiter: str | None) -> Kind:
    forms = set()
    for cell in map(str.lower, cells):
        if cell in _MISSING:
            continue
        if _INTEGER.fullmatch(cell):
            forms.add("integer" if len(cell) < 21 and abs(int(cell)) < 2**63 else "id")
        elif _FLOAT.fullmatch(cell):
            forms.add("id" if _BARE_EXPONENT.fullmatch(cell) else "point")
        elif _DECIMAL_COMMA.fullmatch(cell) and delimiter == ";":
            forms.add("grouped" if _GROUPED.fullmatch(cell) else "comma")
        else:
            return Kind.TEXT
    if "grouped" in forms and "comma" not in forms:
        return Kind.UNCLEAR
    if forms & {"point", "comma"}:
        return Kind.FLOATS
    return Kind.INTEGERS if forms == {"integer"} else Kind.TEXT


def odd_cell(cells: Sequence[str]) -> int | None:
    """The first row of a few that keep a column of numbers from being stored as numbers."""
    odd, numbers = [], 0
    for row, cell in enumerate(map(str.lower, islice(cells, _MOST_JUDGED))):
        if _FLOAT.fullmatch(cell):
            numbers += 1
        elif cell not in _MISSING and not cell.isdecimal():
            odd.append(row)
    return odd[0] if odd and numbers >= 2 * len(odd) else None


def value_of(cell: str, kind: Kind) -> Any:
    """An empty cell is NaN among floats, and no value among integers."""
    if kind == Kind.INTEGERS:
        return _NO_INTEGER if cell.lower() in _MISSING else int(cell)
    if kind == Kind.FLOATS:
        return math.nan if cell.lower() in _MISSING else float(cell.replace(",", "."))
    if kind in (Kind.LISTS, Kind.FLOAT_LISTS):
        value = storable(json.loads(cell or "[]"))
        return as_floats(value) if kind == Kind.FLOAT_LISTS else value
    return cell
