"""Files that belong to an image, as x.txt does to x.jpg."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from ofpipe._listing import names
from ofpipe._listing.interface import Keys
from ofpipe._listing.members import SAMPLED_TEXTS, Members
from ofpipe._listing.places import NONE

_OTHERS = ("json", "cls", "class", "label")

Sides = dict[str, "array[int]"]  # by feature: each image's member, or NONE


def side_files(
    all_names: Sequence[str], images: Sequence[int], others: Sequence[int], keys: Keys
) -> Sides:
    """The kinds that most images have. `others` are in the order of their names."""
    endings = Counter(all_names[member].rpartition(".")[2] for member in others)
    sides: Sides = {}
    for ending, count in sorted(endings.items()):
        # x.txt may serve both x.jpg and x.png.
        if ending.lower() in (*names.CAPTIONS, *_OTHERS, keys.label) and 4 * count >= len(images):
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


def _find(all_names: Sequence[str], members: Sequence[int], name: str) -> int:
    at = bisect_left(members, name, key=all_names.__getitem__)
    return members[at] if at < len(members) and all_names[members[at]] == name else NONE
