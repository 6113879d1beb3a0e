"""The kinds of data that a loader opens."""

from collections.abc import Callable
from typing import Any

from ofpipe import _core
from ofpipe._sources import dataset, recognizing
from ofpipe._sources.index_folder import IndexDir, chosen_folder
from ofpipe._sources.interface import StoredSource

# Takes the data, the image key, the engine and the storage options; None for data of another kind.
Opener = Callable[[Any, str, _core.Engine | None, dict[str, Any] | None], StoredSource | None]

# Asked in this order. The last takes any path, and explains one that is of no kind.
KINDS: list[Opener] = [
    recognizing.open_source,
    dataset.open_source,
]


def open_source(
    data: Any,
    image_key: str,
    engine: _core.Engine | None,
    storage_options: dict[str, Any] | None,
    index_dir: IndexDir = False,
) -> StoredSource:
    folder = chosen_folder(index_dir)
    sources = (opener(data, image_key, engine, storage_options) for opener in KINDS)
    found = next(source for source in sources if source is not None)
    if folder:
        found.store_index_in(folder)
    return found
