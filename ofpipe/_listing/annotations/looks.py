"""Tells masks from photos by the pixels of a few files."""

import io
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from ofpipe._base.errors import DataError
from ofpipe._listing.manifest import Manifest

_SAMPLED, _MOST_VALUES = 5, 64


class Look(NamedTuple):
    size: tuple[int, int] = (0, 0)
    has_few_values: bool = False  # as a mask
    has_many_colours: bool = False  # as no mask or depth map, even as a JPEG


def looks(manifest: Manifest, rows: Iterable[int]) -> list[Look]:
    """A compressed archive is read once for all of them. A bad image is named later."""
    files, members, known = manifest.files, [*map(manifest.image, rows)], manifest.looks
    wanted = sorted({*members}.difference(known))
    streamed = [member for member in wanted if files.is_streamed(member)]
    with suppress(DataError):
        for member in (m for m in wanted if m not in streamed and not files.status(m).fault):
            known[member] = _look(files.read(member))
        for position, read in files.stream(streamed) if streamed else ():
            known[streamed[position]] = _look(read())
    return [known.get(member, Look()) for member in members]


def _look(data: bytes) -> Look:
    with suppress(Exception):  # Pillow raises many kinds
        image = Image.open(io.BytesIO(data))
        values = image.convert("I") if image.mode.startswith("I;") else image
        are_few = image.format != "JPEG" and values.getcolors(_MOST_VALUES) is not None
        some = values.resize((32, 32), Image.Resampling.NEAREST).convert("RGBA")  # RGB may warn
        pixels = np.asarray(some).reshape(-1, 4)[:, :3]
        colours = np.unique(pixels[np.ptp(pixels, axis=1) > 8], axis=0)
        return Look(image.size, are_few, len(colours) > _MOST_VALUES)
    return Look()


def are_drawn(manifest: Manifest, pairs: dict[int, int]) -> bool:
    """Tells whether the second of each pair has the first's size but, unlike that, few values."""
    some = looks(manifest, chain.from_iterable(islice(pairs.items(), _SAMPLED)))
    both = zip(some[::2], some[1::2], strict=True)
    found = [a.size == b.size and b.has_few_values > a.has_few_values for a, b in both]
    return 2 * sum(found) > len(found)


def have_few_values(manifest: Manifest, rows: list[int], others: list[int]) -> bool:
    """Tells whether most of those have few values, and none of the others has."""
    rows, others = rows[:_SAMPLED], others[:_SAMPLED]
    found = [look.has_few_values for look in looks(manifest, rows + others)]
    return 2 * sum(found[: len(rows)]) > len(rows) and not any(found[len(rows) :])


def are_photos(manifest: Manifest, rows: Iterable[int]) -> bool:
    some = looks(manifest, islice(rows, _SAMPLED))
    return 2 * sum(look.has_many_colours for look in some) > len(some)
