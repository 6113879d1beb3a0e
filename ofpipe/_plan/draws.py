"""Makes random numbers as a hash of a key and a counter.

Checkpoints rest on these exact values, so they must never change. NumPy's generators promise no
such thing, and cannot jump to a position.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

# These are SplitMix64's constants.
STEP = np.uint64(0x9E3779B97F4A7C15)
ROUNDS = [
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
]
LAST_SHIFT = np.uint64(31)


def derive_key(*parts: int | str) -> int:
    """Returns 64 bits that follow from a seed, a purpose, an epoch and so on."""
    text = "/".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def words(key: int, counters: NDArray[np.integer]) -> Words:
    """Returns the outputs of SplitMix64 at those counters, with `key` as its seed."""
    return _mix(counters.astype(np.uint64) * STEP + np.uint64(key))


def uniforms(key: int, counters: NDArray[np.integer], count: int) -> NDArray[np.float64]:
    """Returns `count` rows with a number in [0, 1) for each counter. No row depends on `count`."""
    return nth_uniforms(words(key, counters), np.arange(1, count + 1, dtype=np.uint64)[:, None])


def nth_uniforms(streams: Words, counts: Words) -> NDArray[np.float64]:
    """Returns the n-th uniform number of each stream from `words`, where `counts` has each n."""
    return (_mix(streams + counts * STEP) >> np.uint64(11)) * 2.0**-53


def _mix(values: Words) -> Words:
    for shift, factor in ROUNDS:
        values ^= values >> shift
        values *= factor
    values ^= values >> LAST_SHIFT
    return values
