"""Cuts the lines of a list into cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ofpipe._base.limits import limits
from ofpipe._listing.labels import ID_KEYS, LABEL_KEYS, NAME_KEYS, PATH_KEYS, heading
from ofpipe._listing.names import IMAGE_SUFFIXES, PLUGIN_SUFFIXES, is_image_name
from ofpipe._listing.tables.lines import line_error, read_lines

KNOWN_HEADINGS = frozenset([*PATH_KEYS, *ID_KEYS, *LABEL_KEYS, *NAME_KEYS, "name"])
_DELIMITERS = "\t,;|"
_SUFFIX = rf"(?:{'|'.join(map(re.escape, [*IMAGE_SUFFIXES, *PLUGIN_SUFFIXES]))})\"?"
_AFTER_PATH = re.compile(rf"{_SUFFIX}(?: *([{_DELIMITERS}])| )", re.IGNORECASE)
# Between spaces, a path runs to its extension, or else to the end of the word with its last slash.
_PATH = re.compile(rf"(.*?{_SUFFIX}|.*/\S*|\S*)(?:\s+|$)(.*)", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
_PROSE = re.compile(r"#.*[:.,] ")

Row = tuple[int, list[str]]  # its line, and its cells without empty ones at the end


def delimiter_of(lines: Sequence[str]) -> str | None:
    """Gives what follows the paths, or else what most lines hold. None stands for spaces.

    csv.Sniffer knows nothing of paths, and takes the commas of a caption for delimiters.
    """
    after = Counter(match[1] for match in map(_AFTER_PATH.search, lines) if match)
    if 2 * after.total() >= len(lines) > 0:
        return after.most_common(1)[0][0]
    counts = {d: sum(d in line for line in lines) for d in _DELIMITERS}
    usual = [d for d in _DELIMITERS if 2 * counts[d] > len(lines)]
    # Between semicolons, commas may mark decimals; those come after the id.
    return max(usual, key=lambda d: (counts[d], -lines[-1].find(d)), default=None)


def delimited_rows(path: Path, delimiter: str, clean: Callable[[str], str]) -> Iterator[Row]:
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


def spaced(line: str, before: int, after: int = 1) -> list[str]:
    """Cuts a line into so many words, a path that may hold spaces, and so many more cells."""
    *cells, rest = line.split(None, 0 if line.startswith("# ") else before) or [""]
    path, rest = match.groups() if (match := _PATH.fullmatch(rest)) else (rest, "")
    cells += path, *rest.split(None, after - 1)
    return [c[1:-1] if c.count('"') == 2 and c[0] == c[-1] == '"' else c for c in cells if c]


def spaced_rows(path: Path, start: Sequence[str], before: int) -> Iterator[Row]:
    """Takes all after the path for one label, unless a header or numbers say otherwise.

    Args:
        start: The file's first lines.
        before: The number of words before the path.
    """
    rests = [spaced(line, before, len(line))[before + 1 :] for line in start[len(start) // 2 :]]
    counts = {len(words) for words in rests}
    after, titles = 1, list[str]()
    are_numbers = all(_NUMBER.fullmatch(word) for words in rests for word in words[1:])
    starts_with_number = _NUMBER.fullmatch(" ".join(rests[0][:1])) if rests else None
    if len(counts) == 1 and are_numbers and (max(counts) > 4 or starts_with_number):
        after = max(counts)
    elif all(len(words) > 1 and words[0].isdecimal() and words[1][0].isalpha() for words in rests):
        after = 2  # a number and its name
    header = None
    for line in start[: min(10, len(start) - 1)]:
        words = line.lstrip("# ").split()
        if _PROSE.match(line) or any(map(is_image_name, words)):
            continue
        is_known = KNOWN_HEADINGS.intersection(map(heading, words))
        if is_known and 0 <= len(words) - before - 1 <= min(counts):
            header, titles, after = line, words, max(len(words) - before - 1, 1)
        elif len(words) == after > 1 and not any(map(_NUMBER.fullmatch, words)):
            header, titles = line, ["path", *words]  # the paths have no heading
        elif len(words) == before + 1 + after > 2 and not any(map(_NUMBER.fullmatch, words)):
            header, titles = line, words
    for number, line in enumerate(read_lines(path), 1):
        if cells := titles if line == header else spaced(line, before, after):
            yield number, list(cells)
