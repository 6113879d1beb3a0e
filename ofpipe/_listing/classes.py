"""Gives each label its number, by the source's own classes or by those that the user gives."""

from collections.abc import Iterable
from dataclasses import replace

from ofpipe._base.errors import DataError
from ofpipe._listing.labels import Label, Labels, RowError, whole_number
from ofpipe._listing.names import composed
from ofpipe._listing.options import NUMBERS, SORTED

_MOST_UNNAMED_CLASSES = 1_000_000


class ClassList:
    """Holds the class names by label. A name may be there twice, as `crane` is in ImageNet."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.numbers = names, dict[str, list[int]]()
        for number, name in enumerate(names):
            self.numbers.setdefault(composed(name), []).append(number)

    def resolve(self, label: Label) -> Label:
        (number, name), among = label, f"the {len(self.names):,} classes of `classes=`"
        if name is None:
            if number is not None and number >= len(self.names):
                raise DataError(f"label {number} is beyond {among}")
            return label if number is None or number < 0 else Label(number, self.names[number])
        if not (numbers := self.numbers.get(composed(name))):
            raise DataError(f"class {name!r:.80} is not among {among}")
        if len(numbers) > 1 and number not in numbers:
            raise DataError(f"class {name!r:.80} is among {among} twice, as {numbers}")
        return Label(number if number in numbers else numbers[0], name)


def as_named(labels: Labels, classes: list[str] | str | None) -> Labels:
    """Takes numbers for names where the classes have those names, as the folders 1, 10 and 2 do."""
    if classes and all(number is not None and not name for number, name in labels.values):
        for spellings in labels.spellings, {}:
            names = [spellings.get(number, str(number)) for number, _ in labels.values]
            if classes == SORTED or (classes != NUMBERS and set(classes) >= set(names)):
                return labels.mapped(Label(None, name) for name in names)
    return labels


def numbered(labels: Labels, classes: list[str] | str | None, error: RowError) -> Labels:
    """Gives labels that all have a number, with their class names if there are any."""
    unnumbered = sorted({name for number, name in labels.values if name and number is None})
    own = labels.classes if labels.are_folders or not unnumbered else unnumbered
    names = classes if isinstance(classes, list) else None if classes == NUMBERS else own
    known, positions, found = ClassList(names or []), {n: i for i, n in enumerate(own or ())}, []
    for label in labels.values:
        try:
            if isinstance(classes, list):
                label = known.resolve(label)
            elif label.name and label.number is None:
                number = whole_number(label.name) if classes == NUMBERS else positions[label.name]
                if number is None:
                    raise DataError(f"{label.name!r:.80} is no number for `classes='numbers'`")
                label = Label(number, label.name)
        except DataError as fault:
            raise error(labels.row_of(label), fault.cause) from None
        found.append(label)
    return replace(labels.mapped(found), classes=names or classes_of(found))


def classes_of(labels: Iterable[Label]) -> list[str] | None:
    """Gives the names that came with numbers. A number without one is named by its digits."""
    named = ((n, name) for n, name in labels if n is not None and n >= 0 and name is not None)
    names = dict(sorted(named, reverse=True))
    if not names or max(names) >= len(names) + _MOST_UNNAMED_CLASSES:
        return None
    return [names.get(number, str(number)) for number in range(max(names) + 1)]
