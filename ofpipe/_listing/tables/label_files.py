"""Labels from a file of their own: by name, or one a line in the order of the sorted names."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing.joining import NameIndex
from ofpipe._listing.labels import Labels, heading, parsed
from ofpipe._listing.manifest import NONE, Fields, Manifest
from ofpipe._listing.names import composed, in_numeric_order, is_image_name
from ofpipe._listing.options import NUMBERS, SORTED, ListingOptions
from ofpipe._listing.tables.label_columns import labels_in_columns
from ofpipe._listing.tables.lines import line_error, read_lines
from ofpipe._listing.tables.lists import read_table
from ofpipe._listing.tables.rows import KNOWN_HEADINGS
from ofpipe._listing.tables.table import Table, sampled
from ofpipe._listing.tables.text_table import WideRowError


def by_name(
    path: Path, manifest: Manifest, options: ListingOptions
) -> tuple[Table, str, list[int]] | None:
    """Gives the table, its column of names, and its row for each image, which may be NONE.

    Gives None unless a line has both the name of an image and something else.
    """
    index, rows = NameIndex(manifest.names, manifest.split), [NONE] * len(manifest)
    table = read_table(path, options, lambda cells: any(map(index.rows, cells)))
    cells = table.cells(column := table.path_column(None))
    others = {title: table.cells(title) for title in table.some if title != column}
    for row, cell in enumerate(cells if others else ()):
        for image in index.image_of(cell):
            earlier, rows[image] = rows[image], row
            if earlier != NONE and any(each[row] != each[earlier] for each in others.values()):
                cause = f"{cell!r:.80} is in line {table.lines[earlier]} too, with other values"
                raise table.error(row, cause)
    return (table, column, rows) if set(rows) != {NONE} else None


def take_labels(manifest: Manifest, path: Path, options: ListingOptions) -> None:
    """Gives each sample the label and the other columns of its row in the file."""
    try:
        found = by_name(path, manifest, options)
    except WideRowError:  # a name with a comma in it makes a line wider than the others
        if _hold_names([*read_lines(path)]):
            raise
        found = None
    if found is None:
        manifest.labels = _in_order(path, manifest, options)
        return
    table, column, rows = found
    if missing := rows.count(NONE):
        cause = (
            f"it has labels for {len(rows) - missing:,} of the {len(rows):,} images, and none for "
            f"{manifest.names[rows.index(NONE)]}; to take only those that it names, make it the "
            "source, or choose their folder in an archive with `root=`"
        )
        raise DataError(cause, part=str(path))
    manifest.passed_over[f"rows of {path.name} for other images"] = len(table.lines) - len(rows)
    manifest.fields.append(partial(_at, table.fields([column]), rows))
    others = [title for title in table.some if title != column]
    if labels := labels_in_columns(table, others, rows, options, any_column=True):
        labels.is_only_column = False  # the file was given as labels, whatever its headings
    manifest.labels = labels


def _at(fields: Fields, rows: Sequence[int], row: int) -> dict[str, Any]:
    return fields(rows[row])


def _texts(path: Path) -> tuple[list[int], list[str]]:
    """Gives the lines that may hold a label, and what they hold."""
    lines, texts = list[int](), list[str]()
    for number, line in enumerate(read_lines(path), 1):
        text = line.strip().rstrip(",;").strip('"')
        if text and not text.startswith("#") and (texts or heading(text) not in KNOWN_HEADINGS):
            lines.append(number)
            texts.append(text)
    return lines, texts


def names_a_line(path: Path) -> list[str]:
    """Gives the classes of a file that has one label a line."""
    texts = _texts(path)[1]
    return [] if _hold_names(texts) else sorted({*map(composed, texts)})


def _in_order(path: Path, manifest: Manifest, options: ListingOptions) -> Labels | None:
    (lines, texts), images = _texts(path), manifest.names
    if _hold_names(texts):
        first = manifest.files.path(manifest.image(0))
        cause = f"no line has both a label and the name of an image, such as {first}"
        raise DataError(f"{cause}; without names, a line has one label alone", part=str(path))
    if len(texts) != len(images):
        cause = f"it has {len(texts):,} labels, one a line, but there are {len(images):,} images"
        raise DataError(cause, part=str(path))
    orders: dict[str, list[Any]] = {SORTED: list(images)}
    orders[NUMBERS] = [in_numeric_order(name.lower()) for name in images]
    places = {
        way: np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).tolist()
        for way, keys in orders.items()
    }
    found = {way: [texts[place] for place in each] for way, each in places.items()}
    if options.label_key not in orders and found[SORTED] != found[NUMBERS]:
        cause = (
            "the order of its lines is unclear: `label_key='sorted'` puts 10.jpg before 2.jpg and "
            "B.jpg before a.jpg, and `label_key='numbers'` the other way round"
        )
        raise DoubtError(cause, part=str(path))
    way = NUMBERS if options.label_key == NUMBERS else SORTED

    def error(row: int, cause: str) -> DataError:
        return line_error(path, lines[places[way][row]], cause)

    raw = Labels.of(found[way], f"{path.name}, in the order of the names")
    return parsed(raw, error, are_names=False, may_mix=options.classes is not None)


def _hold_names(texts: list[str]) -> bool:
    """Tells whether lines hold paths, JSON, or ids before labels that repeat."""
    cells = [re.split(r"[\s,;|]+", text, maxsplit=1) for text in sampled(texts)]
    if any(is_image_name(word) or word[:1] == "{" for each in cells for word in each):
        return True
    do_repeat = len({each[-1] for each in cells}) < len(cells)
    are_pairs = do_repeat and all(len(each) > 1 for each in cells)
    are_paths = all("/" in text for text in texts)
    return len({each[0] for each in cells}) == len(cells) > 1 and (are_pairs or are_paths)
