"""Reads the lines of a text file, and cuts those of a list into cells."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._listing.labels import ID_KEYS, LABEL_KEYS, NAME_KEYS, PATH_KEYS, heading
from ofpipe._listing.names import IMAGE_SUFFIXES, PLUGIN_SUFFIXES, is_image_name
from ofpipe._listing.unreadable import cause_by_content, translate_errors

KNOWN_HEADINGS = frozenset([*PATH_KEYS, *ID_KEYS, *LABEL_KEYS, *NAME_KEYS, "name"])
_DELIMITERS = "\t,;|"
_SUFFIX = rf"(?:{'|'.join(map(re.escape, [*IMAGE_SUFFIXES, *PLUGIN_SUFFIXES]))})\"?"
_AFTER_PATH = re.compile(rf"{_SUFFIX}(?: *([{_DELIMITERS}])| )", re.IGNORECASE)
# Between spaces, a path runs to its extension, or else to the end of the word with its last slash.
_PATH = re.compile(rf"(.*?{_SUFFIX}|.*/\S*|\S*)(?:\s+|$)(.*)", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
_PROSE = re.compile(r"#.*[:.,] ")

ListRow = tuple[int, list[str]]  # its line, and its cells without empty ones at the end


def line_error(path: Path, line: int, cause: str, filename: str | None = None) -> DataError:
    return DataError(cause, part=f"{path}, line {line}", filename=filename)


def read_lines(path: Path) -> Iterator[str]:
    """Yields the lines of a file in UTF-8 or UTF-16, without trailing space."""
    with translate_errors(path), open(path, "rb") as file:
        start = file.read(512)
    if cause := cause_by_content(start):
        raise DataError(cause, part=str(path))
    number = 1
    with translate_errors(path), open(path, encoding=json.detect_encoding(start)) as text:
        try:
            while line := text.readline(limits.max_line_length + 1):
                if len(line.rstrip("\n")) > limits.max_line_length:
                    cause = limits.refusal("max_line_length", "the line has too many characters")
                    raise line_error(path, number, cause)
                # Files that were joined end to end have a byte-order mark in the middle.
                yield line.lstrip("\ufeff").rstrip().rstrip("\x1a")
                number += 1
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start)
            cause = "the text is neither UTF-8 nor UTF-16; save the file as UTF-8"
            raise line_error(path, number, cause) from error


def read_class_names(path: Path) -> list[str]:
    """Reads a name a line. Each line counts, since its position is its label."""
    classes = [line.strip() for line in "\n".join(read_lines(path)).rstrip().splitlines()]
    for number, name in enumerate(classes, 1):
        if not name or name.startswith("# "):
            cause = "the line is blank or a comment, so the labels of the names below are unclear"
            raise line_error(path, number, cause)
    return classes


def delimiter_of(lines: Sequence[str]) -> str | None:
    """Returns the delimiter after the paths, or else that of most lines. None stands for spaces.

    csv.Sniffer knows nothing of paths, and takes the commas of a caption for delimiters.
    """
    after = Counter(match[1] for match in map(_AFTER_PATH.search, lines) if match)
    if 2 * after.total() >= len(lines) > 0:
        return after.most_common(1)[0][0]
    counts = {d: sum(d in line for line in lines) for d in _DELIMITERS}
    usual = [d for d in _DELIMITERS if 2 * counts[d] > len(lines)]
    # Between semicolons, commas may mark decimals. So in a tie the first in the line wins.
    return max(usual, key=lambda d: (counts[d], -lines[-1].find(d)), default=None)


def delimited_rows(path: Path, delimiter: str, clean: Callable[[str], str]) -> Iterator[ListRow]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.max_line_length))
    lines = (f"{line}\n" for line in read_lines(path))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(_holds_rows(cell, delimiter, len(cells)) for cell in cells if "\n" in cell):
                raise line_error(path, line, "a quotation mark is not closed")
            cells = [*map(clean, cells)]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, line, f"a quotation mark is not closed: {error}") from error


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Tells the rows that an open quotation mark has swallowed from a note of several lines."""
    first, *later = (line.split(delimiter) for line in cell.splitlines())
    fields = [first[0], *(field for row in later if len(row) > 1 for field in row)]
    runs_to_the_end = cell.endswith("\n") and any(len(row) >= max(2, width) for row in later)
    return runs_to_the_end or any(is_image_name(field.strip(' "')) for field in fields)


def spaced_cells(line: str, before: int, after: int = 1) -> list[str]:
    """Cuts a line into `before` words, a path that may hold spaces, and `after` more cells."""
    *cells, rest = line.split(None, 0 if line.startswith("# ") else before) or [""]
    match = _PATH.fullmatch(rest)
    path, rest = match.groups() if match else (rest, "")
    cells += path, *rest.split(None, after - 1)
    return [c[1:-1] if c.count('"') == 2 and c[0] == c[-1] == '"' else c for c in cells if c]


def spaced_rows(path: Path, start: Sequence[str], before: int) -> Iterator[ListRow]:
    """Cuts lines at spaces. All after the path is one cell, unless a header or numbers show more.

    Args:
        start: The file's first lines.
        before: The number of words before the path.
    """
    later = start[len(start) // 2 :]  # which are neither titles nor the header
    rests = [spaced_cells(line, before, len(line))[before + 1 :] for line in later]
    counts = {len(words) for words in rests}
    after = 1
    are_numbers = all(_NUMBER.fullmatch(word) for words in rests for word in words[1:])
    starts_with_number = _NUMBER.fullmatch(" ".join(rests[0][:1])) if rests else None
    if len(counts) == 1 and are_numbers and (max(counts) > 4 or starts_with_number):
        after = max(counts)
    elif all(len(words) > 1 and words[0].isdecimal() and words[1][0].isalpha() for words in rests):
        after = 2  # a number and its name
    header, titles = None, list[str]()
    for line in start[: min(10, len(start) - 1)]:
        words = line.lstrip("# ").split()
        if _PROSE.match(line) or any(map(is_image_name, words)):
            continue
        is_known = KNOWN_HEADINGS.intersection(map(heading, words))
        has_numbers = any(map(_NUMBER.fullmatch, words))
        if is_known and 0 <= len(words) - before - 1 <= min(counts):
            header, titles, after = line, words, max(len(words) - before - 1, 1)
        elif len(words) == after > 1 and not has_numbers:
            header, titles = line, ["path", *words]  # the paths have no heading
        elif len(words) == before + 1 + after > 2 and not has_numbers:
            header, titles = line, words
    for number, line in enumerate(read_lines(path), 1):
        cells = list(titles) if line == header else spaced_cells(line, before, after)
        if cells:
            yield number, cells
