"""Reads a list whose columns are set apart by a delimiter or by spaces."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError
from ofpipe._listing.files.unreadable import moved
from ofpipe._listing.labels import heading, whole_number
from ofpipe._listing.manifest import Fields, feature_key
from ofpipe._listing.names import in_words
from ofpipe._listing.tables import rows as cutting
from ofpipe._listing.tables import spreadsheets
from ofpipe._listing.tables.cells import Kind, kind_of, value_of
from ofpipe._listing.tables.lines import line_error, read_lines
from ofpipe._listing.tables.table import Table, is_path, sampled
from ofpipe._listing.texts import Texts, packed

PathTest = Callable[[list[str]], bool]  # tells whether these name images that exist

_FIRST_ROWS, _ROWS_AT_ONCE, _MOST_BEFORE_PATH = 500, 4096, 4
_MOST_BLANKS = 16  # cells for each byte of the file, so that memory grows with its size
_ID_HEADING = re.compile(r"[a-z]+[\W_]id")
_PATH_LIKE = re.compile(r"\S*[/\\]\S*|\S+\.[A-Za-z]\w{1,4}")


class WideRowError(DataError):
    """A row has more cells than the list has columns."""


class TextTable(Table):
    """`keys` are headings that the user has named."""

    def __init__(self, path: Path, keys: list[str], are_images: PathTest) -> None:
        super().__init__(path)
        lines = list(islice(filter(None, read_lines(path)), _FIRST_ROWS))
        some = sampled([line for line in lines if not line.startswith("#")] or lines)
        if (delimiter := cutting.delimiter_of(some)) is None:
            rows = cutting.spaced_rows(path, lines, _words_before_path(some, are_images))
        else:
            is_ours = path.name == spreadsheets.LABELS_FILE
            clean = spreadsheets.original_text if is_ours else str.strip
            rows = cutting.delimited_rows(path, delimiter, clean)
        self._has_decimal_commas, start = delimiter == ";", list(islice(rows, _FIRST_ROWS))
        known = {*cutting.KNOWN_HEADINGS, *(heading(key) for key in keys if not key.isdecimal())}
        header, first = _find_header([cells for _, cells in start], known, path)
        self.header_line, titles = (None, []) if header is None else start[header]
        widths = Counter(len(cells) for _, cells in start[first:] if not _is_comment(cells))
        self.remarks, width = first - bool(titles), len(titles) or widths.most_common(1)[0][0]
        columns = self._read(chain(start[first:], rows), titles, width)
        self._columns: dict[str, Texts] = {}
        for number, cells in enumerate(columns, 1):
            title = titles[number - 1] if titles else f"column_{number}"
            self._columns[f"{title}_{number}" if title in self._columns else title] = cells
        self.some = {t: [*filter(None, sampled(cells))] for t, cells in self._columns.items()}

    def _read(self, rows: Iterator[cutting.Row], titles: list[str], width: int) -> list[Texts]:
        contents = [list[bytes]() for _ in range(width)]
        most_rows = max(_MOST_BLANKS * self.path.stat().st_size, 1 << 20) // width
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            kept = [row for row in batch if row[1] != titles and not _is_comment(row[1])]
            self.remarks += len(batch) - len(kept)
            if len(self.lines) + len(kept) > most_rows:
                cause = f"its rows fill almost none of its {width:,} columns: remove the others"
                raise DataError(cause, part=str(self.path))
            for line, cells in kept:
                if len(cells) > width:
                    cause = f"it has {len(cells)} columns where {width} are expected"
                    advice = "put a value that holds the delimiter in quotation marks"
                    raise moved(WideRowError(f"{cause}; {advice}"), line_error(self.path, line, ""))
                cells += [""] * (width - len(cells))
                self.lines.append(line)
            for i, content in enumerate(contents):
                content.append(packed([cells[i] for _, cells in kept]))
        return [Texts(b"".join(content)) for content in contents]

    def cells(self, title: str) -> Sequence[str]:
        return self._columns[title]

    def fields(self, left_out: Collection[str]) -> Fields:
        kept: dict[str, tuple[Texts, Kind]] = {}
        for number, (title, cells) in enumerate(self._columns.items(), 1):
            if title not in left_out and (title or any(cells)):
                if (kind := kind_of(cells, self._has_decimal_commas)) == Kind.UNCLEAR:
                    cause = f"in the column {title!r:.80}, 1,234 may be a thousand or about one"
                    raise self.unclear(f"{cause}: write a point for decimals, and no other mark")
                kept[feature_key(title or f"column_{number}")] = cells, kind
        return partial(_features, kept)


def _words_before_path(lines: list[str], are_images: PathTest) -> int:
    """Asks the files, since only they can tell an id before a path from a path with a space."""
    for count in range(_MOST_BEFORE_PATH):
        rows = (cutting.spaced(line, count)[count:] for line in lines[len(lines) // 2 :])
        if are_images([cells[0] for cells in rows if cells]):
            return count
    return 0


def _features(columns: dict[str, tuple[Texts, Kind]], row: int) -> dict[str, Any]:
    return {key: value_of(cells[row], kind) for key, (cells, kind) in columns.items()}


def _is_comment(cells: list[str]) -> bool:
    """Tells a comment from the row of a file such as #1.jpg, or of a label such as #ff0000."""
    return cells[0][:1] == "#" and (cells[0][1:2] in (" ", "#") or not any(map(is_path, cells)))


def _find_header(rows: list[list[str]], known: set[str], path: Path) -> tuple[int | None, int]:
    """Gives the header's position, if there is one, and where the data starts."""
    headers = [i for i, cells in enumerate(rows) if known.intersection(map(heading, cells))]
    data = [i for i, cells in enumerate(rows) if not _is_comment(cells)]
    named = [i for i in data if any(map(is_path, rows[i]))]
    if not named and data:  # the paths have no extensions, but are wider than a title or a count
        headers = headers or [i for i in data[:1] if _ID_HEADING.fullmatch(in_words(rows[i][0]))]
        usual = Counter(len(rows[i]) for i in data).most_common(1)[0][0]
        data = [i for i in data if len(rows[i]) >= usual and i not in headers[:1]]
        named = [i for i in data if re.search("[0-9/]", "".join(rows[i]))] or data
    if not named:
        raise DataError("no line names an image", part=str(path))
    first, width = named[0], len(rows[named[0]])
    # The last heading counts, but one that is commented out only if there is no other.
    for i in sorted((i for i in headers if i < first), key=lambda i: (_is_comment(rows[i]), -i)):
        if len(rows[i]) >= (width if _is_comment(rows[i]) else min(2, width)):
            return i, i + 1
    # A row whose path is mistyped must not pass for a title.
    values = {cell for cells in rows[first:] for cell in cells if cell}
    for i in (i for i in range(first) if len(rows[i]) == width and not _is_comment(rows[i])):
        has_number = any(whole_number(cell) is not None for cell in rows[i])
        if has_number or values.intersection(rows[i]) or any(map(_PATH_LIKE.fullmatch, rows[i])):
            return None, i
    return first - 1 if first and len(rows[first - 1]) >= max(2, width) else None, first
