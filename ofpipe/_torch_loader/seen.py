"""Seen: a digest of the batches of an iterable dataset, which tells whether they come again."""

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


class Seen(NamedTuple):
    """Sums of checksums, so that the order in which workers deliver does not count.

    Labels are strings, and integers of which a sample has one. They tell that the samples are the
    same even where the crops are new. The other values decide only where the labels are all alike.
    """

    labels: int = 0
    values: int = 0
    first_labels: int | None = None
    do_labels_vary: bool = False

    def with_batch(self, batch: Any) -> "Seen":
        labels, values, vary = 0, 0, self.do_labels_vary
        with suppress(Exception):  # torch takes any batch, even one with a closed image
            for is_label, items in _columns(batch):
                if is_label:
                    labels = zlib.crc32(items.tobytes(), labels)
                    vary = vary or bool((items != items[:1]).any())
                else:
                    values = zlib.crc32(items.tobytes(), values)
        first = labels if self.first_labels is None else self.first_labels
        return Seen(self.labels + labels, self.values + values, first, vary or labels != first)

    def has_samples_of(self, other: "Seen") -> bool:
        return self.labels == other.labels and (self.do_labels_vary or self.values == other.values)


def _columns(value: Any, depth: int = 0) -> Iterator[tuple[bool, Any]]:
    """Gives a few elements of each part of a batch as an array, and whether they are labels."""
    if isinstance(value, torch.Tensor):
        if value.is_cpu and value.layout == torch.strided and not value.is_nested:
            few = _few(value.detach())
            yield from _columns((few.float() if few.is_floating_point() else few).numpy(force=True))
    elif isinstance(value, np.ndarray):
        if not value.dtype.hasobject:
            yield value.ndim < 2 and value.dtype.kind in "biuU", _few(value).ravel()
    elif isinstance(value, bytes):
        yield False, np.array(value[len(value) // 2 :][:_MOST_ITEMS])
    elif isinstance(value, str | int | float | np.generic):
        yield from _columns(np.array(value))
    elif isinstance(value, Image.Image):
        if not getattr(value, "tile", None):  # which would be decoded for this
            yield False, np.array(value.resize((4, 4), Image.Resampling.NEAREST))
    elif isinstance(value, list | tuple) and value and all(type(v) in (str, int) for v in value):
        yield True, np.array(list(map(str, value[:_MOST_ITEMS])))
    elif isinstance(value, list | tuple | Mapping):
        for item in islice(value.values() if isinstance(value, Mapping) else value, _MOST_ITEMS):
            yield from _columns(item, depth)
    elif depth < _MOST_DEPTH:
        yield from _columns(getattr(value, "__dict__", None), depth + 1)


def _few(array: Any) -> Any:
    """Takes two places along each axis of a large array but the first, which holds the samples."""
    if math.prod(array.shape) <= _MOST_ELEMENTS:
        return array
    thirds = [slice(side // 3, None, side // 3 + 1) for side in array.shape[1:]]
    return array[(slice(None, None, len(array) // _MOST_ITEMS + 1), *thirds)]
