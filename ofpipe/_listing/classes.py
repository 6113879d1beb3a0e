"""Gives each image its label's number and name, by the source's classes or another dataset's."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ofpipe._base.errors import DataError, printable, warn
from ofpipe._listing.interface import NO_LABEL, ImageSource, Label
from ofpipe._listing.label_texts import composed
from ofpipe._listing.text_files import line_error, read_lines
from ofpipe._records.description import read_classes, unpack_description
from ofpipe._records.parts import Location, find_parts

_MOST_UNNAMED_CLASSES = 1_000_000


def load_classes(given: Location | Sequence[str]) -> list[str]:
    """From a dataset, its ofpipe-dataset.json, a .txt file with a name a line, or the names."""
    if not isinstance(given, str | os.PathLike):
        if not given or not all(isinstance(name, str) for name in given):
            raise TypeError(f"classes must be a path or a list of names, not {given!r:.80}")
        return list(given)
    path = Path(given)
    classes: list[str] | None
    if path.suffix.lower() == ".txt" and path.is_file():
        classes = [line.strip() for line in "\n".join(read_lines(path)).rstrip().splitlines()]
        if "" in classes:
            cause = "the line is blank, so the labels of the names below it are unclear"
            raise line_error(path, classes.index("") + 1, cause)
        if marked := [i for i, name in enumerate(classes) if name.startswith("#")]:
            warn(str(line_error(path, marked[0] + 1, "this is a class too, not a comment")))
    elif path.suffix.lower() == ".json" and path.is_file():
        classes = unpack_description(path.read_bytes(), str(path))
    else:
        classes = read_classes(find_parts(given))
    if not classes:
        raise ValueError(
            f"{printable(os.fspath(given))} stores no class names; a .txt file with one name a "
            "line can give them"
        )
    return classes


class Labeller:
    def __init__(self, source: ImageSource, given: list[str] | None) -> None:
        self.classes = given or source.labelling.classes
        self._given = given
        self._numbers: dict[str, list[int]] = {}
        for number, name in enumerate(given or []):
            self._numbers.setdefault(composed(name), []).append(number)
        labels = dict.fromkeys(source.labels)
        # Folders named 1, 10 and 2 have the labels 0, 1 and 2; a list means them by those names.
        texts = source.labelling.number_texts or {}
        self._texts = {n: text for n, text in texts.items() if text in self._numbers}
        self._numbers_are_names = NO_LABEL not in labels and all(
            self._as_name(label.number) in self._numbers for label in labels
        )
        renumbered = []
        for label in labels:
            try:
                resolved = self.resolve(label)
            except DataError as error:
                raise source.error(source.labels.index(label), error.cause) from error
            if label.name is None and resolved.number != label.number:
                renumbered.append(resolved)
        if renumbered:
            warn(
                "the source's numbers all are names among the classes given, and are taken as "
                f"such: {renumbered[0].name} gets the label {renumbered[0].number}"
            )

    def _as_name(self, number: int | None) -> str:
        return str(number) if number is None else self._texts.get(number, str(number))

    def resolve(self, label: Label) -> Label:
        number, name = label
        if self._given is None or label == NO_LABEL:
            if number is None and name is not None:
                raise DataError(f"the label {name!r:.80} is a name: --classes must give its number")
            return label
        if name is None and self._numbers_are_names:
            name = self._as_name(number)
        if name is None:
            assert number is not None
            if number >= len(self._given):
                raise DataError(f"label {number} is beyond the {len(self._given):,} classes given")
            return Label(number, self._given[number] if number >= 0 else None)
        numbers = self._numbers.get(composed(name), [])
        if not numbers:
            raise DataError(
                f"class {name!r:.80} is not among the {len(self._given):,} classes given"
            )
        if len(numbers) > 1 and number not in numbers:
            raise DataError(f"class {name!r:.80} is among the classes given twice, as {numbers}")
        return Label(number if number in numbers else numbers[0], name)


def classes_of(labels: Iterable[Label]) -> list[str] | None:
    """The names that came with numbers. A number without one is named by its digits."""
    names: dict[int, str] = {}
    for number, name in sorted(label for label in labels if None not in label):
        if number is not None and name is not None and number >= 0:
            names.setdefault(number, name)
    if not names or max(names) >= len(names) + _MOST_UNNAMED_CLASSES:
        return None
    return [names.get(number, str(number)) for number in range(max(names) + 1)]
