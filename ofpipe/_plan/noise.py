"""The noise of erasing: 16 bits of a pixel's word pick each channel's value from a table."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

QUANTILES = 1 << 16


@cache
def normal_quantiles() -> NDArray[np.float32]:
    import torch  # not above: conversion uses the pipeline, and runs without it

    shares = torch.from_numpy((np.arange(QUANTILES) + 0.5) / QUANTILES)
    # In pieces, for which torch starts no team of threads.
    pieces = [torch.special.ndtri(piece).numpy() for piece in shares.split(1024)]
    return np.concatenate(pieces).astype(np.float32)
