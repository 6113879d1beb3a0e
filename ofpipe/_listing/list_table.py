"""A list in columns: which rows are its header and its data, and which column names the images."""

import hashlib
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError, listed, warn
from ofpipe._listing import headings, json_lines, list_rows, tables
from ofpipe._listing.columns import Kind, kind_of, odd_cell, value_of
from ofpipe._listing.headings import heading
from ofpipe._listing.interface import Keys, feature_key
from ofpipe._listing.label_texts import whole_number
from ofpipe._listing.list_rows import Row
from ofpipe._listing.names import is_image_name
from ofpipe._listing.roots import Candidates, Find
from ofpipe._listing.text_files import line_error, read_lines
from ofpipe._listing.texts import Texts

JSON_SUFFIXES = (".jsonl", ".ndjson")
LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", *JSON_SUFFIXES)
_FIRST_ROWS, _SAMPLED_ROWS, _TITLE_ROWS = 500, 30, 10
_COLUMNS_OF_IDS = 32  # further right, only names with an extension are looked for
_PATH_LIKE = re.compile(r"\S*[/\\]\S*|\S+\.[A-Za-z]\w{1,4}")
_COLUMN_NUMBER = re.compile(r"(?:column)?([1-9][0-9]{0,5})")


class NoImagesError(DataError):
    """No line of a list names an image."""


