"""Labels as a source has them: which key holds them, and what its values mean."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError
from ofpipe._listing.names import composed

# The keys of all kinds of source, as `heading` spells them, the likeliest first.
IMAGE_KEYS = ("encoded", "image", "imageraw", "img", "jpg", "jpeg", "png", "webp")
PATH_KEYS = ("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "img")
ID_KEYS = ("imageid", "imagename", "imgid", "id", "idcode")
_NUMBER_KEYS = ("classid", "labelid", "classindex", "classidx", "categoryid")
LABEL_KEYS = ("label", "classlabel", "labels", "cls", *_NUMBER_KEYS, "target", "class", "category")
NAME_KEYS = ("classname", "labelname", "categoryname", "synset", "breed", "species")

OTHER_LABELS = "`label_key=` chooses others, and `labels=False` takes none"
# Spreadsheets write 3 as 3.0 or 3,00. 3.000 is left out: it may be three thousand.
_WHOLE = re.compile(r"([+-]?[0-9]{1,18})([.,](00?|0{4,30}))?")
_SCIENTIFIC = re.compile(r"-?[0-9](?:\.([0-9]{1,30}))?[eE]\+0?([0-9])")
_ANY_NUMBER = re.compile(r"[+-]?[0-9][0-9.,'\s]*([eE][+-]?[0-9]+)?")

RowError = Callable[[int, str], DataError]


class Label(NamedTuple):
    number: int | None = None
    name: str | None = None


NO_LABEL = Label()


@dataclass
class Labels:
    """Each row has a position in `values`, which are distinct and in the order of their rows."""

    values: list[Any]  # as the source has them, and then each a Label
    codes: NDArray[np.integer]
    origin: str = ""  # as the summary says it
    classes: list[str] | None = None
    keys: tuple[str, ...] = ()  # the columns that they have used up
    spellings: dict[int, str] = field(default_factory=dict)  # of numbers, such as 01
    are_folders: bool = False
    is_only_column: bool = False  # and its heading does not say that it holds labels
    rivals: list["Labels"] = field(default_factory=list)  # the source's other labels

    @classmethod
    def of(cls, values: Iterable[Any], origin: str = "", **facts: Any) -> "Labels":
        codes: dict[Any, int] = {}
        found = np.fromiter((codes.setdefault(value, len(codes)) for value in values), np.int64)
        return cls(list(codes), found.astype(np.min_scalar_type(len(codes))), origin, **facts)

    def __getitem__(self, row: int) -> Any:
        return self.values[self.codes.item(row)]

    def mapped(self, values: Iterable[Any]) -> "Labels":
        """Gives each value another, of which some may be the same."""
        new = Labels.of(values)
        return replace(self, values=new.values, codes=new.codes[self.codes])

    def row_of(self, value: Any) -> int:
        return int((self.codes == self.values.index(value)).argmax())

    def fixes(self, other: "Labels") -> list[Any] | None:
        """Gives the other's value for each of its own, unless one of those has several."""
        table = np.zeros(len(self.values), other.codes.dtype)
        table[self.codes] = other.codes
        fits = np.array_equal(table[self.codes], other.codes)
        return [other.values[code] for code in table.tolist()] if fits else None


def heading(key: str) -> str:
    return re.sub(r"[\W_]", "", key.casefold())


def headed(wanted: Iterable[str], keys: Iterable[str]) -> list[str]:
    """Gives the keys that have one of the wanted headings, in the order of those."""
    headings = [(heading(key), key) for key in keys]
    return [key for each in wanted for found, key in headings if found == each]


def label_keys(keys: Collection[str]) -> list[str]:
    return headed(LABEL_KEYS, keys) or headed(NAME_KEYS, keys)


def whole_number(value: Any) -> int | None:
    if not isinstance(value, str):
        return int(value) if isinstance(value, int) else None
    if match := _WHOLE.fullmatch(value):
        return int(match[1])
    # NumPy writes 3.000e+00. 1.23E+05 is left out: it has been rounded.
    if (match := _SCIENTIFIC.fullmatch(value)) and len(match[1] or "") >= int(match[2]):
        return int(exact) if (exact := Decimal(value)) == int(exact) else None
    return None


def parsed(raw: Labels, error: RowError, are_names: bool, may_mix: bool = False) -> Labels | None:
    """Makes a Label of each value. Gives None for lists, and a test split's blanks.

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
    names: dict[Any, str] = dict(enumerate(raw.classes or ()))
    found = {value: Label(number, names.get(number)) for value, number in numbers.items()}
    found |= {value: Label(None, composed(str(value))) for value in present if others}
    raw.spellings = {n: str(value) for value, n in reversed(numbers.items()) if n is not None}
    return raw.mapped(found.get(value, NO_LABEL) for value in raw.values)


def first_of(found: Iterable[Labels | None]) -> Labels | None:
    """Of the labels under several keys, it gives the first, with the others as its rivals."""
    given = [*filter(None, found)]
    return replace(given[0], rivals=given[1:]) if given else None
