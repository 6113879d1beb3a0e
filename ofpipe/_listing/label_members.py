"""Labels that lie in a small file beside the image: x.cls, or a field of x.json."""

import json
import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ofpipe._base.errors import DataError
from ofpipe._listing.doubts import Certainty, doubt_labels
from ofpipe._listing.interface import BY_FOLDER, Choices, Keys, Labelling, unlabelled
from ofpipe._listing.label_texts import parse_labels

_SURE = ("cls", "class", "label")
_LIKELY = ("cls2", "class_id", "label_id", "class_idx", "category_id", "target", "category")
_SURE_FIELDS = ("label", "cls", "class")
_LIKELY_FIELDS = (*_LIKELY, "labels", "class_name", "label_name")
_LONGEST_LABEL_MEMBER = 1 << 20
# How sure a source of labels is, the surest first.
_MEMBER, _FIELD, _OTHER_MEMBER, _GUESSED_MEMBER, _GUESSED_FIELD = range(5)


class LabelText(NamedTuple):
    rank: int
    key: str  # what --label-key would call it
    text: str

    @property
    def is_member(self) -> bool:
        return self.rank not in (_FIELD, _GUESSED_FIELD)

    @property
    def is_guess(self) -> bool:
        return self.rank >= _GUESSED_MEMBER


def label_text(name: str, read: Callable[[], bytes], keys: Keys) -> LabelText | None:
    """The label that a file of this name gives its sample, if it gives one."""
    extension = posixpath.basename(name).partition(".")[2].lower()
    if found := _member_rank(extension, keys.label):
        data = read()
        text = data.decode("utf-8-sig", "surrogateescape").strip()
        return LabelText(*found, text) if len(data) <= _LONGEST_LABEL_MEMBER else None
    if extension.rpartition(".")[2] != "json" or keys.label == BY_FOLDER:
        return None
    try:
        fields = json.loads(read())
    except (ValueError, RecursionError):
        return None  # it is stored as it is
    for field in (*_SURE_FIELDS, *_LIKELY_FIELDS) if keys.label is None else [keys.label]:
        if isinstance(fields, dict) and isinstance(fields.get(field), int | float | str):
            is_sure = field in (*_SURE_FIELDS, keys.label)
            return LabelText(_FIELD if is_sure else _GUESSED_FIELD, field, str(fields[field]))
    return None


def _member_rank(extension: str, asked: str | None) -> tuple[int, str] | None:
    if asked is not None:
        return (_MEMBER, asked) if f".{extension}".endswith(f".{asked.lower()}") else None
    *middle, last = extension.split(".")
    if last == "txt" and middle:  # x.label.txt
        *middle, last = middle
    elif not middle and last in _SURE:
        return _MEMBER, last
    if last not in _SURE and last not in _LIKELY:
        return None
    # What starts with a digit belongs to the sample's name, as in photo_v1.5.cls.
    key = ".".join(piece for piece in extension.split(".") if not piece[:1].isdigit())
    if key in _SURE:
        return _MEMBER, key
    return _OTHER_MEMBER if last in _SURE else _GUESSED_MEMBER, key


def labels_of_samples(
    samples: Iterable[Sequence[LabelText]], error: Callable[[int, str], DataError], choices: Choices
) -> Labelling:
    """Each sample comes as the texts that its members give."""
    best: list[LabelText | None] = []
    for row, offered in enumerate(samples):
        best.append(first := min(offered, key=lambda text: text.rank, default=None))
        rivals = {t.key for t in offered if first and t.rank == first.rank == _OTHER_MEMBER}
        if len(rivals) > 1:
            raise error(row, f"choose the labels with --label-key: one of {sorted(rivals)}")
    surest = min(filter(None, best), default=None)
    if surest is None and best and choices.keys.label is not None:
        raise error(0, f"no sample has a member or JSON field {choices.keys.label!r:.80}")
    if surest is None:
        return unlabelled(len(best))
    texts = [found.text if found and found.is_guess == surest.is_guess else "" for found in best]
    if not any(texts):
        return unlabelled(len(best))
    origin = f"the .{surest.key} files" if surest.is_member else f"the JSON field {surest.key!r}"
    remedy = "--label-key chooses another member or JSON field, and --no-labels stores none"
    try:
        labelling = parse_labels(texts, error, remedy, origin)
    except DataError:
        if surest.is_guess:  # then it is something else, and stays in its file
            return unlabelled(len(best))
        raise
    certainty = Certainty.GUESSED if surest.is_guess else Certainty.DECLARED
    return doubt_labels(labelling, choices, certainty)