class Table:
    """`locate` gets some of the cells that may be paths, and gives what finds their images."""

    def __init__(self, path: Path, keys: Keys, locate: Callable[[Candidates], Find]) -> None:
        self.path, self.lines, self.remarks = path, array("q"), 0
        self.columns: list[Texts] = []
        self.header: Row | None = None
        self._kinds: dict[int, Kind] = {}
        self._delimiter: str | None = None
        self._is_json = path.suffix.lower() in JSON_SUFFIXES
        rows = self._rows(locate)
        start = list(islice(rows, _FIRST_ROWS))
        image_columns = self._image_columns(start, keys.image)
        first = next((i for i, row in enumerate(start) if self._is_data(row, image_columns)), None)
        if first is None:
            cause = "no line names an image file near the list; --root says where its paths start"
            raise NoImagesError(cause, part=str(path))
        if self._is_json:
            first = 0
        else:
            self.header, first = _find_header(start[:first], start[first:], keys)
        self.remarks = first - bool(self.header and not self._is_json)
        self._take(chain(start[first:], rows), image_columns)
        self.path_column = self._path_column(image_columns, keys.image)

    def __len__(self) -> int:
        return len(self.lines)

    def _rows(self, locate: Callable[[Candidates], Find]) -> Iterator[Row]:
        """Also settles `find`."""
        path = self.path
        if self._is_json:
            kinds = json_lines.json_columns(path)
            self.header = Row(1, list(kinds))
            self._kinds = {i: kind for i, kind in enumerate(kinds.values()) if kind}
            rows = json_lines.json_rows(path, kinds)
        else:
            start = list(islice(filter(None, read_lines(path)), _FIRST_ROWS))
            sample = _sampled([line for line in start if not line.startswith("#")] or start)
            self._delimiter = list_rows.delimiter_of(sample)
            if self._delimiter is None:
                self.find = locate(
                    [list_rows.paths_by(*w, sample) for w in list_rows.spaced_cuts()]
                )
                return list_rows.spaced_rows(path, start, sample, self.find)
            rows = list_rows.delimited_rows(path, self._delimiter)
        if path.name == tables.LABELS_FILE:
            rows = (Row(line, [*map(tables.original_text, cells)]) for line, cells in rows)
        first_rows = list(islice(rows, _FIRST_ROWS))
        self.find = locate(_in_columns(_sampled(first_rows)))
        return chain(first_rows, rows)

    def _image_columns(self, start: list[Row], key: str | None) -> list[int]:
        """The columns that may name the images, by how many they name."""
        files: dict[int, int] = {}
        headed_ids: dict[int, int] = {}
        missing: dict[int, int] = {}
        ids: dict[int, int] = {}
        for i, cells in enumerate(_in_columns(_sampled(start))):
            titles = {heading(row.cells[i]) for row in start[:_TITLE_ROWS] if i < len(row.cells)}
            found = {cell: self.find(cell) for cell in set(cells) if cell}
            whole = [
                c for c, name in found.items() if name and is_image_name(c) == is_image_name(name)
            ]
            stems = sum(map(bool, found.values())) - len(whole)
            files[i] = len(whole)
            missing[i] = sum(is_image_name(cell) and "://" not in cell for cell in found)
            # A label such as 1 may be the stem of an image too, but labels repeat.
            if titles.intersection([*headings.PATHS, *headings.IDS, key and heading(key)]):
                headed_ids[i] = stems
            elif 2 * stems > len(cells) - 1 and titles.isdisjoint(
                headings.LABELS + headings.EITHER
            ):
                ids[i] = stems
        best = next((kind for kind in (files, headed_ids, missing, ids) if any(kind.values())), {})
        self._lacks_extensions = best is headed_ids or best is ids
        self._id_columns = [i for i, n in ids.items() if n >= max(best.values(), default=0) > 0]
        columns = [i for i in best if 2 * best[i] > max(best.values())]
        return sorted(columns, key=lambda i: -best[i])

    def _is_data(self, row: Row, image_columns: list[int]) -> bool:
        if row.cells and row.cells[0].startswith("#") and not self.find(row.cells[0]):
            return False
        cells = (row.cells[i] for i in image_columns if i < len(row.cells) and row.cells[i])
        return any(is_image_name(cell) or self._names_a_file(cell) for cell in cells)

    def _names_a_file(self, cell: str) -> bool:
        found = self.find(cell)  # a count of rows above the header may be an image's stem too
        return found is not None and (self._lacks_extensions or not is_image_name(found))

    def _take(self, rows: Iterable[Row], image_columns: list[int]) -> None:
        widths = array("i")
        self.columns = [Texts() for _ in (self.header.cells if self.header else ())]
        for row in rows:
            if not self._is_json and self._is_remark(row, image_columns):
                self.remarks += 1
                continue
            self.columns += (Texts([""] * len(self)) for _ in row.cells[len(self.columns) :])
            for i, column in enumerate(self.columns):
                column.append(row.cells[i] if i < len(row.cells) else "")
            self.lines.append(row.line)
            widths.append(len(row.cells))
        width = len(self.header.cells) if self.header else Counter(widths).most_common(1)[0][0]
        if len(self.columns) > width:
            wide = next(i for i, found in enumerate(widths) if found > width)
            raise self.error(
                wide,
                f"it has {widths[wide]} columns where {width} are expected; put a value that "
                "holds the delimiter in quotation marks",
            )

    def _is_remark(self, row: Row, image_columns: list[int]) -> bool:
        if row.cells[0].startswith("#") and not self._is_data(row, image_columns):
            if any(is_image_name(cell) and self.find(cell) for cell in row.cells[1:]):
                cause = "it names an image, but is left out as a comment"
                warn(str(line_error(self.path, row.line, cause)))
            return True
        return self.header is not None and row.cells == self.header.cells

    def _path_column(self, columns: list[int], key: str | None) -> int:
        if key is not None:
            return self.asked_for(key)
        found = columns[0] if len(columns) == 1 else self.headed(headings.PATHS, columns)
        if found is None and self._lacks_extensions:
            found = self.headed(headings.IDS, columns)
            found = columns[0] if found is None else found
        if found is None:
            raise self.unclear("several columns hold images: name one with --image-key")
        if self._lacks_extensions:
            self._point_out_other_ids(found)
        return found

    def _point_out_other_ids(self, taken: int) -> None:
        """Where the images' names are numbers, a count of the rows names them too."""
        if self.heading(taken) in (*headings.PATHS, *headings.IDS) and self.heading(taken) != "id":
            return
        for other in self._id_columns:
            if self.columns[other].content != self.columns[taken].content:
                warn(
                    f"{self.path}: the images are those in column {self.title(taken)!r:.80}, "
                    f"though {self.title(other)!r:.80} names images too; --image-key chooses"
                )
                break

    def heading(self, column: int) -> str | None:
        return heading(self.header.cells[column]) if self.header else None

    def title(self, column: int) -> str:
        """Its heading as it is written. Without one, columns are counted from 1."""
        return (self.header and self.header.cells[column]) or f"column_{column + 1}"

    def headed(self, wanted: Iterable[str], among: Sequence[int]) -> int | None:
        """The column with the first of the `wanted` headings that occurs."""
        for text in wanted:
            if found := [i for i in among if self.heading(i) == text]:
                if len({bytes(self.columns[i].content) for i in found}) > 1:
                    raise self.unclear(f"two columns are headed {self.title(found[0])!r:.80}")
                return found[0]
        return None

    def asked_for(self, key: str) -> int:
        found = self.headed([heading(key)], range(len(self.columns)))
        if found is None and (number := _COLUMN_NUMBER.fullmatch(heading(key))):
            found = int(number[1]) - 1
        if found is None or found >= len(self.columns):
            raise self.unclear(f"no column is headed or numbered {key!r:.80}")
        return found

    def kind(self, column: int) -> Kind:
        if column not in self._kinds:
            self._kinds[column] = kind_of(self.columns[column], self._delimiter)
        return self._kinds[column]

    def features(self, taken: Iterable[int | None]) -> Callable[[int], dict[str, Any]]:
        """What gives a row's cells as features, other than those of the `taken` columns."""
        kept: dict[str, tuple[Texts, Kind]] = {}
        for i in sorted(set(range(len(self.columns))).difference(taken)):
            if (self.header and self.header.cells[i]) or self.columns[i].content:
                key = feature_key(self.title(i))
                kept[f"{key}_{i + 1}" if key in kept else key] = self.columns[i], self.kind(i)
                self._point_out_numbers_as_text(i)
        return partial(_features_of, kept)

    def _point_out_numbers_as_text(self, column: int) -> None:
        start, cells = f"column {self.title(column)!r:.80} is stored as text", self.columns[column]
        if self.kind(column) == Kind.UNCLEAR:
            warn(
                f"{self.path}: {start}, since the comma in its numbers may mark decimals or "
                "thousands; write them with a point"
            )
        elif self.kind(column) == Kind.TEXT and (row := odd_cell(cells)) is not None:
            warn(str(self.error(row, f"{cells[row]!r:.80} is no number, so {start}")))

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.header and self.header.cells).encode())
        for column in self.columns:
            digest.update(column.content)
            digest.update(column.ends)
        return digest.hexdigest()

    def error(self, row: int, cause: str) -> DataError:
        return line_error(self.path, self.lines[row], cause)

    def unclear(self, cause: str) -> DataError:
        line, cells = self.header or (self.lines[0], [column[0] for column in self.columns])
        return line_error(self.path, line, f"{cause}; the line has {listed(cells)}")


