"""Decides which image goes where. The plan depends on the listing and the options alone."""

import hashlib
import pickle
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ofpipe._convert.reading import SampleReader
from ofpipe._listing.labels import NO_LABEL, Label
from ofpipe._plan.draws import derive_key
from ofpipe._plan.permutation import permute

_USUAL_PART_BYTES = 128 << 20
# OneFlow's reader needs a part for each rank, and is balanced when the ranks divide the parts.
_USUAL_RANKS = 8
_FEWEST_IMAGES_A_PART = 100
_RECORD_OVERHEAD = 320  # the features beside the image, without the names


@dataclass(frozen=True)
class PlannedPart:
    number: int
    rows: NDArray[np.int64]
    stem: str  # names its staged files; changes with anything that would change their bytes


@dataclass(frozen=True)
class Plan:
    parts: list[PlannedPart]
    digest: str  # the same on all machines that see the same images


def make_plan(
    source: SampleReader,
    seed: int | None,
    part_count: int | None,
    part_bytes: int | None,
    settings: str,
) -> Plan:
    """Without a seed the order is the source's. `settings` has all else that records depend on."""
    count = len(source.manifest)
    order = np.arange(count, dtype=np.int64)
    if seed is not None:
        order = permute(derive_key(seed, "convert"), count, order).astype(np.int64)
    sizes, versions = np.array(source.sizes), np.array(source.versions)
    if part_bytes is not None:
        groups = _by_size(source, order, part_bytes)
    elif part_count is not None and part_count > count:
        raise ValueError(f"{count:,} images cannot fill {part_count:,} parts")
    else:
        groups = np.array_split(order, part_count or _usual_count(count, int(sizes.sum())))
    whole, parts = hashlib.sha256(_encoded(settings) + pickle.dumps(source.manifest.fields)), []
    start = whole.copy()
    for number, rows in enumerate(groups):
        digest = start.copy()
        listed = [(row, *_name_and_label(source, row)) for row in rows.tolist()]
        digest.update(_encoded(repr(listed)) + sizes[rows].tobytes())
        whole.update(digest.digest())
        digest.update(versions[rows].tobytes())
        parts.append(PlannedPart(number, rows, f"{number}-{digest.hexdigest()[:24]}"))
    return Plan(parts, whole.hexdigest())


def _usual_count(images: int, size: int) -> int:
    needed = -(-size // _USUAL_PART_BYTES)
    if needed > _USUAL_RANKS:
        return min(images, -(-needed // _USUAL_RANKS) * _USUAL_RANKS)
    parts = _USUAL_RANKS
    while parts > 1 and parts // 2 >= needed and images < parts * _FEWEST_IMAGES_A_PART:
        parts //= 2
    return min(images, parts)


def _by_size(source: SampleReader, order: NDArray[np.int64], most: int) -> list[NDArray[np.int64]]:
    starts, filled = [], 0
    for position, row in enumerate(order.tolist()):
        name, label = _name_and_label(source, row)
        names = name + 2 * (label.name or "")
        size = source.sizes[row] + _RECORD_OVERHEAD + len(_encoded(names))
        if filled and filled + size > most:
            starts.append(position)
            filled = 0
        filled += size
    return np.split(order, starts)


def _name_and_label(source: SampleReader, row: int) -> tuple[str, Label]:
    labels = source.manifest.labels
    return source.manifest.names[row], labels[row] if labels else NO_LABEL


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
