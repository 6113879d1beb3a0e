"""CSV lists that are safe to open in a spreadsheet, whatever names they hold."""

import csv
import io
from collections.abc import Iterable

from ofpipe._errors import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def could_be_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def csv_line(cells: Iterable[str | int | None]) -> str:
    line = io.StringIO()
    writer = csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in cells])
    return line.getvalue()


def _as_text(cell: str) -> str:
    text = printable(cell)
    return f"'{text}" if could_be_formula(text) else text
