"""Finds masks among the images that would be samples."""

import re
from collections.abc import Iterator, Set
from itertools import accumulate, islice, permutations

from ofpipe._listing import names
from ofpipe._listing.annotations import looks, masks
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.names import folder_of, is_image_folder, is_mask_folder

_MASK_ENDING = re.compile(r"[_.-](masks?|seg|gt|labels?)$", re.IGNORECASE)
_LAST_WORD = re.compile(r"(?<=[0-9])[_. -][a-z]+$", re.IGNORECASE)
_SAMPLED = 200
_MOST_COMPARED = 8  # folders, of which one may hold the masks of another


def masks_in(manifest: Manifest, classes: Set[str]) -> Iterator[str]:
    """Gives the names of some files that seem to be masks."""
    yield from _beside_their_images(manifest)
    yield from _beside_a_folder(manifest, classes)
    yield from _named_and_drawn(manifest, classes)


def _beside_their_images(manifest: Manifest) -> Iterator[str]:
    some = {names.stem_of(name): name for name in islice(manifest.names, _SAMPLED)}
    found = [name for s, name in some.items() if s != _MASK_ENDING.sub("", s) in some]
    yield from found if 4 * len(found) > len(some) else ()
    alike: dict[str, list[int]] = {}  # as 1.jpg, 1.png and 1_sat.jpg are
    for row, name in enumerate(islice(manifest.names, _SAMPLED)):
        alike.setdefault(_LAST_WORD.sub("", names.stem_of(name)), []).append(row)
    twins = [(rows[0], rows[-1]) for rows in alike.values() if len(rows) > 1]
    for pairs in dict(twins), {second: first for first, second in twins}:
        if 8 * len(pairs) > len(some) and looks.are_drawn(manifest, pairs):
            yield manifest.names[next(iter(pairs.values()))]


def _beside_a_folder(manifest: Manifest, classes: Set[str]) -> Iterator[str]:
    """Looks for `masks` beside `images`, and for a top folder whose files pair with another's."""
    firsts, inside, row = dict[str, int](), dict[str, list[str]](), 0  # each folder's first row
    for folder, count in manifest.folders:
        while folder and folder not in firsts:
            firsts[folder] = row
            inside.setdefault(folder_of(folder), []).append(folder.rpartition("/")[2])
            folder = folder_of(folder)
        row += count
    for above, inner in inside.items():
        if len(inner) <= _MOST_COMPARED and any(map(is_image_folder, inner)):
            named = (name for name in inner if is_mask_folder(name) and name not in classes)
            paths = (f"{above}/{name}".lstrip("/") for name in named)
            yield from (manifest.names[firsts[path]] for path in paths)
    tops = inside[""] if 1 < len(inside.get("", ())) <= _MOST_COMPARED else []
    for top, other in permutations(tops, 2):
        is_named = is_mask_folder(other) > is_mask_folder(top)
        if other not in classes and (is_named or _may_pair(manifest, firsts[top], firsts[other])):
            pairs = masks.pairs_between(manifest, top, other)
            is_photo = is_named and looks.are_photos(manifest, pairs)
            are_gray = is_photo and not looks.are_photos(manifest, pairs.values())
            if are_gray or looks.are_drawn(manifest, pairs):
                yield manifest.names[firsts[other]]


def _may_pair(manifest: Manifest, row: int, other: int) -> bool:
    """Spares most folders the pairing of all names, and a compressed archive a pass."""
    first, second = (manifest.names[each].rpartition("/")[2].lower() for each in (row, other))
    if second.endswith((".jpg", ".jpeg")):
        return False
    if manifest.files.is_streamed(manifest.image(other)):
        return re.findall("[0-9]+", first)[:1] == re.findall("[0-9]+", second)[:1]
    image, mask = looks.looks(manifest, [row, other])
    return mask.has_few_values > image.has_few_values


def _named_and_drawn(manifest: Manifest, classes: Set[str]) -> Iterator[str]:
    """Looks for a word such as mask in the paths of files that, unlike others, have few values."""
    count, named, others = len(manifest), list[int](), list[int]()
    firsts = accumulate((size for _, size in manifest.folders[:-1]), initial=0)
    for row in sorted({*firsts, *range(0, count, count // _SAMPLED + 1)} - {count}):
        top, _, rest = (name := manifest.names[row]).partition("/")
        if not names.MASK_WORD.search(rest if top in classes else name):
            others.append(row)
        elif not name.lower().endswith((".jpg", ".jpeg")):
            named.append(row)
    if named and others and looks.have_few_values(manifest, named, others):
        yield manifest.names[named[0]]
