"""Decides which image goes where. The plan depends on the listing and the options alone."""

import hashlib
import pickle
from typing import NamedTuple

import numpy as np

from ofpipe._convert.source_reader import SampleReader
from ofpipe._plan.draws import derive_key
from ofpipe._plan.permutation import permute
from ofpipe._sources.samples import Integers

_USUAL_PART_BYTES = 128 << 20
# OneFlow's reader needs a part for each rank, and is balanced when the ranks divide the parts.
_USUAL_RANKS = 8
_FEWEST_IMAGES_A_PART = 100
_RECORD_OVERHEAD = 320  # the features beside the image, without the names


class PlannedPart(NamedTuple):
    rows: Integers
    stem: str  # names its staged files, and changes with anything that would change their bytes


def make_plan(
    reader: SampleReader,
    seed: int | None,
    part_count: int | None,
    part_bytes: int | None,
    settings: str,
) -> tuple[list[PlannedPart], str]:
    """Returns the parts, and a digest that is the same on all machines that see the same images.

    Without a seed the order is the source's. `settings` has all else that the records depend on.
    """
    manifest, count = reader.manifest, len(reader.manifest)
    order = np.arange(count, dtype=np.int64)
    if seed is not None:
        order = permute(derive_key(seed, "convert"), count, order).astype(np.int64)
    sizes, versions = np.array(reader.sizes), np.array(reader.versions)
    if part_bytes is not None:
        groups = _by_size(reader, order, part_bytes)
    elif part_count is not None and part_count > count:
        raise ValueError(f"{count:,} images cannot fill {part_count:,} parts")
    else:
        groups = np.array_split(order, part_count or _usual_count(count, int(sizes.sum())))
    whole, parts = hashlib.sha256(settings.encode() + pickle.dumps(manifest.fields)), []
    start = whole.copy()
    for number, rows in enumerate(groups):
        digest = start.copy()
        listed = [(row, manifest.names[row], manifest.label(row)) for row in rows.tolist()]
        digest.update(repr(listed).encode() + sizes[rows].tobytes())
        whole.update(digest.digest())
        # The files' times may differ between machines, so only the stems depend on them.
        digest.update(versions[rows].tobytes())
        parts.append(PlannedPart(rows, f"{number}-{digest.hexdigest()[:24]}"))
    return parts, whole.hexdigest()


def _usual_count(images: int, size: int) -> int:
    needed = -(-size // _USUAL_PART_BYTES)
    if needed > _USUAL_RANKS:
        return min(images, -(-needed // _USUAL_RANKS) * _USUAL_RANKS)
    parts = _USUAL_RANKS
    while parts > 1 and parts // 2 >= needed and images < parts * _FEWEST_IMAGES_A_PART:
        parts //= 2
    return min(images, parts)


def _by_size(reader: SampleReader, order: Integers, most: int) -> list[Integers]:
    starts, filled = [], 0
    for position, row in enumerate(order.tolist()):
        name, label = reader.manifest.names[row], reader.manifest.label(row)
        names = (name + 2 * (label.name or "")).encode(errors="backslashreplace")
        size = reader.sizes[row] + _RECORD_OVERHEAD + len(names)
        if filled and filled + size > most:
            starts.append(position)
            filled = 0
        filled += size
    return np.split(order, starts)
