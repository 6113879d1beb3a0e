"""Reads what the small files beside an image say: x.cls, a field of x.json, or YOLO's x.txt."""

import json
import re
from collections.abc import Callable
from functools import lru_cache

from ofpipe._listing.labels import LABEL_KEYS, heading, label_keys

Note = tuple[str, str]  # the key and the text of a label
YOLO: Note = ("", "YOLO")
SAMPLED_TEXTS = 32  # so many .txt files tell captions from boxes
_YOLO_LINE = re.compile(rb"\s*[0-9]+(\.0*)?([ \t]+-?[01.][0-9.e-]*){4}")
_label_keys = lru_cache(maxsize=64)(label_keys)


def note_of(name: str, read: Callable[[], bytes], asked: str | None, any_text: bool) -> Note | None:
    """Reads the file only if its name may give a label, or if it is a text and `any_text`."""
    extension = name.rpartition("/")[2].partition(".")[2].lower()
    if key := label_member(extension, asked):
        return key, read().decode("utf-8-sig", "surrogateescape").strip()
    if any_text and extension.endswith("txt"):
        return YOLO if _YOLO_LINE.match(read()) else None
    try:
        fields = json.loads(read()) if extension.rpartition(".")[2] == "json" else None
    except (ValueError, RecursionError):
        return None  # it is stored as it is
    if not isinstance(fields, dict):
        return None
    keys = _label_keys(tuple(fields)) if asked is None else [asked]
    found = (key for key in keys if isinstance(fields.get(key), int | float | str))
    return next(((key, str(fields[key])) for key in found), None)


@lru_cache(maxsize=64)
def label_member(extension: str, asked: str | None) -> str | None:
    """Gives the key of a member such as x.cls, x.fine.cls or x.label.txt, with a dot in front."""
    if asked is not None:
        return f".{asked}" if f".{extension}".endswith(f".{asked.lower()}") else None
    # What starts with a digit belongs to the sample's name, as in photo_v1.5.cls.
    key = "".join(f".{piece}" for piece in extension.split(".") if not piece[:1].isdigit())
    return key if heading(key.removesuffix(".txt").rpartition(".")[2]) in LABEL_KEYS else None
