"""Tells masks from photos, by their names and by the pixels of a few files."""

import io
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import accumulate, chain, islice, permutations
from typing import NamedTuple

import numpy as np
from PIL import Image

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.names import MASK_WORD, folder_of, is_image_folder, is_mask_folder, stem_of
from ofpipe._listing.pairing import pair_files

_MASK_ENDING = re.compile(r"[_.-](masks?|seg|gt|labels?)$", re.IGNORECASE)
_LAST_WORD = re.compile(r"(?<=[0-9])[_. -][a-z]+$", re.IGNORECASE)
_SAMPLED_NAMES, _SAMPLED_IMAGES = 200, 5
_MOST_VALUES = 64  # in a mask
_MOST_COMPARED = 8  # folders, of which one may hold the masks of another


class _PixelSummary(NamedTuple):
    size: tuple[int, int] = (0, 0)
    has_few_values: bool = False  # as a mask has
    has_many_colours: bool = False  # as no mask or depth map has, even as a JPEG


def _summaries(manifest: Manifest, rows: Iterable[int]) -> list[_PixelSummary]:
    """Summarizes these images, in one pass if they are in a compressed archive."""
    files, known = manifest.files, manifest.pixel_summaries
    members = [*map(manifest.image, rows)]
    wanted = sorted({*members}.difference(known))
    streamed = [member for member in wanted if files.is_streamed(member)]
    with suppress(DataError):  # a bad image is reported when it is loaded
        for member in (m for m in wanted if m not in streamed and not files.status(m).fault):
            known[member] = _summarize(files.read(member))
        if streamed:
            for position, read in files.stream(streamed):
                known[streamed[position]] = _summarize(read())
    return [known.get(member, _PixelSummary()) for member in members]


def _summarize(data: bytes) -> _PixelSummary:
    with suppress(Exception):  # Pillow raises many kinds
        image = Image.open(io.BytesIO(data))
        values = image.convert("I") if image.mode.startswith("I;") else image
        are_few = image.format != "JPEG" and values.getcolors(_MOST_VALUES) is not None
        some = values.resize((32, 32), Image.Resampling.NEAREST).convert("RGBA")  # RGB may warn
        pixels = np.asarray(some).reshape(-1, 4)[:, :3]
        colours = np.unique(pixels[np.ptp(pixels, axis=1) > 8], axis=0)
        return _PixelSummary(image.size, are_few, len(colours) > _MOST_VALUES)
    return _PixelSummary()


def are_masks(manifest: Manifest, pairs: dict[int, int]) -> bool:
    """Tells whether in most pairs of rows the second is like a mask of the first."""
    some = _summaries(manifest, chain.from_iterable(islice(pairs.items(), _SAMPLED_IMAGES)))
    both = zip(some[::2], some[1::2], strict=True)
    found = [a.size == b.size and b.has_few_values > a.has_few_values for a, b in both]
    return 2 * sum(found) > len(found)


def are_photos(manifest: Manifest, rows: Iterable[int]) -> bool:
    some = _summaries(manifest, islice(rows, _SAMPLED_IMAGES))
    return 2 * sum(each.has_many_colours for each in some) > len(some)


def pairs_between(manifest: Manifest, top: str, other: str) -> dict[int, int]:
    """Maps rows in one top folder to those in another, if most of either pair by their names."""

    def inside(prefix: str) -> dict[int, str]:
        rows = enumerate(manifest.names)
        return {row: name.removeprefix(prefix) for row, name in rows if name.startswith(prefix)}

    images, masks = inside(f"{top}/"), inside(f"{other}/")
    with suppress(DoubtError):
        rows, positions = list(masks), pair_files([*images.values()], [*masks.values()])
        found = {row: rows[i] for row, i in zip(images, positions, strict=True) if i != NONE}
        return found if 2 * len(found) > min(len(images), len(masks)) else {}
    return {}


def likely_masks(manifest: Manifest, classes: Set[str]) -> Iterator[str]:
    """Yields the names of some samples that seem to be masks. `classes` are the user's own."""
    yield from _beside_their_images(manifest)
    yield from _beside_a_folder(manifest, classes)
    yield from _named_as_masks(manifest, classes)


def _beside_their_images(manifest: Manifest) -> Iterator[str]:
    """Looks for 1_mask.png beside 1.jpg, and for a 1.png there that is like a mask."""
    some = {stem_of(name): name for name in islice(manifest.names, _SAMPLED_NAMES)}
    marked = filter(_MASK_ENDING.search, some)
    found = [some[stem] for stem in marked if _MASK_ENDING.sub("", stem) in some]
    if 4 * len(found) > len(some):
        yield from found
    alike: dict[str, list[int]] = {}  # as 1.jpg, 1.png and 1_sat.jpg are
    for row, name in enumerate(islice(manifest.names, _SAMPLED_NAMES)):
        alike.setdefault(_LAST_WORD.sub("", stem_of(name)), []).append(row)
    twins = [(rows[0], rows[-1]) for rows in alike.values() if len(rows) > 1]
    for pairs in dict(twins), {second: first for first, second in twins}:
        if 8 * len(pairs) > len(some) and are_masks(manifest, pairs):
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
        is_named = is_mask_folder(other) and not is_mask_folder(top)
        if other not in classes and (is_named or _may_pair(manifest, firsts[top], firsts[other])):
            pairs = pairs_between(manifest, top, other)
            is_photo = is_named and are_photos(manifest, pairs)
            are_gray = is_photo and not are_photos(manifest, pairs.values())
            if are_gray or are_masks(manifest, pairs):
                yield manifest.names[firsts[other]]


def _may_pair(manifest: Manifest, row: int, other: int) -> bool:
    """Compares two folders' first files, which mostly spares the pairing of all their names."""
    first, second = (manifest.names[each].rpartition("/")[2].lower() for each in (row, other))
    if second.endswith((".jpg", ".jpeg")):
        return False
    if manifest.files.is_streamed(manifest.image(other)):  # its pixels would take a whole pass
        return re.findall("[0-9]+", first)[:1] == re.findall("[0-9]+", second)[:1]
    image, mask = _summaries(manifest, [row, other])
    return mask.has_few_values and not image.has_few_values


def _named_as_masks(manifest: Manifest, classes: Set[str]) -> Iterator[str]:
    """Looks for a word such as mask in the paths of files that, unlike others, have few values."""
    count, named, others = len(manifest), list[int](), list[int]()
    firsts = accumulate((size for _, size in manifest.folders[:-1]), initial=0)
    for row in sorted({*firsts, *range(0, count, count // _SAMPLED_NAMES + 1)} - {count}):
        top, _, rest = (name := manifest.names[row]).partition("/")
        if not MASK_WORD.search(rest if top in classes else name):
            others.append(row)
        elif not name.lower().endswith((".jpg", ".jpeg")):
            named.append(row)
    named, others = named[:_SAMPLED_IMAGES], others[:_SAMPLED_IMAGES]
    if named and others:
        are_few = [each.has_few_values for each in _summaries(manifest, named + others)]
        if 2 * sum(are_few[: len(named)]) > len(named) and not any(are_few[len(named) :]):
            yield manifest.names[named[0]]
