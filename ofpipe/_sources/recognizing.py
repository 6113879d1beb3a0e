"""Tells images and shards, which are loaded in place, from OFRecord parts, and lists them."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ofpipe import _core
from ofpipe._base.errors import DataError, printable, shortened
from ofpipe._listing import names, recognition
from ofpipe._records import parts
from ofpipe._records.framing import LENGTH
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset
from ofpipe._sources.listed import ListedSource

_FIRST_FIELD = b"\n"  # the tag of an OFRecord message's only field
_MOST_JUDGED = 64


def open_source(
    data: Any, image_key: str, engine: _core.Engine | None, storage_options: dict[str, Any] | None
) -> ListedSource | None:
    dataset = open_in_place(data, image_key)
    return None if dataset is None else ListedSource(dataset, engine)


def open_in_place(data: Any, image_key: str = IMAGE_KEY) -> InPlaceDataset | None:
    """None for parts, and for what is of no kind: those who open parts explain that."""
    if isinstance(data, InPlaceDataset):
        if image_key not in data._image_keys:
            raise ValueError("the dataset is already open: pass image_key to InPlaceDataset")
        return data
    data = data.tolist() if hasattr(data, "tolist") else data  # paths from NumPy or pandas
    given = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(given, Sequence) or not given or not isinstance(given[0], str | os.PathLike):
        return None
    if not _is_in_place(os.fspath(given[0])):
        return None
    try:
        return InPlaceDataset(given, image_key=None if image_key == IMAGE_KEY else image_key)
    except recognition.NothingFoundError as error:
        cause = f"has no part files (part-00000, ...), no images and no shards{error.remark}"
        raise FileNotFoundError(printable(f"{shortened(os.fspath(given[0]))} {cause}")) from None


def _is_in_place(location: str) -> bool:
    if parts.is_url(location):
        return bool(names.ARCHIVE_SUFFIX.search(location))
    if names.is_image_name(location) and not os.path.lexists(location):  # one of many, or a pattern
        return True
    try:
        matches = (path for path in recognition.expand(location) if not _is_our_own(path))
        verdicts = [_verdict(path) for path in islice(matches, _MOST_JUDGED)]
    except (OSError, ValueError, DataError):
        return False
    return True in verdicts and False not in verdicts


def _is_our_own(path: Path) -> bool:
    return parts.INDEX_FOLDER in path.parts[-2:] or path.name == "ofpipe-dataset.json"


def _verdict(path: Path) -> bool | None:
    """True for what a listing takes, False for parts, and None for neither."""
    if not path.is_dir():
        if _starts_as_part(path):
            return False
        return recognition.is_source_file(path) or None
    entries = os.listdir(path)
    if parts.INCOMPLETE_MARKER in entries or parts.INDEX_FOLDER in entries:
        return False
    # Among images, a file such as notes_1 may have a part's name too.
    named = [path / name for name in parts.maybe_parts(entries) if (path / name).is_file()]
    if any(parts.is_part_name(file.name) or _starts_as_part(file) for file in named):
        return False
    return len(named) < len(entries) or recognition.is_source_file(named[0]) if named else True


def _starts_as_part(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(LENGTH.size + 1)
    return (
        start[LENGTH.size :] == _FIRST_FIELD
        and 0 < LENGTH.unpack_from(start)[0] < path.stat().st_size
    )
