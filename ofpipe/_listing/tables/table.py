"""Reads a list into columns, whether it has delimiters, spaces or a JSON object a line."""

import json
import math
import re
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._listing.labels import ID_KEYS, PATH_KEYS, headed, heading, whole_number
from ofpipe._listing.manifest import Fields, feature_key
from ofpipe._listing.names import in_words, is_image_name, is_mask_folder
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.tables import rows as cutting
from ofpipe._listing.tables import spreadsheets, values
from ofpipe._listing.tables.rows import ListRow, line_error, read_lines
from ofpipe._listing.tables.values import ColumnKind, cell_value, storable
from ofpipe._listing.texts import Texts, packed

PathTest = Callable[[list[str]], bool]  # tells whether these cells name images that exist

JSON_SUFFIXES = (".jsonl", ".ndjson")
_SAMPLED, _FIRST_ROWS, _ROWS_AT_ONCE, _MOST_BEFORE_PATH = 30, 500, 4096, 4
_MOST_BLANKS = 16  # cells for each byte of a text list, so that memory grows with its size
_MOST_JSON_COLUMNS = 64  # rarer keys are only in their own rows, for the same reason
_ID_HEADING = re.compile(r"[a-z]+[\W_]id")
_PATH_LIKE = re.compile(r"\S*[/\\]\S*|\S+\.[A-Za-z]\w{1,4}")


class WideRowError(DataError):
    """Says that a row has more cells than the list has columns."""


def read_table(path: Path, options: ListingOptions, are_images: PathTest) -> "ListTable":
    if path.suffix.lower() in JSON_SUFFIXES:
        return JsonTable(path)
    return TextTable(path, [*filter(None, (options.image_key, options.label_key))], are_images)


class ListTable(ABC):
    """Holds a list's columns by title. Without a header, those are `column_1` and so on."""

    def __init__(self, path: Path) -> None:
        self.path, self.lines = path, array("q")  # the line of each row
        self.examples: dict[str, list[str]] = {}  # a few cells of each column that are not blank
        self.header_line: int | None = None
        self.remarks = 0  # counts the titles and comments that were left out

    @abstractmethod
    def cells(self, title: str) -> Sequence[str]:
        """Returns a column as text."""

    @abstractmethod
    def fields(self, left_out: Collection[str]) -> Fields:
        """Returns a function that makes features of a row's cells."""

    def others(self, *titles: str) -> list[str]:
        """Returns the titles of all other columns."""
        return [title for title in self.examples if title not in titles]

    def asked_for(self, key: str) -> str:
        """Returns the title of the column that has this heading or this number."""
        numbered = {str(number): title for number, title in enumerate(self.examples, 1)}
        found = [key] if key in self.examples else headed([heading(key)], self.examples)
        if title := found[0] if found else numbered.get(heading(key).removeprefix("column")):
            return title
        raise self.unclear(f"no column is headed or numbered {key!r:.80}")

    def file_columns(self) -> list[str]:
        """Returns the columns whose cells mostly end in an image's extension."""
        columns = self.examples.items()
        return [title for title, cells in columns if 2 * sum(map(is_path, cells)) >= len(cells) > 0]

    def path_column(self, key: str | None) -> str:
        """Chooses the images' column by its cells and heading, never by what lies on the disk."""
        if key is not None:
            return self.asked_for(key)
        if not (files := self.file_columns()):
            found = headed([*PATH_KEYS, *ID_KEYS], self.examples)
            found += (t for t, cells in self.examples.items() if "/" in "".join(cells))
            return (found or sorted(self.examples, key=is_index_column))[0]
        files = headed(PATH_KEYS, files)[:1] or [t for t in files if not is_mask_column(t)] or files
        if len(files) > 1:
            raise self.unclear("several columns hold images: name one with `image_key=`")
        return files[0]

    def error(self, row: int, cause: str) -> DataError:
        return line_error(self.path, self.lines[row], cause)

    def unclear(self, cause: str) -> DataError:
        """Returns a doubt that lists the columns."""
        where = f"{self.path}, line {self.header_line or self.lines[0]}"
        return DoubtError(f"{cause}; the columns are {listed(self.examples)}", part=where)


