"""Tells whether 255, the default fill of masks, is a value to ignore or an object's own."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.image_files.mask_files import decode_mask
from ofpipe._backends.image_files.pillow_files import BadImageError
from ofpipe._pipeline.fields import Field
from ofpipe._sources.interface import Needs, Source, StoredSource
from ofpipe._sources.samples import indices_of

DEFAULT_FILL = 255

_MOST_SAMPLED = 64
_SPECK = 3  # a value in so few pixels does not count
_WIDEST_STEP = 20  # on average between class numbers, since Pascal VOC's last may be alone
# By key, the values of each sampled mask, or None if they are class numbers.
_sampled: weakref.WeakKeyDictionary[Source, dict[str, list[set[int]] | None]]
_sampled = weakref.WeakKeyDictionary()


def holds_classes(source: Source, key: str) -> bool:
    """Tells whether masks under that key have been found to hold class numbers."""
    return _sampled.get(source, {}).get(key, []) is None


def default_fill_is_taken(source: Source, key: str, mask: NDArray[Any]) -> bool:
    """Tells whether 255 is an object, going by this mask and a fixed sample of the dataset's.

    Masks that were loaded earlier have no say, so the order of the batches does not matter.
    """
    known = _sampled.setdefault(source, {})
    if key not in known:
        found = [*map(_values_of, _sampled_masks(source, key))]
        known[key] = None if _are_classes(found) else found
    if (others := known[key]) is None:
        return False
    masks = [*others, own] if (own := _values_of(mask)) not in others else others
    return any(DEFAULT_FILL in values for values in masks) and not _are_classes(masks)


def _values_of(mask: NDArray[Any]) -> set[int]:
    """Returns a mask's values. Many near 255 are soft edges or noise, and count as 0 and 255."""
    counts = np.bincount(mask.ravel())
    if np.count_nonzero(counts[224:DEFAULT_FILL]) > 3 and len(counts) <= 256:
        return {0, DEFAULT_FILL}
    return set(np.flatnonzero(counts > _SPECK).tolist())


def _are_classes(masks: list[set[int]]) -> bool:
    """Tells whether more than a few masks have other values than 0 and 255, which are no grays.

    Grays lie far apart, and class numbers close together.
    """
    others = [rest for values in masks if (rest := values - {0, DEFAULT_FILL})]
    if 10 * len(others) <= masks.count({0, DEFAULT_FILL}):
        return False
    numbers = set().union(*others)
    are_grays = _WIDEST_STEP * len(numbers) < max(numbers) < DEFAULT_FILL
    return not are_grays or DEFAULT_FILL not in set().union(*masks)


def _sampled_masks(source: Source, key: str) -> Iterator[NDArray[Any]]:
    assert isinstance(source, StoredSource)
    numbers = np.unique(np.arange(_MOST_SAMPLED) * len(source) // _MOST_SAMPLED)
    for chunk in source.chunks(numbers):
        samples = source.locate(numbers[chunk], Needs(images=False))
        files = Field.of_bytes(key).rows(source.columns(samples, [key])[0], samples)
        for i in indices_of(samples.have_fields()):
            with suppress(BadImageError):  # it is reported when its turn comes
                yield decode_mask(files[i], key, None)
