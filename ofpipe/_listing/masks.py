"""Folders of masks that lie beside a folder of images, as masks/x.png does beside images/x.jpg."""

import os
import re
from array import array
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from ofpipe._listing import names
from ofpipe._listing.folder_names import is_mask_folder, is_plain_folder, is_split
from ofpipe._listing.places import NONE
from ofpipe._listing.side_files import Sides

_MASK_ENDING = re.compile(r"[_.-](mask|seg|segmentation|gt|label|L)$")


def masks_beside(
    all_names: Sequence[str], images: Sequence[int], wrapper: str, tops: Collection[str]
) -> tuple[Sequence[int], Sides]:
    """The true images that have a mask, and those, if all top folders but one hold masks."""
    masks = sorted(filter(is_mask_folder, tops))
    if not masks or len(rest := {*tops}.difference(masks)) != 1:
        return images, {}
    by_top: dict[str, dict[str, int]] = {top: {} for top in tops}
    is_png: dict[str, set[bool]] = {top: set() for top in tops}
    for member in images:
        top, _, name = all_names[member].removeprefix(wrapper).partition("/")
        if top not in by_top or by_top[top].setdefault(names.stem_of(name), member) != member:
            return images, {}
        is_png[top].add(name.lower().endswith(".png"))
    photos = by_top[main := rest.pop()]
    # The classes face and mask may each have a 1.jpg.
    differ = is_png[main] == {False} and all(is_png[top] == {True} for top in masks)
    if not (is_plain_folder(main) or differ):
        return images, {}
    for top in masks:
        if photos.keys().isdisjoint(by_top[top]):
            by_top[top] = {_MASK_ENDING.sub("", stem): mask for stem, mask in by_top[top].items()}
        if 2 * len(photos.keys() & by_top[top].keys()) <= min(len(by_top[top]), len(photos)):
            return images, {}
    stems = [stem for stem in photos if any(stem in by_top[top] for top in masks)]
    sides = {top: array("q", (by_top[top].get(stem, NONE) for stem in stems)) for top in masks}
    return array("q", map(photos.__getitem__, stems)), sides


def mask_folders_beside(folder: Path) -> dict[str, Path]:
    """By name: masks/ for images/, or masks/train/ for images/train/."""
    folder = Path(os.path.abspath(folder))
    found = {}
    for images, inner in (folder, ""), (folder.parent, folder.name):
        if is_plain_folder(images.name) and (not inner or is_split(inner)):
            with suppress(PermissionError):
                for other in sorted(images.parent.iterdir()):
                    if other != images and is_mask_folder(other.name) and (other / inner).is_dir():
                        found[other.name] = other / inner
    return found
