"""Pairs images with the rows of a list, or with files of masks or boxes, by their names."""

import os
import re
from collections.abc import Sequence
from itertools import product

from ofpipe._base.errors import DoubtError
from ofpipe._listing import names
from ofpipe._listing.manifest import NONE
from ofpipe._listing.names import folder_of, is_mask_folder, split_of, split_of_folder, stem_of

_SAMPLED = 200


class NameIndex:
    """Finds images by a name that may have more or fewer of their folders, and no extension.

    Args:
        split: The split of the images. A name in another split's folder matches none of them.
    """

    def __init__(self, images: Sequence[str], split: str | None) -> None:
        self._images, self._split = images, split
        self._rows: dict[str, list[int]] = {}  # by each tail of a path, without its extension
        for row, name in enumerate(images):
            for tail in _tails(stem_of(name)):
                self._rows.setdefault(tail, []).append(row)

    def rows(self, name: str) -> list[int]:
        """Returns the images whose path equals the name, or else ends in it, or is a tail of it."""
        path = names.clean_path(name.replace("\\", "/"))
        tails, extension = _tails(stem_of(path)), path[len(stem_of(path)) :].lower()
        for tail in tails:
            dropped = tails[0].removesuffix(tail)
            if self._split and split_of_folder(dropped) not in (None, self._split):
                break
            found = {row: self._images[row].lower() for row in self._rows.get(tail, ())}
            rows = [row for row, image in found.items() if image.endswith(extension)]
            whole = [row for row in rows if found[row].count("/") == tail.count("/")]
            if whole or (rows and not dropped):
                return whole or rows
        return []

    def image_of(self, name: str) -> list[int]:
        """Returns the rows of the one image with this name, and stops if several images have it."""
        rows = self.rows(name)
        if other := [row for row in rows if self._images[row] != self._images[rows[0]]]:
            both = f"both {self._images[rows[0]]} and {self._images[other[0]]}"
            remedy = "give one folder of images, which `root=` chooses in an archive"
            raise DoubtError(f"{both} have the name {name!r:.80}: {remedy}")
        return rows


def _tails(path: str) -> list[str]:
    """Returns a/b/c, b/c and c for a/b/c."""
    steps = names.composed(path).split("/")
    return ["/".join(steps[start:]) for start in range(len(steps))]


def pair_files(images: Sequence[str], files: Sequence[str], split: str | None = None) -> list[int]:
    """Returns the position in `files` of each image's file, or NONE.

    They pair by their paths, less what all names on a side share: their ending, a folder such as
    `masks` within each class folder, and a first word where that of the files is one such as mask.
    """
    if not files:
        return [NONE] * len(images)
    own, theirs = _stems(images, files), _stems(files, images)
    if split and not all(map(split_of_folder, {*map(folder_of, files)})):
        split = None  # the files are not sorted into splits, so a folder named train is a class
    starts, word = [""], _first_word(theirs)
    if is_mask_folder(word.rstrip("_-. ")) and not any(f"/{word}" in f"/{s}" for s in own):
        theirs, starts = _without_first(theirs, word), ["", _first_word(own)]
    start, own_end, their_end = _best_cuts(_base_names(own), _base_names(theirs), starts)
    index = NameIndex([stem.removesuffix(own_end) for stem in _without_first(own, start)], split)
    found = [NONE] * len(images)
    for position, stem in enumerate(theirs):
        for row in index.image_of(stem.removesuffix(their_end)):
            if found[row] != NONE:
                both = f"both {files[found[row]]} and {files[position]} belong to {images[row]}"
                raise DoubtError(f"{both}: choose with an inner folder or a pattern")
            found[row] = position
    return found


def _best_cuts(own: list[str], theirs: list[str], starts: list[str]) -> tuple[str, str, str]:
    """Returns the start and end to cut from `own`, and the end from `theirs`, that pair most."""
    some, counts = theirs[:: len(theirs) // _SAMPLED + 1], {}
    their_ends = _endings(theirs)
    for start, end in product(starts, _endings(own)):
        keys = {name.removeprefix(start).removesuffix(end) for name in own}
        for other in their_ends:
            counts[start, end, other] = sum(name.removesuffix(other) in keys for name in some)
    return max(counts, key=counts.__getitem__)


def _stems(paths: Sequence[str], others: Sequence[str]) -> list[str]:
    """Returns the paths without extensions, and with cat/masks or cat_masks cut down to cat."""
    stems = [stem_of(os.path.splitext(path)[0]) for path in paths]  # x.jpg.txt is of x
    if len(folders := {folder_of(stem) for stem in stems}) < 2:
        return stems
    ending = os.path.commonprefix([f"{folder}/"[::-1] for folder in folders])[::-1]  # noqa: RUF071
    if not (match := re.search(r"/[^/]+/$|[_ -][A-Za-z]+/$", ending)):
        return stems
    name, is_folder = match[0][1:-1], match[0][0] == "/"
    is_storage = is_mask_folder(name) or (names.is_image_folder(name) and not split_of(name))
    is_own = not split_of(name) and not any(match[0] in f"/{path}" for path in others)
    if (is_storage or is_own) if is_folder else (is_own and is_mask_folder(name)):
        return ["/".join(stem.rsplit(match[0], 1)) for stem in stems]
    return stems


def _base_names(paths: list[str]) -> list[str]:
    return [path.rpartition("/")[2] for path in paths]


def _first_word(stems: list[str]) -> str:
    """Returns the word that all files' names start with, if there is one."""
    shared = os.path.commonprefix(_base_names(stems))  # noqa: RUF071
    return match[0] if (match := re.match(r"[A-Za-z]+[_. -]*", shared)) else ""


def _without_first(stems: list[str], word: str) -> list[str]:
    """Removes the word from the start of each file's name."""
    cuts = (stem.rfind("/") + 1 for stem in stems)
    return [stem[:at] + stem[at + len(word) :] for stem, at in zip(stems, cuts, strict=True)]


def _endings(base_names: list[str]) -> list[str]:
    """Returns the endings that all share, the shortest first. None starts within a number."""
    shared = os.path.commonprefix([name[::-1] for name in base_names])[::-1]  # noqa: RUF071
    starts = [match.start() for match in re.finditer(r"[_.\s-]|^[^\W\d]|(?<=\d)[^\W\d]", shared)]
    return ["", *(shared[start:] for start in reversed(starts))]
