"""Joins the names in a file of labels, or those of files of annotations, to the images."""

import os
import re
from collections.abc import Sequence
from itertools import product

from ofpipe._base.errors import DoubtError
from ofpipe._listing.manifest import NONE
from ofpipe._listing.names import (
    composed,
    folder_of,
    is_image_folder,
    is_mask_folder,
    plain,
    split_at,
    split_of,
    stem_of,
)

_SAMPLED = 200


class NameIndex:
    """Finds images by a name that may have more or fewer of their folders, and no extension.

    Args:
        split: That of the images' folder. A name in the folder of another split is none of theirs.
    """

    def __init__(self, images: Sequence[str], split: str | None) -> None:
        self._images, self._split = images, split
        self._rows: dict[str, list[int]] = {}  # by each end of a path, without its extension
        for row, name in enumerate(images):
            for end in _ends(stem_of(name)):
                self._rows.setdefault(end, []).append(row)

    def rows(self, name: str) -> list[int]:
        """Gives those whose path is this one, or else ends in it, or else is its end."""
        path = plain(name.replace("\\", "/"))
        ends, extension = _ends(stem_of(path)), path[len(stem_of(path)) :].lower()
        for end in ends:
            if self._split and split_at(ends[0].removesuffix(end)) not in (None, self._split):
                break
            found = {row: self._images[row].lower() for row in self._rows.get(end, ())}
            rows = [row for row, image in found.items() if image.endswith(extension)]
            whole = [row for row in rows if found[row].count("/") == end.count("/")]
            if whole or (rows and end == ends[0]):
                return whole or rows
        return []

    def image_of(self, name: str) -> list[int]:
        """Gives the rows of the one image of that name, which a list may have several times."""
        rows = self.rows(name)
        if other := [row for row in rows if self._images[row] != self._images[rows[0]]]:
            both = f"both {self._images[rows[0]]} and {self._images[other[0]]}"
            remedy = "give one folder of images, which `root=` chooses in an archive"
            raise DoubtError(f"{both} have the name {name!r:.80}: {remedy}")
        return rows


def _ends(path: str) -> list[str]:
    steps = composed(path).split("/")
    return ["/".join(steps[start:]) for start in range(len(steps))]


def paired(images: Sequence[str], files: Sequence[str], split: str | None = None) -> list[int]:
    """Gives the position of each image's file, or NONE.

    They pair by their paths, less what all names on a side share: their ending, a folder such as
    `masks` within each class folder, and a first word where that of the files is one such as mask.
    """
    if not files:
        return [NONE] * len(images)
    own, theirs = _stems(images, files), _stems(files, images)
    if split and not all(map(split_at, {*map(folder_of, files)})):  # a class may be named train
        split = None
    starts = [""]
    word = _first_word(theirs)
    if is_mask_folder(word.rstrip("_-. ")) and not any(f"/{word}" in f"/{s}" for s in own):
        theirs, starts = _without(theirs, word), ["", _first_word(own)]
    some = [stem.rpartition("/")[2] for stem in theirs[:: len(theirs) // _SAMPLED + 1]]
    keys = {
        (start, end): {s.rpartition("/")[2].removeprefix(start).removesuffix(end) for s in own}
        for start, end in product(starts, _endings(own))
    }
    (start, mine), other = max(
        product(keys, _endings(theirs)),
        key=lambda ends: sum(name.removesuffix(ends[1]) in keys[ends[0]] for name in some),
    )
    own = _without(own, start)
    index = NameIndex([stem.removesuffix(mine) for stem in own], split)
    found = [NONE] * len(images)
    for position, stem in enumerate(theirs):
        for row in index.image_of(stem.removesuffix(other)):
            if found[row] != NONE:
                both = f"both {files[found[row]]} and {files[position]} belong to {images[row]}"
                raise DoubtError(f"{both}: choose with an inner folder or a pattern")
            found[row] = position
    return found


def _stems(paths: Sequence[str], others: Sequence[str]) -> list[str]:
    """Drops the extensions, and what all folders end in, as cat/masks or cat_masks do."""
    stems = [stem_of(os.path.splitext(path)[0]) for path in paths]  # x.jpg.txt is of x
    if len(folders := {folder_of(stem) for stem in stems}) < 2:
        return stems
    ending = os.path.commonprefix([f"{folder}/"[::-1] for folder in folders])[::-1]  # noqa: RUF071
    if not (match := re.search(r"/[^/]+/$|[_ -][A-Za-z]+/$", ending)):
        return stems
    name, is_folder = match[0][1:-1], match[0][0] == "/"
    is_storage = is_mask_folder(name) or (is_image_folder(name) and not split_of(name))
    is_own = not split_of(name) and not any(match[0] in f"/{path}" for path in others)
    if (is_storage or is_own) if is_folder else (is_own and is_mask_folder(name)):
        return ["/".join(stem.rsplit(match[0], 1)) for stem in stems]
    return stems


def _first_word(stems: list[str]) -> str:
    shared = os.path.commonprefix([stem.rpartition("/")[2] for stem in stems])  # noqa: RUF071
    return match[0] if (match := re.match(r"[A-Za-z]+[_. -]*", shared)) else ""


def _without(stems: list[str], word: str) -> list[str]:
    """Takes the word from the start of each file's name."""
    cuts = (stem.rfind("/") + 1 for stem in stems)
    return [stem[:at] + stem[at + len(word) :] for stem, at in zip(stems, cuts, strict=True)]


def _endings(stems: list[str]) -> list[str]:
    """Gives the endings that all share, the shortest first. None starts within a number."""
    shared = os.path.commonprefix([s.rpartition("/")[2][::-1] for s in stems])[::-1]  # noqa: RUF071
    starts = [match.start() for match in re.finditer(r"[_.\s-]|^[^\W\d]|(?<=\d)[^\W\d]", shared)]
    return ["", *(shared[start:] for start in reversed(starts))]
