"""Cuts the lines of a list into cells, at whatever sets its paths apart."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ofpipe._base.limits import limits
from ofpipe._listing import headings
from ofpipe._listing.names import IMAGE_SUFFIXES, PLUGIN_SUFFIXES, is_image_name
from ofpipe._listing.roots import Find, count_found
from ofpipe._listing.text_files import line_error, read_lines

_DELIMITERS = "\t,;|"
_SUFFIX = rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES | PLUGIN_SUFFIXES))})\"?"
_AFTER_PATH = re.compile(rf"{_SUFFIX}(?: *([{_DELIMITERS}])| )", re.IGNORECASE)
_PATH_END = re.compile(rf"({_SUFFIX})\s+", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
_NUMBER_THEN_NAME = re.compile(r"[0-9]+\s+[^\s0-9+-]")
_LABEL_HEADING = re.compile(r"(label|class|category|target)s?(_\w+)?", re.IGNORECASE)
_PROSE = re.compile(r"#.*[:.,] ")
_MOST_BEFORE_PATH = 4

Cut = Callable[[str], list[str]]


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and without empty ones at the end


def delimiter_of(lines: Sequence[str]) -> str | None:
    """What follows the paths, or else what most lines hold. None stands for spaces.

    csv.Sniffer knows nothing of paths, and takes the commas of a caption for delimiters.
    """
    after = Counter(match[1] for match in map(_AFTER_PATH.search, lines) if match)
    if 2 * after.total() >= len(lines) > 0:
        return after.most_common(1)[0][0]
    counts = {d: sum(d in line for line in lines) for d in _DELIMITERS}
    usual = [d for d in _DELIMITERS if 2 * counts[d] > len(lines)]
    # Between semicolons, commas may mark decimals; those come after the id.
    return max(usual, key=lambda d: (counts[d], -lines[-1].find(d)), default=None)


def delimited_rows(path: Path, delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.max_line_length))
    lines = (f"{line}\n" for line in read_lines(path))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(_holds_rows(cell, delimiter, len(cells)) for cell in cells if "\n" in cell):
                raise line_error(path, line, "a quotation mark is not closed")
            if cells := _tidy(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, line, f"a quotation mark is not closed: {error}") from error


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Unlike a note of several lines."""
    first, *later = (line.split(delimiter) for line in cell.splitlines())
    fields = [first[0], *(field for row in later if len(row) > 1 for field in row)]
    runs_to_the_end = cell.endswith("\n") and any(len(row) >= max(2, width) for row in later)
    return runs_to_the_end or any(is_image_name(field.strip(' "')) for field in fields)


def spaced_cuts() -> list[tuple[int, Cut]]:
    """Each way to cut at spaces, which a path may hold too, with the number of cells before it."""
    ends: list[Cut] = [_at_extension, lambda rest: rest.split(None, 1), lambda rest: [rest]]
    return [(n, partial(_cut, n, end)) for n in range(_MOST_BEFORE_PATH + 1) for end in ends]


def paths_by(before: int, cut: Cut, lines: Iterable[str]) -> list[str]:
    return [cells[before] for cells in map(cut, lines) if len(cells) > before]


def spaced_rows(
    path: Path, start: Sequence[str], sample: Sequence[str], find: Find
) -> Iterator[Row]:
    """`start` has the file's first lines, and `sample` some of those."""

    def merit(way: tuple[int, Cut]) -> tuple[int, int, int]:
        cells = paths_by(*way, sample)
        found = count_found(find, cells)
        return found, sum(map(is_image_name, cells)), -sum(" " in c for c in cells if found)

    before, cut = max(spaced_cuts(), key=merit)

    def is_data(cells: list[str]) -> bool:
        names_image = len(cells) > before and (is_image_name(cells[before]) or find(cells[before]))
        return bool(names_image) and not cells[0].startswith("#")

    data = [(i, cells) for i, cells in enumerate(map(cut, start)) if is_data(cells)]
    first = next((i for i, cells in data if len(cells) == len(data[-1][1])), 0)
    rests = [" ".join(cells[before + 1 :]) for i, cells in data if i >= first]
    header = start[first - 1] if first and not _PROSE.match(start[first - 1]) else ""
    more, titles = _after_the_path(rests, header.lstrip("# ").split(), before)
    for number, line in enumerate(read_lines(path), 1):
        cells = cut(line)
        if titles and line == header:
            cells = titles
        elif more > 1 and len(cells) > before + 1 and not _PROSE.match(line):
            cells = [*cells[:-1], *map(_unquoted, cells[-1].split(None, more - 1))]
        if cells:
            yield Row(number, cells)


def _after_the_path(rests: list[str], titles: list[str], before: int) -> tuple[int, list[str]]:
    """How many columns follow the path, and the header if `titles` are one.

    All after the path is one label, unless the header or numbers say otherwise.
    """
    words = [rest.split() for rest in rests]
    fewest, most = min(map(len, words), default=0), max(map(len, words), default=0)
    titled = len(titles) - before - 1
    is_header = any(map(_LABEL_HEADING.fullmatch, titles)) or (
        titled >= 0 and headings.heading(titles[before]) in headings.KNOWN
    )
    if is_header:
        return (titled, titles) if 0 <= titled <= fewest else (1, [])
    if fewest == most > 1 and all(_NUMBER.fullmatch(word) for row in words for word in row[1:]):
        if all(_NUMBER.fullmatch(row[0]) for row in words):
            if titled == most - 1 and not before:  # the paths have no heading
                return most, ["path", *titles]
            return most, titles if titled == most else []
        if most > 4:  # a name and a box
            return most, []
    return 2 if rests and all(map(_NUMBER_THEN_NAME.match, rests)) else 1, []


def _cut(before: int, end: Cut, line: str) -> list[str]:
    *cells, rest = line.strip().split(None, before) or [""]
    return _tidy([_unquoted(cell) for cell in [*cells, *end(rest)]])


def _at_extension(rest: str) -> list[str]:
    if match := _PATH_END.search(rest):
        return [rest[: match.end(1)], rest[match.end() :]]
    return [rest] if is_image_name(_unquoted(rest)) else rest.rsplit(None, 1)


def _unquoted(cell: str) -> str:
    return cell[1:-1] if cell.count('"') == 2 and cell[0] == cell[-1] == '"' else cell


def _tidy(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
