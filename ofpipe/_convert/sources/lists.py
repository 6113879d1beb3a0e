"""A list of paths and labels: .csv, .tsv or .txt."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ofpipe._base.errors import DataError
from ofpipe._convert import tables
from ofpipe._convert.sources.files import FileSource
from ofpipe._convert.sources.interface import NO_LABEL, Keys, Label
from ofpipe._convert.sources.label_texts import (
    composed,
    label_names,
    number_texts,
    parse_labels,
    whole_number,
)
from ofpipe._convert.sources.list_rows import Row, find_file, is_path, line_error, read_rows
from ofpipe._convert.sources.names import warn

LIST_SUFFIXES = (".csv", ".tsv", ".txt")

# Headings without case, spaces or underscores, the likeliest first.
_PATHS = ("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "img")
_LABELS = ("label", "labels", "classlabel", "classid", "labelid", "classindex", "target")
_EITHER = ("class", "category")
_NAMES = ("classname", "labelname", "categoryname", "synset", "name")
_NO_LABELS = ("", "id", "index", "width", "height", "size", "split")
_PATH_LIKE = re.compile(r"\S*[/\\]\S*|\S+\.[A-Za-z]\w{1,4}")
_NUMBERING = re.compile("label|class|cat|target")
_AS_NAMES = "if they all are names, head their column 'class_name'"


class ListSource(FileSource):
    kind = "a list"

    def __init__(self, path: Path, keys: Keys) -> None:
        super().__init__(path.parent)
        self._path = path
        rows = read_rows(path)
        if path.name == tables.LABELS_FILE:
            rows = [Row(line, list(map(tables.original_text, cells))) for line, cells in rows]
        start = next((i for i, row in enumerate(rows) if self._path_columns(row)), None)
        if start is None:
            cause = "no line names an image file; paths count from the list's own folder"
            raise DataError(cause, part=str(path))
        self._header, above = self._find_header(rows[:start], rows[start:], keys)
        self._rows = [row for row in rows[above:] if not self._is_remark(row)]
        self._lines = array("q", (row.line for row in self._rows))
        self.passed_over["title or comment lines"] = (
            len(rows) - len(self._rows) - bool(self._header)
        )
        self._check_widths()
        path_column = self._path_column(rows[start], keys.image)
        labels = self._labels(path_column, keys.label)
        for cell, label in zip(self._column(path_column), labels, strict=True):
            self.add_file(find_file(path.parent, cell) or cell, label)
        del self._rows

    def error(self, row: int, cause: str) -> DataError:
        name = self.names[row] if row < len(self) else None
        return line_error(self._path, self._lines[row], cause, name)

    def _path_columns(self, row: Row) -> list[int]:
        if row.cells[0].startswith("#") and not find_file(self._path.parent, row.cells[0]):
            return []
        return [i for i, cell in enumerate(row.cells) if is_path(self._path.parent, cell)]

    def _find_header(
        self, above: list[Row], below: list[Row], keys: Keys
    ) -> tuple[Row | None, int]:
        """The header among the rows above the first image, and where the data starts."""
        known = {*_PATHS, *_LABELS, *_EITHER, *_NAMES, *map(_heading, filter(None, keys))}
        # The last heading counts, but one that is commented out only if there is no other.
        last_first = reversed(list(enumerate(above)))
        for i, row in sorted(last_first, key=lambda pair: pair[1].cells[0].startswith("#")):
            if len(row.cells) >= min(2, len(below[0].cells)) and known & {*_headings(row)}:
                return row, i + 1
        # A row whose path is mistyped must not pass for a title.
        values = {cell for row in below for cell in row.cells}
        for i, row in enumerate(above):
            if len(row.cells) == len(below[0].cells) and any(
                cell in values or whole_number(cell) is not None or _PATH_LIKE.fullmatch(cell)
                for cell in filter(None, row.cells)
            ):
                return None, i
        is_header = above and len(above[-1].cells) >= max(2, len(below[0].cells))
        return above[-1] if is_header else None, len(above)

    def _is_remark(self, row: Row) -> bool:
        if row.cells[0].startswith("#") and not self._path_columns(row):
            if any(find_file(self._path.parent, cell) for cell in row.cells[1:]):
                cause = "it names an image, but is left out as a comment"
                warn(str(line_error(self._path, row.line, cause)))
            return True
        return self._header is not None and row.cells == self._header.cells

    def _check_widths(self) -> None:
        widths = Counter(len(row.cells) for row in self._rows)
        width = len(self._header.cells) if self._header else widths.most_common(1)[0][0]
        for i, row in enumerate(self._rows):
            if len(row.cells) > width:
                raise self.error(
                    i,
                    f"it has {len(row.cells)} columns where {width} are expected; put a value "
                    "that holds the delimiter in quotation marks",
                )

    def _column(self, number: int) -> list[str]:
        return [row.cells[number] if number < len(row.cells) else "" for row in self._rows]

    def _headed(self, headings: Iterable[str], among: Sequence[int]) -> int | None:
        """The column with the first of `headings` that occurs."""
        if self._header:
            present = _headings(self._header)
            for heading in headings:
                found = [i for i in among if present[i] == heading]
                if len({tuple(self._column(i)) for i in found}) > 1:
                    raise self._unclear(
                        f"two columns are headed {self._header.cells[found[0]]!r:.80}"
                    )
                if found:
                    return found[0]
        return None

    def _asked_for(self, key: str) -> int:
        found = self._headed([_heading(key)], range(len(self._header.cells) if self._header else 0))
        if found is None:
            raise self._unclear(f"no column is headed {key!r:.80}")
        return found

    def _unclear(self, cause: str) -> DataError:
        row = self._header or self._rows[0]
        return line_error(self._path, row.line, f"{cause}; the line has {row.cells}")

    def _path_column(self, first: Row, key: str | None) -> int:
        if key is not None:
            return self._asked_for(key)
        columns = self._path_columns(first)
        existing = [i for i in columns if find_file(self._path.parent, first.cells[i])] or columns
        found = existing[0] if len(existing) == 1 else self._headed(_PATHS, existing)
        if found is None:
            raise self._unclear("several columns hold images: name one with --image-key")
        return found

    def _labels(self, path_column: int, key: str | None) -> list[Label]:
        width = max(len(row.cells) for row in [*self._rows, self._header or self._rows[0]])
        others = [i for i in range(width) if i != path_column]
        names = self._headed(_NAMES, others)
        column = self._headed(_LABELS + _EITHER, others) if key is None else self._asked_for(key)
        if column is None:
            column = self._only_column(others) if names is None else names
        if column is None or not any(texts := self._column(column)):
            if others:
                warn(f"{self._path}: no column holds labels; --label-key can name one")
            return [NO_LABEL] * len(self._rows)
        if column == names and all(texts):
            self.classes, labels = label_names(texts)
        else:
            self.classes, labels = parse_labels(texts, self.error, _AS_NAMES)
        if self.classes:
            if key is None:
                self._point_out_own_numbers(labels, others)
            return labels
        self.number_texts = number_texts(texts)
        if names is None:
            names = self._headed(_EITHER, [i for i in others if i != column])
        if names is None and not self._header and len(used := self._used(others)) == 2:
            names = sum(used) - column
        return labels if names is None else self._named(labels, names)

    def _point_out_own_numbers(self, labels: list[Label], columns: Sequence[int]) -> None:
        class_count = len(self.classes or ())
        if not self._header or class_count < 2:
            return
        for column in self._used(columns):
            heading = self._header.cells[column]
            if not _NUMBERING.search(_heading(heading)):
                continue
            texts = set(zip(labels, self._column(column), strict=True))
            pairs = {(label.number, whole_number(text)) for label, text in texts}
            own = {number for _, number in pairs}
            is_one_to_one = None not in own and len(own) == len(pairs) == class_count
            if is_one_to_one and any(a != b for a, b in pairs):
                warn(
                    f"{self._path}: the classes are numbered in sorted order, not as in column "
                    f"{heading!r:.80}; --label-key can name that"
                )

    def _used(self, columns: Sequence[int]) -> list[int]:
        headings = _headings(self._header) if self._header else None
        return [
            i
            for i in columns
            if any(self._column(i)) and not (headings and headings[i] in _NO_LABELS)
        ]

    def _only_column(self, others: Sequence[int]) -> int | None:
        used = self._used(others)
        if len(used) == 2 and not self._header:  # a number and its name leave no doubt
            first, second = map(self._column, used)
            numeric = [i for i in used if None not in map(whole_number, self._column(i))]
            pairs = set(zip(first, second, strict=True))
            if len(numeric) == 1 and len(pairs) == len(set(first)) == len(set(second)):
                return numeric[0]
        if len(used) > 1:
            raise self._unclear("it is unclear which column holds the label: head it 'label'")
        return used[0] if used else None

    def _named(self, labels: list[Label], column: int) -> list[Label]:
        named: dict[Label, Label] = {}
        names = map(composed, self._column(column))
        for row, (label, name) in enumerate(zip(labels, names, strict=True)):
            if name and (known := named.setdefault(label, Label(label.number, name))).name != name:
                cause = f"label {label.number} is {name!r:.80} here, but {known.name!r:.80} above"
                warn(f"{self.error(row, cause)}; so no class names are stored")
                return labels
        return [named.get(label, label) for label in labels]


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _headings(row: Row) -> list[str]:
    return [_heading(cell) for cell in row.cells]
