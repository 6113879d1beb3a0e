"""Labels from a file of their own: by name, or one a line in the order of the sorted names."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError, warn
from ofpipe._listing import headings, names
from ofpipe._listing.coco import Coco, is_coco_name
from ofpipe._listing.doubts import doubt_labels
from ofpipe._listing.interface import Choices, ImageSource, Item, Labelling, unlabelled
from ofpipe._listing.label_texts import composed, parse_labels
from ofpipe._listing.list_labels import labels_in_columns
from ofpipe._listing.list_table import JSON_SUFFIXES, NoImagesError, Table
from ofpipe._listing.places import Places
from ofpipe._listing.spool import Spool
from ofpipe._listing.text_files import line_error, read_lines
from ofpipe._listing.texts import Texts

_Features = Callable[[int], dict[str, Any]]

_FIRST_CELL = re.compile(r"([^\s,;|]*)[\s,;|]*(.*)")
_LABEL_HEADINGS = (*headings.LABELS, *headings.EITHER, *headings.NAMES)


class LabelledSource(ImageSource):
    """Another source's images, with the labels and other columns of a file."""

    def __init__(self, source: ImageSource, path: Path, choices: Choices) -> None:
        super().__init__()
        self._source, self.kind, self.stamp = source, source.kind, source.stamp
        self.names, self.sizes, self.versions = source.names, source.sizes, source.versions
        self.faults, self.passed_over = source.faults, source.passed_over
        self._features: _Features = _no_features
        index = _NameIndex(self.names)
        if is_coco_name(path.name):
            self._take_coco(Coco([path], choices), index)
            return
        try:
            table = Table(path, choices.keys._replace(image=None), lambda _: index.find)
        except NoImagesError:
            table = None
        # A label such as 3 may be the stem of an image too, so names need a column beside them.
        if table and len(table.columns) > 1:
            self._take_by_name(table, index, choices)
        elif table and index.are_names(table.columns[0]):
            raise _neither_form(path, self.names)
        else:
            self.labelling = _in_order(path, self.names, choices)

    def _take_by_name(self, table: Table, index: "_NameIndex", choices: Choices) -> None:
        rows = array("q", [-1]) * len(self)  # the table's, for each image
        unused = []
        for row, cell in enumerate(table.columns[table.path_column]):
            if len(found := index.images(cell)) > 1:
                raise table.error(
                    row,
                    f"both {self.names[found[0]]} and {self.names[found[1]]} have the name "
                    f"{cell!r:.80}: convert one folder, which --root chooses in an archive",
                )
            if not found:
                unused.append(cell)
            elif (earlier := rows[found[0]]) < 0:
                rows[found[0]] = row
            elif any(column[row] != column[earlier] for column in table.columns):
                cause = f"{cell!r:.80} is in line {table.lines[earlier]} too, with other values"
                raise table.error(row, cause)
        if missing := rows.count(-1):
            cause = (
                f"it has labels for {len(self) - missing:,} of the {len(self):,} images, and none "
                f"for {self.names[rows.index(-1)]}; to convert only those that it names, make it "
                "the source, or choose their folder in an archive with --root"
            )
            raise DataError(cause, part=str(table.path))
        if unused:
            warn(
                f"{table.path} has {len(table):,} labels for {len(self):,} images; there is no "
                f"image {unused[0]!r:.80}"
            )
        labelling, used = labels_in_columns(table, choices) or (unlabelled(len(table)), [])
        if not labelling.origin:
            warn(f"{table.path}: no column is taken for labels; --label-key can name one")
        self.labelling = labelling._replace(labels=[labelling.labels[row] for row in rows])
        features = table.features([table.path_column, *used])
        self._features = partial(_of_row, features, rows)
        self.stamp += table.digest()

    def _take_coco(self, coco: Coco, index: "_NameIndex") -> None:
        rows = array("q", [-1]) * len(self)  # the JSON's, for each image
        for name, row in coco.rows.items():
            if len(found := index.images(name)) == 1:
                rows[found[0]] = row if rows[found[0]] == -1 else -2
        if missing := sum(row < 0 for row in rows):
            example = self.names[rows.index(min(rows))]
            cause = (
                f"it does not name {missing:,} of the {len(self):,} images exactly once, such as "
                f"{example}; to take those that it names, make it the source"
            )
            raise DataError(cause, part=str(coco.path))
        if len(coco.rows) > len(self):
            warn(f"{coco.path} names {len(coco.rows):,} images, but there are {len(self):,}")
        labels = coco.labelling.labels
        self.labelling = coco.labelling._replace(labels=[labels[row] for row in rows])
        self._features = partial(_of_row, coco.features, rows)
        self.stamp += coco.stamp
        self.passed_over += coco.passed_over

    def places(self) -> Places:
        places = self._source.places()
        return places._replace(features=partial(_joined, places.features, self._features))

    def fill(self, spool: Spool) -> None:
        self._source.fill(spool)

    def read(self, row: int, spool: Spool) -> Item:
        item = self._source.read(row, spool)
        return Item(item.filename, item.data, self.labels[row], item.features | self._features(row))

    def error(self, row: int, cause: str) -> DataError:
        return self._source.error(row, cause)

    def close(self) -> None:
        self._source.close()


