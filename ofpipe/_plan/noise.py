"""Holds the table of erasing's noise. 13 bits of a pixel's word pick each channel's value."""

from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

QUANTILES = 1 << 13  # few enough to stay in a cache; the last is at 3.84 deviations


@cache
def normal_quantiles() -> NDArray[np.float32]:
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())), np.float32)
