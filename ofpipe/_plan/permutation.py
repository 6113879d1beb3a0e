"""Computes single values of a random permutation, without storing it."""

import math

import numpy as np
from numpy.typing import NDArray

from ofpipe._plan.draws import derive_key, words

_LARGEST_SORTED = 1 << 14
_ROUNDS = 8


def permute(key: int, size: int, positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the values at `positions` of the permutation of range(size) that `key` stands for."""
    if size <= _LARGEST_SORTED:  # a Feistel network mixes small ranges poorly
        return np.argsort(words(key, np.arange(size)), kind="stable")[positions]
    values = _feistel(key, size, positions)
    # The network permutes a slightly larger range; following a cycle leads back into ours.
    while (outside := values >= size).any():
        values[outside] = _feistel(key, size, values[outside])
    return values


def _feistel(key: int, size: int, values: NDArray[np.int64]) -> NDArray[np.int64]:
    side = np.uint64(math.isqrt(size - 1) + 1)
    high, low = np.divmod(values.astype(np.uint64), side)
    for round_number in range(_ROUNDS):
        # The same as two remainders, which NumPy finds several times more slowly than a quotient.
        drawn = words(derive_key(key, round_number), low)
        sums = high + (drawn - drawn // side * side)
        high, low = low, np.minimum(sums, sums - side)  # below zero, it wraps to a large number
    return (high * side + low).astype(np.int64)
