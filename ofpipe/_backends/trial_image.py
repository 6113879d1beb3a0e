"""Makes the built-in JPEG that a back end must decode before it gets anyone's data."""

import io
from functools import cache

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 171, 123  # neither is a whole number of MCUs


@cache
def trial_image(subsampling: str = "4:2:0") -> bytes:
    """Returns a file that is textured in each channel."""
    y, x, channel = np.ogrid[:HEIGHT, :WIDTH, 1:4]
    pixels = x * channel + y * (4 - channel) + (x * x + y * y * channel) // 7 % 64
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=90, subsampling=subsampling)
    return file.getvalue()
