"""Takes labels from the columns of a list, or from the file that `labels=` names."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing import labels as keys
from ofpipe._listing.labels import Label, Labels, headed, heading, parsed, whole_number
from ofpipe._listing.manifest import NONE, Fields, Manifest
from ofpipe._listing.names import composed, is_image_name, natural_order
from ofpipe._listing.options import NUMBERS, SORTED, ListingOptions
from ofpipe._listing.pairing import NameIndex
from ofpipe._listing.tables.rows import KNOWN_HEADINGS, line_error, read_lines
from ofpipe._listing.tables.table import (
    ListTable,
    WideRowError,
    is_index_column,
    read_table,
    sampled,
)

_CAPTION = re.compile(r"\w*(caption|prompt|description|sentence)s?\d*|text|txt|alttext|comments?")
_NO_CLASS = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*([eE][+-]?[0-9]+)?|\[.*\]")
_WORDS_OF_A_SENTENCE, _FEWEST_COUNTED = 4, 4


def is_caption(table: ListTable, title: str) -> bool:
    """Tells whether a column is headed as captions, or has sentences that mostly do not repeat."""
    long = {cell for cell in table.examples[title] if len(cell.split()) >= _WORDS_OF_A_SENTENCE}
    are_sentences = 2 * len(long) > len(table.examples[title]) > 1
    are_sentences = are_sentences and 2 * len({*table.cells(title)}) > len(table.lines)
    return are_sentences or bool(_CAPTION.fullmatch(heading(title)))


def labels_in_columns(
    table: ListTable,
    others: list[str],
    rows: Sequence[int],
    options: ListingOptions,
    any_column: bool,
) -> Labels | None:
    """Returns the labels of these rows, from the column that `label_key` or its heading chooses.

    Args:
        others: These are the columns that may hold them.
        any_column: If nothing chooses one, the only column that could hold classes is taken.
    """

    def read(title: str) -> Labels:
        cells, origin = table.cells(title), f"the column {title!r:.80} of {table.path.name}"
        found = cells if rows == range(len(cells)) else map(cells.__getitem__, rows)
        return Labels.of(found, origin, keys=(title,))

    def error(row: int, cause: str) -> DataError:
        return table.error(rows[row], cause)

    def are_numbers(raw: Labels) -> bool:
        return raw.keys[0] not in names and None not in map(whole_number, filter(None, raw.values))

    key, names = options.label_key, headed([*keys.CLASS_NAME_KEYS, "name"], others)
    titles = keys.label_keys(others) if key is None else [table.asked_for(key)]
    is_only = any_column and not titles
    if is_only:
        titles = _possible_label_columns(table, others)[:3]  # three are already too many
    found = sorted(map(read, titles), key=are_numbers, reverse=True)  # numbers before their names
    if is_only and len(found) > 1:  # this is clear only for numbers that each have one name
        first, second, *more = found
        is_pair = are_numbers(first) and not are_numbers(second) and second.translation_to(first)
        if more or table.header_line or not (is_pair and first.translation_to(second)):
            remedy = "give `label_key=` its heading or number from 1, or `labels=False` for none"
            raise table.unclear(f"it is unclear which column holds the label: {remedy}")
    may_mix = options.classes is not None
    labels = keys.first_of(parsed(raw, error, raw.keys[0] in names, may_mix) for raw in found)
    if not labels:
        return None
    labels.is_only_column = is_only
    if labels.values[0].name is not None:
        return labels
    # Another column may have a name for each number.
    words = [raw for raw in found[1:] if not are_numbers(raw) and raw.translation_to(labels)]
    for raw in [*map(read, names), *words]:
        if texts := labels.translation_to(raw):
            pairs = zip(labels.values, texts, strict=True)
            labels.values = [Label(label.number, composed(text) or None) for label, text in pairs]
            labels.keys += raw.keys
            break
    return labels


def _possible_label_columns(table: ListTable, others: list[str]) -> list[str]:
    titles = [title for title in others if _may_hold_classes(table, title)]
    # MXNet's lists start with a column of ids, which has no heading and never repeats.
    may_be_ids = len(titles) > 1 and titles[0] == "column_1"
    if may_be_ids and len({*table.cells("column_1")}) == len(table.lines) > _FEWEST_COUNTED:
        return titles[1:]
    return titles


def _may_hold_classes(table: ListTable, title: str) -> bool:
    """Tells whether a column may hold classes, which fractions, lists and row numbers are not."""
    if not (some := table.examples[title]) or any(map(_NO_CLASS.fullmatch, some)):
        return False
    if title == next(iter(table.examples)) and some[0].isdecimal() and len(some) >= _FEWEST_COUNTED:
        return any(cell != str(n) for n, cell in enumerate(table.cells(title), int(some[0])))
    return not is_index_column(title)


def match_rows(
    path: Path, manifest: Manifest, options: ListingOptions
) -> tuple[ListTable, str, list[int]] | None:
    """Returns a list's table, its column of names, and its row for each image, or NONE.

    Returns None unless a line has both the name of an image and something else.
    """
    index, rows = NameIndex(manifest.names, manifest.split), [NONE] * len(manifest)
    table = read_table(path, options, lambda cells: any(map(index.rows, cells)))
    column = table.path_column(None)
    others = [table.cells(title) for title in table.others(column)]
    if not others:
        return None
    for row, cell in enumerate(table.cells(column)):
        for image in index.image_of(cell):
            earlier, rows[image] = rows[image], row
            if earlier != NONE and any(each[row] != each[earlier] for each in others):
                cause = f"{cell!r:.80} is in line {table.lines[earlier]} too, with other values"
                raise table.error(row, cause)
    return (table, column, rows) if set(rows) != {NONE} else None


def attach_label_file(manifest: Manifest, path: Path, options: ListingOptions) -> None:
    """Gives each sample the label and the fields of its row in the file of `labels=`."""
    try:
        found = match_rows(path, manifest, options)
    except WideRowError:  # a name with a comma in it makes a line wider than the others
        if _name_images([*read_lines(path)]):
            raise
        found = None
    if found is None:
        manifest.labels = _labels_in_order(path, manifest, options)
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
    manifest.fields.append(partial(_fields_at, table.fields([column]), rows))
    manifest.labels = labels_in_columns(table, table.others(column), rows, options, any_column=True)
    if manifest.labels:
        manifest.labels.is_only_column = False  # the file was given as labels, so that is no doubt


def _fields_at(fields: Fields, rows: Sequence[int], row: int) -> dict[str, Any]:
    return fields(rows[row])


def _label_lines(path: Path) -> tuple[list[int], list[str]]:
    """Returns the numbers and the texts of the lines that may hold a label."""
    lines, texts = list[int](), list[str]()
    for number, line in enumerate(read_lines(path), 1):
        text = line.strip().rstrip(",;").strip('"')
        if text and not text.startswith("#") and (texts or heading(text) not in KNOWN_HEADINGS):
            lines.append(number)
            texts.append(text)
    return lines, texts


def line_classes(path: Path) -> list[str]:
    """Returns the classes of a file that has one label a line."""
    texts = _label_lines(path)[1]
    return [] if _name_images(texts) else sorted({*map(composed, texts)})


def _labels_in_order(path: Path, manifest: Manifest, options: ListingOptions) -> Labels | None:
    """Reads a file that has one label a line, in the order of the images' sorted names."""
    (lines, texts), images = _label_lines(path), manifest.names
    if _name_images(texts):
        first = manifest.files.path(manifest.image(0))
        cause = f"no line has both a label and the name of an image, such as {first}"
        raise DataError(f"{cause}; without names, a line has one label alone", part=str(path))
    if len(texts) != len(images):
        cause = f"it has {len(texts):,} labels, one a line, but there are {len(images):,} images"
        raise DataError(cause, part=str(path))
    natural = [natural_order(name.lower()) for name in images]
    ranks = {SORTED: _ranks(list(images)), NUMBERS: _ranks(natural)}
    found = {way: [texts[rank] for rank in each] for way, each in ranks.items()}
    if options.label_key not in ranks and found[SORTED] != found[NUMBERS]:
        cause = (
            "the order of its lines is unclear: `label_key='sorted'` puts 10.jpg before 2.jpg and "
            "B.jpg before a.jpg, and `label_key='numbers'` the other way round"
        )
        raise DoubtError(cause, part=str(path))
    way = NUMBERS if options.label_key == NUMBERS else SORTED

    def error(row: int, cause: str) -> DataError:
        return line_error(path, lines[ranks[way][row]], cause)

    raw = Labels.of(found[way], f"{path.name}, in the order of the names")
    return parsed(raw, error, are_names=False, may_mix=options.classes is not None)


def _ranks(items: list[Any]) -> list[int]:
    """Returns the position that each item would have if they were sorted."""
    return list(np.argsort(sorted(range(len(items)), key=items.__getitem__)).tolist())


def _name_images(texts: list[str]) -> bool:
    """Tells whether the lines name images: by paths, in JSON, or by ids before their labels."""
    cells = [re.split(r"[\s,;|]+", text, maxsplit=1) for text in sampled(texts)]
    if any(is_image_name(word) or word[:1] == "{" for each in cells for word in each):
        return True
    do_repeat = len({each[-1] for each in cells}) < len(cells)
    are_pairs = do_repeat and all(len(each) > 1 for each in cells)
    are_paths = all("/" in text for text in texts)
    return len({each[0] for each in cells}) == len(cells) > 1 and (are_pairs or are_paths)
