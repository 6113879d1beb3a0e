"""Which column of a list holds the labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ofpipe._base.errors import warn
from ofpipe._listing import headings
from ofpipe._listing.columns import Kind
from ofpipe._listing.doubts import WRITTEN_LIST, Certainty, are_sentences, doubt_labels
from ofpipe._listing.folder_names import are_splits
from ofpipe._listing.interface import Choices, Label, Labelling
from ofpipe._listing.label_texts import composed, label_names, parse_labels, whole_number
from ofpipe._listing.list_table import Table
from ofpipe._listing.names import is_image_name

_NUMBERING = re.compile("label|class|cat|target")
_REMEDY = "if they all are names, head their column 'class_name'; --no-labels keeps it as a field"
_LISTS = (Kind.LISTS, Kind.FLOAT_LISTS)
_FEWEST_IDS = 4


class ColumnLabels(NamedTuple):
    labelling: Labelling
    columns: list[int]  # those that it has used up


def labels_in_columns(
    table: Table, choices: Choices, may_guess: bool = True
) -> ColumnLabels | None:
    """Without `may_guess`, only a heading makes a column the labels."""
    key, others = choices.keys.label, _others(table)
    names = table.headed(headings.NAMES, others)
    declared = headings.LABELS + headings.EITHER
    column = table.headed(declared, others) if key is None else table.asked_for(key)
    certainty = Certainty.DECLARED
    if column is None and names is not None:
        has_rivals = table.heading(names) == "name" and _possible(table) != [names]
        column, certainty = names, Certainty.GUESSED if has_rivals else Certainty.USUAL
    elif column is None:
        column, certainty = _guess(table, may_guess)
    if column is None:
        return None
    origin = f"the column {table.title(column)!r:.80} of {table.path.name}"
    if not (texts := table.columns[column]).content:
        warn(f"{origin} is empty, so no labels are stored")
        return None
    if table.kind(column) in _LISTS or (key is None and all(map(WRITTEN_LIST.fullmatch, texts))):
        warn(f"{origin} has several labels a row, so it is stored as a field of that name")
        return None
    if column == names and all(texts):
        labelling = label_names(texts, origin)
    else:
        labelling = parse_labels(texts, table.error, _REMEDY, origin)
    used = [column]
    if labelling.classes:
        if key is None:
            _point_out_own_numbers(table, labelling)
    else:
        if names is None:
            names = table.headed(headings.EITHER, [i for i in others if i != column])
        if names is None and not table.header and len(pair := _possible(table)) == 2:
            names = sum(pair) - column if _is_number_and_name(table, column, pair) else None
        if names is not None and (named := _named(table, labelling.labels, names)):
            labelling, used = labelling._replace(labels=named), [column, names]
    labelling = doubt_labels(labelling, choices, certainty)
    return ColumnLabels(labelling, used if labelling.origin else [])


def has_captions(table: Table) -> bool:
    return any(_is_caption(table, column) for column in _others(table))


def has_only_bookkeeping(table: Table) -> bool:
    """Whether no column says anything about what an image shows."""
    return all(_is_bookkeeping(table, column) for column in _others(table))


def _others(table: Table) -> list[int]:
    return [i for i in range(len(table.columns)) if i != table.path_column]


def _is_bookkeeping(table: Table, column: int) -> bool:
    if (heading := table.heading(column)) is not None:
        return bool(headings.BOOKKEEPING.fullmatch(heading))
    texts = table.columns[column]
    if len(table.columns) == 2 and are_splits(set(texts)):
        return True
    counts_rows = column < table.path_column and table.kind(column) == Kind.INTEGERS
    return not texts.content or (counts_rows and len(set(texts)) == len(texts) >= _FEWEST_IDS)


def _is_caption(table: Table, column: int) -> bool:
    if headings.CAPTION.fullmatch(table.heading(column) or ""):
        return True
    texts = table.columns[column]
    return table.kind(column) == Kind.TEXT and are_sentences(set(texts), len(texts))


def _possible(table: Table) -> list[int]:
    """The columns that are not plainly something else."""

    def is_possible(i: int) -> bool:
        heading, texts = table.heading(i), table.columns[i]
        if not texts.content or _is_bookkeeping(table, i) or _is_caption(table, i):
            return False
        if table.kind(i) in _LISTS or is_image_name(texts[0]):
            return False
        if heading is None or headings.LIKELY_LABEL.fullmatch(heading):
            return True
        is_measure = table.kind(i) == Kind.FLOATS and None in map(whole_number, filter(None, texts))
        return not is_measure and not headings.NO_LABEL.fullmatch(heading)

    return list(filter(is_possible, _others(table)))


def _guess(table: Table, may_guess: bool) -> tuple[int | None, Certainty]:
    possible = _possible(table)
    likely = [i for i in possible if headings.LIKELY_LABEL.fullmatch(table.heading(i) or "")]
    if len(likely) == 1:
        return likely[0], Certainty.USUAL if possible == likely else Certainty.GUESSED
    if not possible or not may_guess:
        return None, Certainty.GUESSED
    if len(possible) == 1:
        return possible[0], Certainty.GUESSED if table.header else Certainty.USUAL
    if not table.header:
        for column in possible:
            if len(possible) == 2 and _is_number_and_name(table, column, possible):
                return column, Certainty.USUAL
        texts = [i for i in possible if table.kind(i) == Kind.TEXT]
        if len(possible) > 2 and texts == possible[:1]:  # a class, then such as a box
            return texts[0], Certainty.GUESSED
    raise table.unclear(
        "it is unclear which column holds the label: give --label-key its heading or its number "
        "from 1, or keep all as fields with --no-labels"
    )


def _is_number_and_name(table: Table, column: int, pair: list[int]) -> bool:
    numeric = [i for i in pair if None not in map(whole_number, table.columns[i])]
    if table.kind(sum(pair) - column) == Kind.FLOATS:
        return False
    first, second = (table.columns[i] for i in pair)
    pairs = set(zip(first, second, strict=True))
    return numeric == [column] and len(pairs) == len(set(first)) == len(set(second))


def _named(table: Table, labels: Sequence[Label], column: int) -> list[Label] | None:
    named: dict[Label, Label] = {}
    names = map(composed, table.columns[column])
    for row, (label, name) in enumerate(zip(labels, names, strict=True)):
        if name and (known := named.setdefault(label, Label(label.number, name))).name != name:
            cause = f"label {label.number} is {name!r:.80} here, but {known.name!r:.80} above"
            warn(f"{table.error(row, cause)}; so no class names are stored")
            return None
    return [named.get(label, label) for label in labels]


def _point_out_own_numbers(table: Table, labelling: Labelling) -> None:
    class_count = len(labelling.classes or ())
    for column in _others(table) if class_count > 1 else ():
        if not _NUMBERING.search(table.heading(column) or ""):
            continue
        texts = set(zip(labelling.labels, table.columns[column], strict=True))
        pairs = {(label.number, whole_number(text)) for label, text in texts}
        own = {number for _, number in pairs}
        is_one_to_one = None not in own and len(own) == len(pairs) == class_count
        if is_one_to_one and any(a != b for a, b in pairs):
            warn(
                f"{table.path}: the classes are numbered in sorted order, not as in column "
                f"{table.title(column)!r:.80}; --label-key can name that"
            )