def is_path(cell: str) -> bool:
    return is_image_name(cell) and "://" not in cell


def is_index_column(title: str) -> bool:
    """Tells whether it is the column that pandas writes its index to."""
    return heading(title) in ("", "unnamed0")


def is_mask_column(title: str) -> bool:
    """Tells whether the column has a heading such as `mask`, `mask_path` or `label_file`."""
    name = title.lower().removesuffix("name").rstrip(" _").removesuffix("path").removesuffix("file")
    return is_mask_folder(name.rstrip(" _"))


def sampled(items: Sequence[Any]) -> list[Any]:
    """Returns a few items from all over the sequence."""
    return [items[i] for i in range(0, len(items), math.ceil(len(items) / _SAMPLED) or 1)]


class JsonTable(ListTable):
    """Holds a list that has a JSON object a line. Its values keep their types."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._counts: Counter[str] = Counter()
        self._blanks: dict[str, Any] = {}  # for a key of texts or floats: what a null stands for
        self._rows = Texts.of(self._checked_lines())
        if not self._counts:
            raise DataError("no line names an image", part=str(path))
        common, rows = dict(self._counts.most_common(_MOST_JSON_COLUMNS)), sampled(self._rows)
        cells = [{key: _as_text(value) for key, value in _json_fields(row).items()} for row in rows]
        titles = (key for key in self._counts if key in common)
        self.examples = {key: [row[key] for row in cells if row.get(key)] for key in titles}
        self.header_line = self.lines[0]

    def _checked_lines(self) -> Iterator[str]:
        for number, line in enumerate(read_lines(self.path), 1):
            try:
                fields = _json_fields(line) if line else {}
            except (ValueError, RecursionError) as error:
                cause = f"no valid JSON: {getattr(error, 'msg', error)}"
                raise line_error(self.path, number, cause) from error
            self._counts.update(fields.keys())
            for key, value in fields.items():
                if isinstance(value, str) and value:
                    self._blanks[key] = ""
                elif key not in self._blanks and values.has_floats(storable(value)):
                    self._blanks[key] = [] if isinstance(value, list) else None
            if line:
                self.lines.append(number)
                yield line

    def cells(self, title: str) -> Sequence[str]:
        return Texts.of(_as_text(_json_fields(line).get(title)) for line in self._rows)

    def fields(self, left_out: Collection[str]) -> Fields:
        return partial(_json_features, self._rows, [*self.examples], self._blanks, [*left_out])


def _json_features(
    rows: Texts, titles: list[str], blanks: dict[str, Any], left_out: list[str], row: int
) -> dict[str, Any]:
    found = dict.fromkeys(titles) | _json_fields(rows[row])
    return {feature_key(k): _typed(k, v, blanks) for k, v in found.items() if k not in left_out}


def _typed(key: str, value: Any, blanks: dict[str, Any]) -> Any:
    """Converts a value to the type of its column, so that all rows agree."""
    is_blank = value is None or value == ""
    if key not in blanks:
        return np.empty(0, np.int32) if is_blank else storable(value)
    if blanks[key] == "":
        return storable(value) if isinstance(value, list) else _as_text(value)
    return values.as_floats(blanks[key] if is_blank else storable(value))


def _json_fields(line: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(line), dict):
        raise ValueError("it must be an object, in braces")
    return dict(values.flattened(value))


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return "" if value is None else json.dumps(int(value) if isinstance(value, bool) else value)


class TextTable(ListTable):
    """Holds a list with delimiters or spaces. `keys` are the headings that the user has named."""

    def __init__(self, path: Path, keys: list[str], are_images: PathTest) -> None:
        super().__init__(path)
        lines = list(islice(filter(None, read_lines(path)), _FIRST_ROWS))
        some = sampled([line for line in lines if not line.startswith("#")] or lines)
        delimiter = cutting.delimiter_of(some)
        if delimiter is None:
            rows = cutting.spaced_rows(path, lines, _words_before_path(some, are_images))
        else:
            is_ours = path.name == spreadsheets.LABELS_FILE
            clean = spreadsheets.original_text if is_ours else str.strip
            rows = cutting.delimited_rows(path, delimiter, clean)
        self._has_decimal_commas = delimiter == ";"
        start = list(islice(rows, _FIRST_ROWS))
        known = {*cutting.KNOWN_HEADINGS, *(heading(key) for key in keys if not key.isdecimal())}
        header, first = _find_header([cells for _, cells in start], known, path)
        self.header_line, titles = (None, []) if header is None else start[header]
        widths = Counter(len(cells) for _, cells in start[first:] if not _is_comment(cells))
        width = len(titles) or widths.most_common(1)[0][0]
        self.remarks = first - 1 if titles else first
        columns = self._read(chain(start[first:], rows), titles, width)
        self._columns: dict[str, Texts] = {}
        for number, cells in enumerate(columns, 1):
            title = titles[number - 1] if titles else f"column_{number}"
            self._columns[f"{title}_{number}" if title in self._columns else title] = cells
        self.examples = {t: [*filter(None, sampled(cells))] for t, cells in self._columns.items()}

    def _read(self, rows: Iterator[ListRow], titles: list[str], width: int) -> list[Texts]:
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
                    raise WideRowError(f"{cause}; {advice}", part=f"{self.path}, line {line}")
                cells += [""] * (width - len(cells))
                self.lines.append(line)
            for i, content in enumerate(contents):
                content.append(packed([cells[i] for _, cells in kept]))
        return [Texts(b"".join(content)) for content in contents]

    def cells(self, title: str) -> Sequence[str]:
        return self._columns[title]

    def fields(self, left_out: Collection[str]) -> Fields:
        kept: dict[str, tuple[Texts, ColumnKind]] = {}
        for number, (title, cells) in enumerate(self._columns.items(), 1):
            if title not in left_out and (title or any(cells)):
                kind = values.column_kind(cells, self._has_decimal_commas)
                if kind == ColumnKind.UNCLEAR:
                    cause = f"in the column {title!r:.80}, 1,234 may be a thousand or about one"
                    raise self.unclear(f"{cause}: write a point for decimals, and no other mark")
                kept[feature_key(title or f"column_{number}")] = cells, kind
        return partial(_text_features, kept)


def _words_before_path(lines: list[str], are_images: PathTest) -> int:
    """Counts the words before each path. Only the files can tell, as a path may hold spaces."""
    for count in range(_MOST_BEFORE_PATH):
        rows = (cutting.spaced_cells(line, count)[count:] for line in lines[len(lines) // 2 :])
        if are_images([cells[0] for cells in rows if cells]):
            return count
    return 0


def _text_features(columns: dict[str, tuple[Texts, ColumnKind]], row: int) -> dict[str, Any]:
    return {key: cell_value(cells[row], kind) for key, (cells, kind) in columns.items()}


def _is_comment(cells: list[str]) -> bool:
    """Tells a comment from the row of a file such as #1.jpg, or of a label such as #ff0000."""
    return cells[0][:1] == "#" and (cells[0][1:2] in (" ", "#") or not any(map(is_path, cells)))


def _find_header(rows: list[list[str]], known: set[str], path: Path) -> tuple[int | None, int]:
    """Returns the position of the header, if there is one, and that of the first row of data."""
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
    later = {cell for cells in rows[first:] for cell in cells if cell}
    for i in (i for i in range(first) if len(rows[i]) == width and not _is_comment(rows[i])):
        has_number = any(whole_number(cell) is not None for cell in rows[i])
        if has_number or later.intersection(rows[i]) or any(map(_PATH_LIKE.fullmatch, rows[i])):
            return None, i
    has_header = first > 0 and len(rows[first - 1]) >= max(2, width)
    return (first - 1 if has_header else None), first
