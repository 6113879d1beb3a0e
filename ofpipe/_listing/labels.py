"""Finds the key that holds a source's labels, parses its values, and numbers the classes."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing.names import FolderRuns, composed, top_folder
from ofpipe._listing.options import BY_FOLDER, NUMBERS, SORTED, ListingOptions

# The keys of all kinds of source, as `heading` spells them, the likeliest first.
IMAGE_KEYS = ("encoded", "image", "imageraw", "img", "jpg", "jpeg", "png", "webp")
PATH_KEYS = ("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "img")
ID_KEYS = ("imageid", "imagename", "imgid", "id", "idcode")
_NUMBER_KEYS = ("classid", "labelid", "classindex", "classidx", "categoryid")
LABEL_KEYS = ("label", "classlabel", "labels", "cls", *_NUMBER_KEYS, "target", "class", "category")
CLASS_NAME_KEYS = ("classname", "labelname", "categoryname", "synset")
NAME_KEYS = (*CLASS_NAME_KEYS, "breed", "species")

OTHER_LABELS = "`label_key=` chooses others, and `labels=False` takes none"
TOP_FOLDERS = "the top folders"  # as the origin of labels
_MOST_UNNAMED_CLASSES = 1_000_000
# Spreadsheets write 3 as 3.0 or 3,00. 3.000 is left out: it may be three thousand.
_WHOLE = re.compile(r"([+-]?[0-9]{1,18})([.,](00?|0{4,30}))?")
_SCIENTIFIC = re.compile(r"-?[0-9](?:\.([0-9]{1,30}))?[eE]\+0?([0-9])")
_ANY_NUMBER = re.compile(r"[+-]?[0-9][0-9.,'\s]*([eE][+-]?[0-9]+)?")

RowError = Callable[[int, str], DataError]  # makes the error for a row and a cause


class Label(NamedTuple):
    number: int | None = None
    name: str | None = None


NO_LABEL = Label()


@dataclass
class Labels:
    """Holds a label for each row, as a code that is a position in the distinct `values`."""

    values: list[Any]  # by their first rows; they are raw until `parsed` makes each a Label
    codes: NDArray[np.integer]
    origin: str = ""  # where they came from, in the words of the summary
    classes: list[str] | None = None
    keys: tuple[str, ...] = ()  # the columns that they came from, which are then no fields
    spellings: dict[int, str] = field(default_factory=dict)  # how numbers were written, as 01
    are_folders: bool = False
    is_only_column: bool = False  # their column was taken for lack of another, not for its heading
    alternatives: list["Labels"] = field(default_factory=list)  # other labels in the same source

    @classmethod
    def of(cls, values: Iterable[Any], origin: str = "", **facts: Any) -> "Labels":
        """Encodes a value for each row. `facts` are further fields."""
        codes: dict[Any, int] = {}
        found = np.fromiter((codes.setdefault(value, len(codes)) for value in values), np.int64)
        return cls(list(codes), found.astype(np.min_scalar_type(len(codes))), origin, **facts)

    def __getitem__(self, row: int) -> Any:
        return self.values[self.codes.item(row)]

    def repeated(self, runs: FolderRuns) -> "Labels":
        """Turns a label for each run into one for each sample."""
        return replace(self, codes=self.codes.repeat([count for _, count in runs]))

    def mapped(self, values: Iterable[Any]) -> "Labels":
        """Returns a copy in which these replace the `values`. Equal ones are merged."""
        new = Labels.of(values)
        return replace(self, values=new.values, codes=new.codes[self.codes])

    def row_of(self, value: Any) -> int:
        return int((self.codes == self.values.index(value)).argmax())

    def unnumbered_names(self) -> list[str]:
        return sorted({name for number, name in self.values if name and number is None})

    def translation_to(self, other: "Labels") -> list[Any] | None:
        """Returns the other's value for each of `values`, or None if one goes with several."""
        table = np.zeros(len(self.values), other.codes.dtype)
        table[self.codes] = other.codes
        fits = np.array_equal(table[self.codes], other.codes)
        return [other.values[code] for code in table.tolist()] if fits else None


def heading(key: str) -> str:
    """Returns the key's letters and digits in lower case, which is how keys are compared."""
    return re.sub(r"[\W_]", "", key.casefold())


def headed(wanted: Iterable[str], keys: Iterable[str]) -> list[str]:
    """Returns the keys that have one of the wanted headings, in the order of `wanted`."""
    headings = [(heading(key), key) for key in keys]
    return [key for each in wanted for found, key in headings if found == each]


def label_keys(keys: Collection[str]) -> list[str]:
    """Returns the keys whose heading says that they hold labels, the likeliest first."""
    return headed(LABEL_KEYS, keys) or headed(NAME_KEYS, keys)


def whole_number(value: Any) -> int | None:
    """Returns the integer that the value clearly is, or None."""
    if not isinstance(value, str):
        return int(value) if isinstance(value, int) else None
    if match := _WHOLE.fullmatch(value):
        return int(match[1])
    # NumPy writes 3.000e+00. 1.23E+05 is left out: it has been rounded.
    match = _SCIENTIFIC.fullmatch(value)
    if match and len(match[1] or "") >= int(match[2]) and Decimal(value) == int(Decimal(value)):
        return int(Decimal(value))
    return None


