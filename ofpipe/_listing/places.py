"""Where the bytes of a listing lie, for those who read them in place."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._listing.texts import Texts

NONE = -1
EMPTY = -2  # the row has the feature, with no value


class NotInPlaceError(ValueError):
    """The source can only be read from start to end."""


class Files(NamedTuple):
    """A piece is a file. Its name counts from `prefix`, unless it starts with a slash."""

    prefix: str
    names: Texts


class ArchivedFiles(NamedTuple):
    """A piece is a member of an archive."""

    paths: list[str]
    pieces: NDArray[np.int64]  # rows of Piece, whose layer is a position in `paths`, or else -1
    names: Texts
    archives: list[str]  # their names, for errors
    archive_of: Sequence[int]
    # For a position in `paths` and its path: whether members and labels are still as they were.
    is_as_listed: Callable[[int, str], bool]


class Places(NamedTuple):
    pieces: Files | ArchivedFiles
    images: Sequence[int]  # the piece of each row
    others: dict[str, Sequence[int]]  # by feature: the piece of each row, NONE or EMPTY
    features: Callable[[int], dict[str, Any]] | None = None  # all others of a row; can be pickled
