"""Tells whether 255, the default fill of masks, is a value to ignore or an object's own."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.mask_files import decode_mask
from ofpipe._backends.pillow_files import BadImageError
from ofpipe._pipeline.fields import Field
from ofpipe._sources.interface import Needs, Source, StoredSource
from ofpipe._sources.samples import indices_of

DEFAULT_FILL = 255

_MOST_SAMPLED = 64
_class_keys: weakref.WeakKeyDictionary[Source, set[str]] = weakref.WeakKeyDictionary()


def holds_classes(source: Source, key: str) -> bool:
    """Tells whether masks under that key have been found to hold class numbers."""
    return key in _class_keys.get(source, ())


def default_fill_is_taken(source: Source, key: str, masks: Iterable[NDArray[Any]]) -> bool:
    """Tells whether 255 is an object in these masks.

    A mask of class 0 and ignored pixels looks the same, so others of the dataset have a say.
    """
    values = _values_of(masks)
    if DEFAULT_FILL in values and _are_gray_levels(values):
        values |= _values_of(_sampled_masks(source, key))
    if _are_gray_levels(values):
        return DEFAULT_FILL in values
    _class_keys.setdefault(source, set()).add(key)
    return False


def _values_of(masks: Iterable[NDArray[Any]]) -> set[int]:
    return {value for mask in masks for value in np.bincount(mask.ravel()).nonzero()[0].tolist()}


def _are_gray_levels(values: set[int]) -> bool:
    """Tells whether values run up to white, in even steps as 0, 128 and 255, or in soft edges."""
    steps = np.diff(sorted(values | {0, DEFAULT_FILL}))
    return bool(np.ptp(steps) <= 1) or len(values.intersection(range(224, DEFAULT_FILL))) > 3


def _sampled_masks(source: Source, key: str) -> Iterator[NDArray[Any]]:
    assert isinstance(source, StoredSource)
    numbers = np.unique(np.arange(_MOST_SAMPLED) * len(source) // _MOST_SAMPLED)
    for chunk in source.chunks(numbers):
        samples = source.locate(numbers[chunk], Needs(images=False))
        files = Field.of_bytes(key).rows(source.columns(samples, [key])[0], samples)
        for i in indices_of(samples.have_fields()):
            with suppress(BadImageError):  # it is reported when its turn comes
                yield decode_mask(files[i], key, None)