def parsed(raw: Labels, error: RowError, are_names: bool, may_mix: bool = False) -> Labels | None:
    """Makes a Label of each raw value. Returns None if all are lists, or blank as in a test split.

    Args:
        are_names: Texts are names even if they are digits.
        may_mix: If some texts are names, then so are those that are digits.
    """
    present = [value for value in raw.values if value not in (None, "")]
    if set(present) <= {-1, "-1"} or all(re.fullmatch(r"\[.*\]", str(v)) for v in present):
        return None
    numbers = {v: None if are_names and isinstance(v, str) else whole_number(v) for v in present}
    others = [value for value, number in numbers.items() if number is None]
    odd = [value for value in others if not isinstance(value, str)]
    if not (odd or are_names or may_mix) and all(map(_ANY_NUMBER.fullmatch, others)):
        odd = others
    if odd:
        cause = f"the label {odd[0]!r:.80} is no plain whole number; {OTHER_LABELS}"
        raise error(raw.row_of(odd[0]), cause)
    if 0 < len(others) < len(present) and not may_mix:
        pair = [others[0], next(value for value in present if numbers[value] is not None)]
        rare, usual = pair if 2 * len(others) <= len(present) else pair[::-1]
        cause = f"the labels mix numbers and names: {rare!r:.80} here, {usual!r:.80} elsewhere"
        raise error(raw.row_of(rare), f"{cause}; `classes='sorted'` takes all as names")
    if others:
        found = {value: Label(None, composed(str(value))) for value in present}
    else:
        names: dict[Any, str] = dict(enumerate(raw.classes or ()))
        found = {value: Label(number, names.get(number)) for value, number in numbers.items()}
    raw.spellings = {n: str(value) for value, n in reversed(numbers.items()) if n is not None}
    return raw.mapped(found.get(value, NO_LABEL) for value in raw.values)


def first_of(found: Iterable[Labels | None]) -> Labels | None:
    """Returns the first labels that are not None, with the others as their alternatives."""
    given = [*filter(None, found)]
    return replace(given[0], alternatives=given[1:]) if given else None


def folder_labels(runs: FolderRuns, tops: Sequence[str], options: ListingOptions) -> Labels | None:
    """Labels each sample by its top folder, as ImageFolder does, or as the arguments say.

    Args:
        tops: Further top folders, which are classes even if they hold no image.
    """
    steps = {folder: folder.split("/") for folder, _ in runs if folder}
    if not steps:
        if options.label_key == BY_FOLDER:
            raise DoubtError("the folders are to be the classes, but no image lies in a folder")
        return None
    name_of, origin = {folder: top_folder(folder) for folder in steps}, TOP_FOLDERS
    # A list of classes may name the folders further down, as those in north/cat and south/cat.
    given = {*map(composed, options.classes)} if isinstance(options.classes, list) else set()
    levels = list(zip(*steps.values(), strict=False))
    if depth := next((i for i, each in enumerate(levels) if given >= {*map(composed, each)}), 0):
        name_of, origin = dict(zip(steps, levels[depth], strict=True)), "the folders of those names"
    elif options.label_key == BY_FOLDER:
        # What all end in, as cat/images and dog/images do, is no part of a class's name.
        while len({each[-1] for each in steps.values()}) == 1 and min(map(len, steps.values())) > 1:
            steps = {folder: each[:-1] for folder, each in steps.items()}
        name_of = {folder: "/".join(each) for folder, each in steps.items()}
        origin, tops = "the folders that hold the images", []
    found = (Label(None, name_of[folder]) if folder else NO_LABEL for folder, _ in runs)
    classes = sorted({*tops, *name_of.values()})
    return Labels.of(found, origin, classes=classes, are_folders=True).repeated(runs)


class ClassList:
    """Holds the class names by label. A name may be there twice, as `crane` is in ImageNet."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.numbers = names, dict[str, list[int]]()
        for number, name in enumerate(names):
            self.numbers.setdefault(composed(name), []).append(number)

    def resolve(self, label: Label) -> Label:
        """Returns the label with the number and name that it has here, or raises DataError."""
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


def numbers_as_names(labels: Labels, classes: list[str] | str | None) -> Labels:
    """Takes numbers for names where the classes have those names, as the folders 1, 10 and 2 do."""
    if classes and all(number is not None and not name for number, name in labels.values):
        for spellings in labels.spellings, {}:  # first as they were written, then without zeros
            names = [spellings.get(number, str(number)) for number, _ in labels.values]
            if classes == SORTED or (classes != NUMBERS and set(classes) >= set(names)):
                return labels.mapped(Label(None, name) for name in names)
    return labels


def numbered(labels: Labels, classes: list[str] | str | None, error: RowError) -> Labels:
    """Gives each label its number, by `classes` or else by the source's names in sorted order."""
    own = labels.classes if labels.are_folders else labels.unnumbered_names() or labels.classes
    positions = {name: i for i, name in enumerate(own or ())}
    given = ClassList(classes) if isinstance(classes, list) else None
    found = []
    for label in labels.values:
        try:
            if given:
                label = given.resolve(label)
            elif label.name and label.number is None:
                number = whole_number(label.name) if classes == NUMBERS else positions[label.name]
                if number is None:
                    raise DataError(f"{label.name!r:.80} is no number for `classes='numbers'`")
                label = Label(number, label.name)
        except DataError as fault:
            raise error(labels.row_of(label), fault.cause) from None
        found.append(label)
    names = given.names if given else None if classes == NUMBERS else own
    return replace(labels.mapped(found), classes=names or classes_of(found))


def classes_of(labels: Iterable[Label]) -> list[str] | None:
    """Returns the class names by number. A number without a name is named by its digits."""
    named = ((n, name) for n, name in labels if n is not None and n >= 0 and name is not None)
    names = dict(sorted(named, reverse=True))
    if not names or max(names) >= len(names) + _MOST_UNNAMED_CLASSES:
        return None
    return [names.get(number, str(number)) for number in range(max(names) + 1)]
