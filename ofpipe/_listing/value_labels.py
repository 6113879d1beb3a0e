"""Labels that come as values of their own type, as in Parquet and in Python."""

from collections.abc import Callable, Sequence
from typing import Any

from ofpipe._base.errors import DataError, warn
from ofpipe._listing.doubts import doubt_labels
from ofpipe._listing.interface import NO_LABEL, Choices, Label, Labelling, unlabelled
from ofpipe._listing.label_texts import label_names, whole_number

LABEL_COLUMNS = ("label", "labels", "class", "cls", "target", "class/label")


def label_column(columns: Sequence[str], declared: Sequence[str], key: str | None) -> str | None:
    """`declared` are the columns that have class names."""
    if key is not None and key not in columns:
        raise DataError(f"no column {key!r:.80}; it has {columns}")
    declared = [name for name in declared if name in columns]
    likeliest_first = key, "label", *(declared if len(declared) == 1 else ()), *LABEL_COLUMNS
    found = [name for name in likeliest_first if name in columns][:1] or list(declared)
    if len(found) > 1:
        raise DataError(f"choose the column of labels with --label-key: one of {found}")
    return found[0] if found else None


def point_out_several(column: str) -> None:
    warn(f"column {column!r:.80} has several labels a row, so it is stored as a field of that name")


def labels_of_values(
    values: Sequence[Any],
    column: str,
    classes: list[str] | None,
    error: Callable[[int, str], DataError],
    choices: Choices,
) -> Labelling:
    """A row whose value is None or empty gets NO_LABEL."""
    origin = f"the column {column!r:.80}"
    present = [value for value in values if value is not None and value != ""]
    if not present:
        return unlabelled(len(values))._replace(classes=classes)
    kind = str if isinstance(present[0], str) else int
    if odd := [value for value in present if not isinstance(value, kind)]:
        cause = (
            f"{origin} holds neither whole numbers nor names throughout, but {odd[0]!r:.80}; "
            "--label-key chooses another, and --no-labels keeps it as a field"
        )
        raise error(next(row for row, value in enumerate(values) if value is odd[0]), cause)
    if kind is str:
        labels, _, classes, _ = label_names(present, origin)
        numbers = [whole_number(name) for name in classes or () if name.isdecimal()]
        if len(numbers) == len(classes or ()) and numbers != list(range(len(numbers))):
            warn(f"{origin} holds text, so its numbers are class names, labelled in sorted order")
        known = dict(zip(present, labels, strict=True))
    else:
        names = dict(enumerate(classes or []))
        known = {value: Label(int(value), names.get(value)) for value in set(present)}
    labelling = Labelling([known.get(value, NO_LABEL) for value in values], origin, classes)
    return doubt_labels(labelling, choices)


def missing_labels(
    labelling: Labelling, error: Callable[[int, str], DataError]
) -> dict[int, DataError]:
    rows = (row for row, label in enumerate(labelling.labels) if label == NO_LABEL)
    return {row: error(row, "the label is missing") for row in rows} if labelling.origin else {}
