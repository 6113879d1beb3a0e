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
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ofpipe._convert.sources.names import IMAGE_SUFFIXES, is_image_name
from ofpipe._errors import DataError

_ROWS_TO_JUDGE_BY = 100
_PATH_FIRST = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\"?)\s+(.*)", re.IGNORECASE
)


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
    readers: list[Callable[[], Iterator[Row]]] = [
        *(partial(_delimited, path, text, delimiter) for delimiter in "\t,;|"),
        partial(_by_line, text, _path_then_label),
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
    return list(max(ranked, key=score)())


def _delimited(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    lines = (line.rstrip() + "\n" for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any("\n" in cell and is_image_name(cell.split(delimiter)[0]) for cell in cells):
                raise line_error(path, line, "a quotation mark is not closed")
            if cells := _tidy(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, line, f"no valid CSV: {error}") from error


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
