"""Digests the batches of an iterable dataset, to tell whether a resumed run gets them again."""

import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

_MOST_ITEMS = 64  # that are looked at in a list or mapping
_MOST_DEPTH = 2  # of the user's objects within each other, which may form a cycle
_MOST_ELEMENTS = 4096  # of an array that is looked at in full
_MOST_CLASSES = 1 << 15
_LABELS = "labels"


class StreamDigest(NamedTuple):
    """Sums the batches' checksums, so that the order in which workers deliver does not count.

    There is a sum for each kind of column, such as the images or the float targets. If a kind
    varies from batch to batch and its sum matches, the samples are the same, even with new crops.
    Labels must always match. They are strings, and integers of which a sample has one.
    """

    sums: dict[str, int] = {}  # noqa: RUF012
    firsts: dict[str, tuple[int, int, int]] = {}  # noqa: RUF012 (the first batch's digests)
    varying: tuple[str, ...] = ()  # the kinds in which a later batch has differed from that one
    is_one_mixed_batch: bool = False  # its labels differ, and there is no other to compare with

    def with_batch(self, batch: Any) -> "StreamDigest":
        # Each kind has its checksum, its number of rows, and the checksum of its first row.
        digests: dict[str, tuple[int, int, int]] = {}
        is_mixed = False
        with suppress(Exception):  # torch takes any batch, even one with a closed image
            for items in map(np.atleast_1d, _columns(batch)):
                is_label = items.ndim == 1 and items.dtype.kind in "biuU"
                kind = _LABELS if is_label else f"{items.dtype.kind}{items.ndim}"
                checksum, rows, head = digests.get(kind, (0, 0, 0))
                head = zlib.crc32(items[:1].tobytes(), head)
                digests[kind] = zlib.crc32(items.tobytes(), checksum), rows + len(items), head
                is_mixed = is_mixed or (is_label and bool((items != items[:1]).any()))
        sums, firsts, varying = dict(self.sums), digests | self.firsts, {*self.varying}
        for kind, (checksum, rows, head) in digests.items():
            sums[kind] = sums.get(kind, 0) + checksum
            first = firsts[kind]  # of which a short batch may be just the start
            if head != first[2] or (checksum != first[0] and rows == first[1]):
                varying.add(kind)
        return StreamDigest(sums, firsts, (*sorted(varying),), is_mixed and not self.sums)

    def has_samples_of(self, other: "StreamDigest") -> bool:
        if self.sums.get(_LABELS) != other.sums.get(_LABELS):
            return False
        matches = (self.sums[kind] == other.sums.get(kind) for kind in self.varying)
        return self.sums == other.sums or self.is_one_mixed_batch or any(matches)


def _columns(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yields a few elements of each part of a batch as an array."""
    if isinstance(value, torch.Tensor):
        if value.is_cpu and value.layout == torch.strided and not value.is_nested:
            few = _few(value.detach())
            yield from _columns((few.float() if few.is_floating_point() else few).numpy(force=True))
    elif isinstance(value, np.ndarray):
        if not value.dtype.hasobject:
            yield _few(value)
    elif isinstance(value, bytes):
        yield np.array(value[len(value) // 2 :][:_MOST_ITEMS])
    elif isinstance(value, str | int | float | np.generic):
        yield from _columns(np.array(value))
    elif isinstance(value, Image.Image):
        if not getattr(value, "tile", None):  # which would be decoded for this
            yield np.array(value.resize((4, 4), Image.Resampling.NEAREST))
    elif isinstance(value, list | tuple) and value and all(type(v) in (str, int) for v in value):
        yield np.array(list(map(str, value[:_MOST_ITEMS])))
    elif isinstance(value, list | tuple | Mapping):
        for item in islice(value.values() if isinstance(value, Mapping) else value, _MOST_ITEMS):
            yield from _columns(item, depth)
    elif depth < _MOST_DEPTH:
        yield from _columns(getattr(value, "__dict__", None), depth + 1)


def _few(array: Any) -> Any:
    """Thins a large array to two positions on each axis but the first, which has the samples."""
    if (size := math.prod(array.shape)) <= _MOST_ELEMENTS:
        return array
    if array.ndim == 2 and array.shape[1] <= _MOST_CLASSES:  # a one-hot row is nearly all 0
        return array[:: size // _MOST_CLASSES + 1]
    thirds = [slice(side // 3, None, side // 3 + 1) for side in array.shape[1:]]
    return array[(slice(None, None, len(array) // _MOST_ITEMS + 1), *thirds)]
