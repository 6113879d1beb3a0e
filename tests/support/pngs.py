"""Writes PNG files of every kind and with every filter, most of which Pillow cannot."""

import zlib

import numpy as np

from support import png_around, texture

GRAY, RGB, PALETTE, GRAY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6
SAMPLES = {GRAY: 1, RGB: 3, PALETTE: 1, GRAY_ALPHA: 2, RGB_ALPHA: 4}
KINDS_OF_PNG = [
    *[(bits, GRAY) for bits in (1, 2, 4, 8, 16)],
    *[(bits, PALETTE) for bits in (1, 2, 4, 8)],
    *[(bits, color) for bits in (8, 16) for color in (RGB, GRAY_ALPHA, RGB_ALPHA)],
]


def packed(values, bits):
    """Gives the rows of bytes for samples in the shape (height, width, samples)."""
    rows = values.reshape(len(values), -1)
    if bits == 16:
        return rows.astype(">u2").view(np.uint8)
    each = np.unpackbits(rows.astype(np.uint8)[..., None], axis=2)[..., 8 - bits :]
    return np.packbits(each.reshape(len(rows), -1), axis=1)


def filtered(rows, pixel_size, filters):
    """Applies a filter to each row, as the PNG specification defines them."""
    padded = np.pad(rows.astype(int), [(1, 0), (pixel_size, 0)])
    left, up = padded[1:, :-pixel_size], padded[:-1, pixel_size:]
    neighbours = np.stack([left, up, padded[:-1, :-pixel_size]])
    nearest = abs(left + up - neighbours[2] - neighbours).argmin(axis=0)
    guesses = np.stack([0 * up, left, up, (left + up) // 2, nearest.choose(neighbours)])
    differences = rows - guesses[filters, np.arange(len(rows))]
    return np.column_stack([filters, differences]).astype(np.uint8).tobytes()


def any_png(kind, width, height, seed=0, level=1, early=(), late=(), changed=bytes):
    """Gives a file with a photo's samples and random filters, and those samples.

    `changed` gets the filtered rows before they are compressed.
    """
    (bits, color), rng = kind, np.random.default_rng(seed)
    photo = np.asarray(texture(width, height, seed, noise=60)).astype(np.uint16)
    values = np.dstack([photo, photo[::-1, :, 0]])[..., : SAMPLES[color]]
    values = values * 256 + rng.integers(256, size=values.shape) >> 16 - bits
    choices = [[0, 1, 2, 3, 4], [0, 1, 2, 4], [4], [0, 0, 0, 0, 0, 0, 0, 2]][seed % 4]
    filters = rng.choice(choices, height) * (np.arange(height) // 32 != seed % 5)
    lines = filtered(packed(values, bits), max(bits * SAMPLES[color] // 8, 1), filters)
    if color == PALETTE:
        early = [(b"PLTE", rng.bytes(3 << bits)), *early]
    stream = zlib.compress(changed(lines), level)
    return png_around(stream, (width, height), *kind, early, late, 1 + seed % 3), values
