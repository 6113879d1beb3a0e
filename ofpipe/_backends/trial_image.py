"""A built-in JPEG, for a back end to try itself on before it gets anyone's data."""

import io
from functools import cache

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 171, 123  # neither is whole MCUs


@cache
def trial_image() -> bytes:
    """Textured in each channel, with subsampled chroma."""
    y, x, channel = np.ogrid[:HEIGHT, :WIDTH, 1:4]
    pixels = x * channel + y * (4 - channel) + (x * x + y * y * channel) // 7 % 64
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=90, subsampling="4:2:0")
    return file.getvalue()