def _sampled(items: list[Any]) -> list[Any]:
    return items[:: -(-len(items) // _SAMPLED_ROWS) or 1]


def _in_columns(rows: list[Row]) -> list[list[str]]:
    columns: list[list[str]] = [[] for _ in range(max((len(r.cells) for r in rows), default=0))]
    for row in rows:
        for column, cell in zip(columns, row.cells, strict=False):
            column.append(cell)
    return [
        c if i < _COLUMNS_OF_IDS else [*filter(is_image_name, c)] for i, c in enumerate(columns)
    ]


def _find_header(above: list[Row], below: list[Row], keys: Keys) -> tuple[Row | None, int]:
    """The header among the rows above the first image, and where the data starts."""
    known = {*headings.KNOWN, *(heading(key) for key in keys if key and not key.isdecimal())}
    # The last heading counts, but one that is commented out only if there is no other.
    last_first = reversed(list(enumerate(above)))
    for i, row in sorted(last_first, key=lambda pair: pair[1].cells[0].startswith("#")):
        width = len(below[0].cells) if row.cells[0].startswith("#") else min(2, len(below[0].cells))
        if len(row.cells) >= width and known & {*map(heading, row.cells)}:
            return row, i + 1
    # A row whose path is mistyped must not pass for a title.
    values = {cell for row in below for cell in row.cells}
    for i, row in enumerate(above):
        if len(row.cells) == len(below[0].cells) and any(
            cell in values or whole_number(cell) is not None or _PATH_LIKE.fullmatch(cell)
            for cell in filter(None, row.cells)
            if not row.cells[0].startswith("#")
        ):
            return None, i
    is_header = above and len(above[-1].cells) >= max(2, len(below[0].cells))
    return above[-1] if is_header else None, len(above)


def _features_of(columns: dict[str, tuple[Texts, Kind]], row: int) -> dict[str, Any]:
    return {key: value_of(cells[row], kind) for key, (cells, kind) in columns.items()}
