"""Takes a list's labels from the column that is named, that says so, or that is the only other."""

import re
from collections.abc import Sequence

from ofpipe._base.errors import DataError
from ofpipe._listing import labels as keys
from ofpipe._listing.labels import Label, Labels, headed, heading, whole_number
from ofpipe._listing.names import composed
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.tables.table import Table, is_column

_CAPTION = re.compile(r"\w*(caption|prompt|description|sentence)s?\d*|text|txt|alttext|comments?")
_NO_CLASS = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*([eE][+-]?[0-9]+)?|\[.*\]")
_WORDS_OF_A_SENTENCE, _FEWEST_COUNTED = 4, 4


def is_caption(table: Table, title: str) -> bool:
    """Tells by the heading, or by sentences. Long class names, unlike those, repeat."""
    long = {cell for cell in table.some[title] if len(cell.split()) >= _WORDS_OF_A_SENTENCE}
    are_sentences = 2 * len(long) > len(table.some[title]) > 1
    are_sentences = are_sentences and 2 * len({*table.cells(title)}) > len(table.lines)
    return are_sentences or bool(_CAPTION.fullmatch(heading(title)))


def labels_in_columns(
    table: Table, others: list[str], rows: Sequence[int], options: ListingOptions, any_column: bool
) -> Labels | None:
    """Gives them for those rows. Without `any_column`, only a heading chooses a column."""

    def read(title: str) -> Labels:
        cells, origin = table.cells(title), f"the column {title!r:.80} of {table.path.name}"
        found = cells if rows == range(len(cells)) else map(cells.__getitem__, rows)
        return Labels.of(found, origin, keys=(title,))

    def error(row: int, cause: str) -> DataError:
        return table.error(rows[row], cause)

    def are_numbers(raw: Labels) -> bool:
        return raw.keys[0] not in names and None not in map(whole_number, filter(None, raw.values))

    key, names = options.label_key, headed([*keys.NAME_KEYS[:4], "name"], others)
    titles = keys.label_keys(others) if key is None else [table.asked_for(key)]
    is_only = any_column and not titles
    titles = titles or [t for t in others if any_column and _may_hold_classes(table, t)]
    if is_only and len(titles) > 1 and _starts_with_ids(table, titles):
        titles = titles[1:]
    # Numbers come before names, which then name them.
    found = sorted(map(read, titles[: 3 if is_only else None]), key=are_numbers, reverse=True)
    if is_only and len(found) > 1:
        first, second, *more = found
        is_pair = are_numbers(first) and not are_numbers(second) and second.fixes(first)
        if more or table.header_line or not (is_pair and first.fixes(second)):
            remedy = "give `label_key=` its heading or number from 1, or `labels=False` for none"
            raise table.unclear(f"it is unclear which column holds the label: {remedy}")
    may_mix = options.classes is not None
    labels = keys.first_of(keys.parsed(raw, error, raw.keys[0] in names, may_mix) for raw in found)
    if not labels:
        return None
    labels.is_only_column = is_only
    words = [raw for raw in found[1:] if not are_numbers(raw) and raw.fixes(labels)]
    for raw in [*map(read, names), *words] if labels.values[0].name is None else ():
        if texts := labels.fixes(raw):
            pairs = zip(labels.values, texts, strict=True)
            labels.values = [Label(label.number, composed(text) or None) for label, text in pairs]
            labels.keys += raw.keys
            break
    return labels


def _starts_with_ids(table: Table, titles: list[str]) -> bool:
    """Tells whether a first column without a heading never repeats, as in MXNet's lists."""
    if titles[0] != "column_1":
        return False
    return len({*table.cells("column_1")}) == len(table.lines) > _FEWEST_COUNTED


def _may_hold_classes(table: Table, title: str) -> bool:
    """Rules out fractions, lists, and a first column that counts the rows."""
    if not (some := table.some[title]) or any(map(_NO_CLASS.fullmatch, some)):
        return False
    if title == next(iter(table.some)) and some[0].isdecimal() and len(some) >= _FEWEST_COUNTED:
        return any(cell != str(n) for n, cell in enumerate(table.cells(title), int(some[0])))
    return is_column(title)
