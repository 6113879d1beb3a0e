"""Tells the kinds of data that a loader opens apart, and opens them."""

import os
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ofpipe import _core
from ofpipe._base.credentials import redacted
from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing import kinds, names
from ofpipe._listing.opening import check_converted
from ofpipe._records import parts
from ofpipe._records.description import DESCRIPTION_FILE
from ofpipe._sources import dataset
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset
from ofpipe._sources.index_folder import IndexDir, chosen_folder
from ofpipe._sources.interface import StoredSource
from ofpipe._sources.listed import ListedSource
from ofpipe._sources.ofrecord import OFRecordSource

_MOST_JUDGED = 64  # so many matches of a pattern tell what kind of data it names
_KEYWORDS = ("root", "labels", "label_key", "classes", "masks", "boxes")


class Request(NamedTuple):
    """Says what a loader wants of its data."""

    image_key: str
    engine: _core.Engine | None
    storage_options: dict[str, Any] | None = None
    index_dir: IndexDir = False
    classes: Any = None
    needs_labels: bool = False
    needs_categories: bool = False  # of boxes


def _open_listed(data: Any, request: Request) -> ListedSource | None:
    given = {key: getattr(request, key) for key in ("classes", "needs_labels", "needs_categories")}
    found = open_in_place(data, request.image_key, request.index_dir, **given)
    return None if found is None else ListedSource(found, request.engine, request.needs_labels)


def _open_parts(data: Any, request: Request) -> StoredSource:
    options = request.storage_options
    if request.classes is not None:
        data = dataset.OFRecordDataset(data, storage_options=options, classes=request.classes)
        options = None
    source = dataset.open_source(data, request.image_key, request.engine, options)
    if request.needs_labels or request.needs_categories:
        check_classes(source, data)
    return source


def check_classes(source: OFRecordSource, data: Any) -> None:
    """Raises if the parts lie in folders that have other classes, or beside such a training set."""
    if len({*map(os.path.dirname, source.catalog.names)}) > 1:
        _ = source.dataset.classes
    elif source.is_local and source.dataset is not data:  # an open dataset has chosen its classes
        check_converted(Path(source.name).parent)


# They are asked in this order. The last takes any path, and explains one that is of no kind.
KINDS: list[Callable[[Any, Request], StoredSource | None]] = [_open_listed, _open_parts]


def open_source(data: Any, request: Request) -> StoredSource:
    if request.classes is not None and isinstance(data, InPlaceDataset | dataset.OFRecordDataset):
        raise ValueError(f"the dataset is already open: pass classes to {type(data).__name__}")
    folder = chosen_folder(request.index_dir)
    found = next(source for opener in KINDS if (source := opener(data, request)) is not None)
    if folder:
        found.store_index_in(folder)
    return found


def open_in_place(
    data: Any, image_key: str = IMAGE_KEY, index_dir: IndexDir = False, **given: Any
) -> InPlaceDataset | None:
    """Returns the data as an InPlaceDataset, or None if it is parts or of no known kind.

    `given` are keywords of InPlaceDataset. Without `needs_labels`, no doubt about labels stops it.
    """
    if isinstance(data, InPlaceDataset):
        if image_key not in data._image_keys:
            raise ValueError("the dataset is already open: pass image_key to InPlaceDataset")
        return data
    data = data.tolist() if hasattr(data, "tolist") else data  # paths from NumPy or pandas
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(paths, Sequence) or not paths or not isinstance(paths[0], str | os.PathLike):
        return None
    if not _is_in_place(os.fspath(paths[0])):
        return None
    found = InPlaceDataset.__new__(InPlaceDataset)  # `needs_labels` is no public argument
    key = None if image_key == IMAGE_KEY else image_key
    defaults = {"image_key": key, "needs_labels": False, "needs_categories": False}
    try:
        found._open(paths, defaults | given, index_dir)
    except DataError as error:
        if any(f"`{keyword}=" in error.cause for keyword in _KEYWORDS if keyword not in given):
            error.cause += ". Give such keywords to ofpipe.InPlaceDataset, and that to the loader"
        raise
    return found


def _is_in_place(location: str) -> bool:
    if parts.is_url(location):
        first = location.partition("::")[0]  # tar://parts::s3://bucket/a.tar names what is within
        return bool(names.ARCHIVE_SUFFIX.search(redacted(first)))
    if names.is_image_name(location) and not os.path.lexists(location):  # one of many, or a pattern
        return True
    try:
        matches = (path for path in kinds.expand(location) if not path.name.startswith("ofpipe-i"))
        found = [path for path in islice(matches, _MOST_JUDGED) if path.name != DESCRIPTION_FILE]
        return not any(map(_holds_parts, found)) and any(map(kinds.kind_of, found))
    except (OSError, ValueError, DataError) as error:
        return isinstance(error, DoubtError)


def _holds_parts(path: Path) -> bool:
    if not path.is_dir():
        return parts.starts_as_part(path)
    entries = os.listdir(path)
    # Among images, a file such as notes_1 may have a part's name too.
    named = [path / name for name in parts.maybe_parts(entries) if (path / name).is_file()]
    if any(parts.is_part_name(file.name) or parts.starts_as_part(file) for file in named):
        return True
    is_damaged = len(named) == len(entries) > 0 and not kinds.kind_of(named[0])
    return is_damaged or parts.INCOMPLETE_MARKER in entries or parts.INDEX_FOLDER in entries
