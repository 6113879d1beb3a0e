"""Cuts a list file into rows of cells, however a person or a spreadsheet has saved it."""

import csv
import io
import json
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._convert.sources.names import IMAGE_SUFFIXES, is_image_name

_ROWS_TO_JUDGE_BY = 100
_PATH_FIRST = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\"?)\s+(.*)", re.IGNORECASE
)
_NUMBER_THEN_NAME = re.compile(r"[0-9]+\s+[^\s0-9+-]")
_LABEL_HEADING = re.compile(r"(label|class|category|target)s?(_\w+)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and without empty ones at the end


def line_error(path: Path, line: int, cause: str, filename: str | None = None) -> DataError:
    return DataError(cause, part=f"{path}, line {line}", filename=filename)


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        cause = "the text is neither UTF-8 nor UTF-16; save the file as UTF-8"
        raise line_error(path, data.count(b"\n", 0, error.start) + 1, cause) from error


def find_file(folder: Path, cell: str) -> str | None:
    """The spelling of a path under which a file exists."""
    slashed = cell.replace("\\", "/")
    forms = slashed, cell, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    for form in forms:
        if os.path.isfile(os.path.join(folder, form)):
            return form if ".." in form else posixpath.normpath(form)
    return None


def is_path(folder: Path, cell: str) -> bool:
    return is_image_name(cell) or find_file(folder, cell) is not None


def read_rows(path: Path) -> list[Row]:
    """Without blank rows. Takes the way of cutting them that yields the most paths of files."""
    text = read_text(path)
    by_spaces = partial(_by_line, text, _path_then_label)
    readers: list[Callable[[], Iterator[Row]]] = [
        *(partial(_delimited, path, text, delimiter) for delimiter in "\t,;|"),
        by_spaces,
        partial(_by_line, text, lambda line: line.split(None, 1)),
    ]
    paths_only = partial(_by_line, text, lambda line: [line])

    def score(reader: Callable[[], Iterator[Row]]) -> tuple[int, int]:
        found = named = 0
        try:
            for _, cells in islice(reader(), _ROWS_TO_JUDGE_BY):
                found += any(find_file(path.parent, cell) for cell in cells)
                named += any(map(is_image_name, cells))
        except DataError:
            named += 1  # most likely the right delimiter, and a stray quote that must be reported
            found += 1
        return found, named

    def cuts(reader: Callable[[], Iterator[Row]]) -> bool:
        try:
            return any(len(row.cells) > 1 for row in islice(reader(), _ROWS_TO_JUDGE_BY))
        except DataError:
            return False

    # A delimiter that cuts nothing may still have to take quotes or empty cells away.
    ranked: list[Callable[[], Iterator[Row]]] = [*filter(cuts, readers), paths_only, *readers]
    best = max(ranked, key=score)
    rows = list(best())
    return list(_with_more_columns(rows)) if best is by_spaces else rows


def _delimited(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    lines = (line.rstrip() + "\n" for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any("\n" in cell and _holds_rows(path.parent, cell, delimiter) for cell in cells):
                raise line_error(path, line, "a quotation mark is not closed")
            if cells := _tidy(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, line, f"no valid CSV: {error}") from error


def _holds_rows(folder: Path, cell: str, delimiter: str) -> bool:
    """Unlike a note of several lines."""
    later = [line.split(delimiter) for line in cell.splitlines()[1:] if delimiter in line]
    fields = [field.strip(' "') for row in later for field in row]
    return is_image_name(cell.split(delimiter)[0]) or any(is_path(folder, f) for f in fields)


def _with_more_columns(rows: list[Row]) -> Iterator[Row]:
    """All after the path is one label, unless the header or a leading number says otherwise."""
    is_data = [is_image_name(row.cells[0]) and not row.cells[0].startswith("#") for row in rows]
    rests = [" ".join(row.cells[1:]) for row in compress(rows, is_data)]
    above = is_data.index(True) - 1 if rests else -1
    headings = " ".join(rows[above].cells).lstrip("# ").split() if above >= 0 else []
    if any(map(_LABEL_HEADING.fullmatch, headings)):
        width = len(headings) if all(len(r.split()) >= len(headings) - 1 for r in rests) else 2
    else:
        headings, width = [], 3 if rests and all(map(_NUMBER_THEN_NAME.match, rests)) else 2
    for number, (line, cells) in enumerate(rows):
        if width > 2 and is_data[number]:
            cells = [cells[0], *map(_unquoted, cells[1].split(None, width - 2))]
        elif width > 2 and number == above and headings:
            cells = headings
        yield Row(line, cells)


def _by_line(text: str, cut: Callable[[str], list[str]]) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if cells := _tidy([_unquoted(cell) for cell in cut(line.strip())]):
            yield Row(number, cells)


def _path_then_label(line: str) -> list[str]:
    if match := _PATH_FIRST.fullmatch(line):
        return list(match.groups())
    return [line] if is_image_name(line) else line.rsplit(None, 1)


def _unquoted(cell: str) -> str:
    return cell[1:-1] if cell.count('"') == 2 and cell[0] == cell[-1] == '"' else cell


def _tidy(cells: list[str]) -> list[str]:
    # Files that were joined end to end have a byte-order mark in the middle.
    cells = [cell.strip().lstrip("\ufeff") for cell in cells]
    while cells and not cells[-1].strip("\x1a"):
        cells.pop()
    return cells
