"""Writes CSV lists that are safe to open in a spreadsheet, whatever names they hold."""

import csv
import io
import re
from collections.abc import Iterable

from ofpipe._base.errors import printable

LABELS_FILE = "ofpipe-labels.csv"
_ESCAPE = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def could_be_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def csv_line(cells: Iterable[str | int | None]) -> str:
    line = io.StringIO()
    writer = csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in cells])
    return line.getvalue()


def original_text(cell: str) -> str:
    """Undoes the escapes that `csv_line` has put into a cell."""

    def unescaped(match: re.Match[str]) -> str:
        character = match[0].encode().decode("unicode_escape")
        return character if printable(character) == match[0] else match[0]

    is_guarded = cell.startswith("'") and could_be_formula(cell[1:])
    return _ESCAPE.sub(unescaped, cell[1:] if is_guarded else cell)


def _as_text(cell: str) -> str:
    text = printable(cell)
    return f"'{text}" if could_be_formula(text) else text
