"""Decodes one image, or one window of it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ofpipe._backends.image_files.rgb_conversion import AS_STORED, Background, RgbConversion
from ofpipe._base import checks
from ofpipe._base.encoded import EncodedImage, to_buffer
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.single import CORE_BACKENDS, plain_image, plain_pixels
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.crops import Crops, Sizes, window_crops
from ofpipe._sources.image_list import list_of


def decode_image(
    encoded: Any,
    window: Sequence[int] | None = None,
    *,
    backend: str = "auto",
    apply_exif_orientation: bool = False,
    bit_depth: int | None = None,
    value_range: tuple[float, float] | None = None,
    background: Background = None,
) -> torch.Tensor:
    """Decodes an image file's bytes to a uint8 RGB tensor of shape (height, width, 3).

    Args:
        encoded: Is bytes, or a 1-D uint8 array or tensor.
        window: Is (x, y, width, height). The pixels are those of a full decode, cropped.
        backend: Is "auto", "native" or "pillow".
        apply_exif_orientation: Turns the image upright first. The window then refers to that.
        bit_depth: Says how many bits are in use in a file with more than 8, such as 10 or 12.
        value_range: Gives the values of black and white in such a file, such as (0, 1) for floats.
        background: Gives the colour that shows through alpha, as a name, a level or three levels.

    Raises:
        DataError: The bytes are not a whole image, or the image would be blank without
            `bit_depth`, `value_range` or `background`.

    Example:
        encoded = ofpipe.OFRecordDataset("data/")[0]["encoded"][0]
        corner = ofpipe.decode_image(encoded, (0, 0, 32, 16))  # uint8 (16, 32, 3)
    """
    is_as_stored = bit_depth is None and value_range is None and background is None
    to_rgb = AS_STORED if is_as_stored else RgbConversion(bit_depth, value_range, background)
    upright = checks.flag("apply_exif_orientation", apply_exif_orientation)
    image, numbers = EncodedImage(to_buffer(encoded)), None if window is None else _numbers(window)
    if backend in CORE_BACKENDS and max(map(abs, numbers or [0])) < 2**31:  # the core takes int32
        pixels = plain_pixels(image, numbers, True, upright, to_rgb)
        if pixels is not None:
            return torch.from_numpy(pixels)
        if numbers is None and (decoded := plain_image(image.data, upright, to_rgb)):
            return torch.from_numpy(np.array(decoded))
    output = OutputSpec() if numbers is None else OutputSpec(partial(_window_crop, numbers))
    spec = Spec((output,), apply_exif_orientation=upright, to_rgb=to_rgb)
    batch = load_batch(Runtime(0, backend), spec, list_of([image]), np.arange(1))
    return batch.or_raise().outputs[0].ragged()[0]


def _numbers(window: Sequence[int]) -> list[int]:
    if not hasattr(window, "__len__") or len(window) != 4:
        raise ValueError(f"window must be (x, y, width, height), not {window!r:.80}")
    return [checks.integer("each number of window", value) for value in window]


def _window_crop(window: Sequence[int], _: object, sizes: Sizes) -> Crops:
    (x, y, width, height), (image_width, image_height) = window, sizes[0].tolist()
    if not (0 <= x < x + width <= image_width and 0 <= y < y + height <= image_height):
        raise ValueError(
            f"window {(x, y, width, height)} is empty or reaches outside the image, which is "
            f"{image_width} wide and {image_height} high"
        )
    return window_crops(np.array([[x, y, width, height]], np.int32))