def _no_features(row: int) -> dict[str, Any]:
    return {}


def _of_row(features: _Features, rows: Sequence[int], row: int) -> dict[str, Any]:
    return features(rows[row])


def _joined(first: _Features | None, second: _Features, row: int) -> dict[str, Any]:
    return (first or _no_features)(row) | second(row)


class _NameIndex:
    """A file of labels may give more or fewer of an image's folders, and no extension."""

    def __init__(self, images: Sequence[str]) -> None:
        self._names = images
        self._order = array("q", sorted(range(len(images)), key=self._key))

    def _key(self, image: int) -> str:
        return _backwards(names.stem_of(self._names[image]))

    def images(self, cell: str) -> list[int]:
        """At most two: those whose path ends in the cell's, or else that the cell's ends in."""
        path = names.plain(cell.replace("\\", "/"))
        key, extension = _backwards(names.stem_of(path)), path[len(names.stem_of(path)) :]
        whole = self._starting(key, extension, is_whole=True)
        if found := whole or self._starting(key, extension, is_whole=False):
            return found
        while not found and (key := key[: key.rfind("/", 0, -1) + 1]):
            found = self._starting(key, extension, is_whole=True)
        return found

    def _starting(self, key: str, extension: str, is_whole: bool) -> list[int]:
        found: list[int] = []
        for at in range(bisect_left(self._order, key, key=self._key), len(self._order)):
            other = self._key(image := self._order[at])
            if len(found) == 2 or not (other == key if is_whole else other.startswith(key)):
                break
            if self._names[image].lower().endswith(extension.lower()):
                found.append(image)
        return found

    def are_names(self, cells: Sequence[str]) -> bool:
        """Unlike labels, which repeat, and are numbers if they fit the names by chance."""
        is_distinct = len(set(cells)) == len(cells) > 1
        return is_distinct and all(not cell.isdecimal() and self.images(cell) for cell in cells)

    def find(self, cell: str) -> str | None:
        found = self.images(cell)
        return str(self._names[found[0]]) if found else None


def _backwards(path: str) -> str:
    """The name first, then its folders, so that paths which end alike sort together."""
    return "/".join(reversed(composed(path).split("/"))) + "/"


def _in_order(path: Path, images: Sequence[str], choices: Choices) -> Labelling:
    texts, lines = Texts(), array("q")
    for number, line in enumerate(read_lines(path), 1):
        text = line.strip().rstrip(",;").strip('"')
        is_header = not texts and headings.heading(text) in _LABEL_HEADINGS
        if text and not is_header and not text.startswith("#"):
            texts.append(text)
            lines.append(number)
    if path.suffix.lower() in JSON_SUFFIXES or _start_with_names(texts):
        raise _neither_form(path, images)
    if len(texts) != len(images):
        cause = f"it has {len(texts):,} labels, one a line, but there are {len(images):,} images"
        raise DataError(cause, part=str(path))
    origin = f"{path.name}, in the order of the names"
    labelling = parse_labels(
        texts, lambda i, cause: line_error(path, lines[i], cause), "each line is one label", origin
    )
    order = sorted(range(len(images)), key=images.__getitem__)
    labels = list(labelling.labels)
    for image, label in zip(order, labelling.labels, strict=True):
        labels[image] = label
    for first, second in pairwise(map(images.__getitem__, order)):
        if names.in_numeric_order(first.lower()) > names.in_numeric_order(second.lower()):
            warn(
                f"the names are sorted as text, so {first} gets its label before {second}; if "
                f"{path.name} is in another order, put the names beside the labels"
            )
            break
    return doubt_labels(labelling._replace(labels=labels), choices)


def _neither_form(path: Path, images: Sequence[str]) -> DataError:
    cause = (
        f"no line has both a label and the name of an image, such as {images[0]}; a file "
        "without names has one label a line and nothing else"
    )
    return DataError(cause, part=str(path))


def _start_with_names(texts: Sequence[str]) -> bool:
    """Whether the lines hold names of files or ids, which then fit none of the images."""
    start = list(islice(texts, 1000))
    cells = [match.groups() for match in map(_FIRST_CELL.match, start) if match]
    if any(
        map(names.is_image_name, (word for line in start for word in re.split("[\\s,;|]", line)))
    ):
        return True
    firsts, rests = {first for first, _ in cells}, {rest for _, rest in cells}
    return "" not in rests and len(firsts) == len(cells) > len(rests)
