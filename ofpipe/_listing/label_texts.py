"""Labels that are written as text: all numbers, or all names."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal

from ofpipe._base.errors import DataError, warn
from ofpipe._listing.interface import Label, Labelling

# Spreadsheets write 3 as 3.0 or 3,00. 3.000 is left out: it may be three thousand.
_WHOLE = re.compile(r"([+-]?[0-9]{1,18})([.,](00?|0{4,30}))?")
_SCIENTIFIC = re.compile(r"-?[0-9](?:\.([0-9]{1,30}))?[eE]\+0?([0-9])")
_REMARK = re.compile(r"\s#\s|^#(N/A|[A-Z/0]+[!?])$")
_ANY_NUMBER = re.compile(r"[+-]?[0-9][0-9.,'\s]*([eE][+-]?[0-9]+)?")


def whole_number(text: str) -> int | None:
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    # NumPy writes 3.000e+00. 1.23E+05 is left out: it has been rounded.
    if (match := _SCIENTIFIC.fullmatch(text)) and len(match[1] or "") >= int(match[2]):
        return int(value) if (value := Decimal(text)) == int(value) else None
    return None


def _number_texts(texts: Sequence[str]) -> dict[int, str]:
    """How each number is first written."""
    numbers = ((whole_number(text), text) for text in reversed(texts))
    return {number: text for number, text in numbers if number is not None}


def composed(name: str) -> str:
    """macOS spells an accented letter as two characters; it is the same name."""
    return unicodedata.normalize("NFC", name)


def label_names(texts: Sequence[str], origin: str) -> Labelling:
    """The classes are numbered in sorted order."""
    spelling = {text: composed(text) for text in set(texts)}
    classes = sorted(set(spelling.values()))
    seen: dict[str, str] = {}
    for name in classes:
        letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", name).casefold())
        if (twin := seen.setdefault(letters or name, name)) != name:
            warn(f"{twin!r:.80} and {name!r:.80} look alike, but are two classes")
            break
    if marked := [name for name in classes if _REMARK.search(name)]:
        warn(
            f"{marked[0]!r:.80} is taken for a class name, not for a comment or a "
            "spreadsheet's error"
        )
    labels = {name: Label(number, name) for number, name in enumerate(classes)}
    return Labelling([labels[spelling[text]] for text in texts], origin, classes)


def parse_labels(
    texts: Sequence[str], error: Callable[[int, str], DataError], remedy: str, origin: str
) -> Labelling:
    """`error(row, cause)` says where a row is, and `remedy` which option settles a doubt."""
    distinct = list(dict.fromkeys(texts))
    if "" in distinct:
        raise error(texts.index(""), "the label is missing; --no-labels stores none")
    numbers = {text: Label(n) for text in distinct if (n := whole_number(text)) is not None}
    if len(numbers) == len(distinct):
        return Labelling([numbers[text] for text in texts], origin, None, _number_texts(distinct))
    others = [text for text in distinct if text not in numbers]
    if all(map(_ANY_NUMBER.fullmatch, others)):
        cause = f"the label {others[0]!r:.80} is no plain whole number; {remedy}"
        raise error(texts.index(others[0]), cause)
    if numbers:
        odd, usual = others[0], next(iter(numbers))
        if 2 * sum(text in numbers for text in texts) < len(texts):
            odd, usual = usual, odd
        cause = (
            f"the labels mix numbers and names: {odd!r:.80} here, {usual!r:.80} elsewhere; {remedy}"
        )
        raise error(texts.index(odd), cause)
    return label_names(texts, origin)
