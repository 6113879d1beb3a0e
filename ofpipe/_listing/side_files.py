"""Files that belong to an image: x.txt beside x.jpg, or masks/x.png beside images/x.jpg."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import islice

from ofpipe._listing import names
from ofpipe._listing.folder_names import is_mask_folder, is_plain_folder
from ofpipe._listing.interface import Keys
from ofpipe._listing.members import SAMPLED_TEXTS, Members
from ofpipe._listing.places import NONE

_OTHERS = ("json", "cls", "class", "label")

Sides = dict[str, "array[int]"]  # by feature: each image's member, or NONE


def side_files(
    all_names: Sequence[str], images: Sequence[int], others: Sequence[int], keys: Keys
) -> Sides:
    """The kinds that most images have. `others` are in the order of their names."""
    endings = {all_names[member].rpartition(".")[2] for member in others}
    sides: Sides = {}
    for ending in sorted(endings):
        if ending.lower() in (*names.CAPTIONS, *_OTHERS, keys.label):
            found = array("q")
            for name in map(all_names.__getitem__, images):
                member = _find(all_names, others, f"{names.stem_of(name)}.{ending}")
                if member == NONE:
                    member = _find(all_names, others, f"{name}.{ending}")
                found.append(member)
            if 2 * found.count(NONE) <= len(images):
                sides[ending.lower()] = found
    return sides


def are_captions(members: Members, texts: Iterable[int]) -> bool:
    """Whether some of these .txt members hold words, and not numbers such as boxes."""
    sample = b"".join(map(members.start_of_text, islice(texts, SAMPLED_TEXTS)))
    return len(re.findall(rb"[A-Za-z\x80-\xff]", sample)) >= len(re.findall(rb"[0-9]", sample))


def masks_beside(
    all_names: Sequence[str], images: Sequence[int], wrapper: str, tops: set[str]
) -> tuple[Sequence[int], Sides]:
    """The true images and their masks, where each has one of its name in every other top folder."""
    masks = sorted(filter(is_mask_folder, tops))
    rest = tops.difference(masks)
    if not masks or len(rest) != 1 or not is_plain_folder(main := rest.pop()):
        return images, {}
    by_top: dict[str, dict[str, int]] = {}
    for member in images:
        top, _, name = all_names[member].removeprefix(wrapper).partition("/")
        by_top.setdefault(top, {})[names.stem_of(name)] = member
    is_one_to_one = len(images) == len(tops) * len(by_top[main])
    if not is_one_to_one or any(by_top[top].keys() != by_top[main].keys() for top in masks):
        return images, {}
    sides = {top: array("q", map(by_top[top].__getitem__, by_top[main])) for top in masks}
    return array("q", by_top[main].values()), sides


def _find(all_names: Sequence[str], members: Sequence[int], name: str) -> int:
    at = bisect_left(members, name, key=all_names.__getitem__)
    return members[at] if at < len(members) and all_names[members[at]] == name else NONE
