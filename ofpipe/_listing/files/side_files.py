"""Reads the label in a small file beside an image, such as x.cls or a field of x.json."""

import json
import re
from collections.abc import Callable
from functools import lru_cache

from ofpipe._listing.labels import LABEL_KEYS, heading, label_keys

SideLabel = tuple[str, str]  # the key, such as .cls or a JSON field, and the label's text
YOLO: SideLabel = ("", "YOLO")  # marks a text file that has boxes
SAMPLED_TEXTS = 32  # so many .txt files tell captions from boxes
_YOLO_LINE = re.compile(rb"\s*[0-9]+(\.0*)?([ \t]+-?[01.][0-9.e-]*){4}")
_label_keys = lru_cache(maxsize=64)(label_keys)


def read_side_label(
    name: str, read: Callable[[], bytes], asked: str | None, any_text: bool
) -> SideLabel | None:
    """Returns the label in a file, which is read only if its name may give one.

    Args:
        asked: The user's `label_key`.
        any_text: A .txt file is read too, to see whether it is YOLO's.
    """
    extension = name.rpartition("/")[2].partition(".")[2].lower()
    if key := label_extension(extension, asked):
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
def label_extension(extension: str, asked: str | None) -> str | None:
    """Returns the extension after a dot, if it marks a label as cls, fine.cls or label.txt do."""
    if asked is not None:
        return f".{asked}" if f".{extension}".endswith(f".{asked.lower()}") else None
    # What starts with a digit belongs to the sample's name, as in photo_v1.5.cls.
    key = "".join(f".{word}" for word in extension.split(".") if not word[:1].isdigit())
    return key if heading(key.removesuffix(".txt").rpartition(".")[2]) in LABEL_KEYS else None
