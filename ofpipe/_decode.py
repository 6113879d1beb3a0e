"""decode_image: one image, or one window of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ofpipe._backends.canvas import PixelFormat
from ofpipe._backends.choice import choose
from ofpipe._backends.interface import Resampling, upright_sizes
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._plan import crops as plan
from ofpipe._records.record import EncodedImage, to_buffer


def decode_image(
    encoded: Any,
    window: Sequence[int] | None = None,
    *,
    backend: str = "auto",
    apply_exif_orientation: bool = False,
) -> torch.Tensor:
    """Decodes an image file's bytes to a uint8 RGB tensor of shape (height, width, 3).

    Args:
        encoded: Bytes, or a 1-D uint8 array or tensor.
        window: (x, y, width, height). The pixels are those of a full decode, cropped.
        backend: "auto", "native" or "pillow".
        apply_exif_orientation: Turns the image upright first; the window then refers to that.

    Raises:
        DataError: The bytes are not a whole image.
    """
    turn = checks.flag("apply_exif_orientation", apply_exif_orientation)
    decoder = choose(backend, threads=0).backend
    images = [EncodedImage(to_buffer(encoded))]
    if failures := decoder.inspect(images, turn):
        raise DataError(failures[0])
    sizes, orientations = upright_sizes(images, turn)
    windows = plan.whole_windows(sizes)
    if window is not None:
        windows[0] = _checked_window(window, *sizes[0].tolist())
    crops = plan.window_crops(windows)
    crops[:, plan.ORIENTATION] = orientations
    canvas = decoder.canvas(crops[:, plan.OUTPUT], PixelFormat())
    if failures := decoder.decode(images, crops, Resampling(), canvas, np.arange(1)).failures:
        raise DataError(failures[0])
    return canvas.ragged()[0]


def _checked_window(window: Sequence[int], image_width: int, image_height: int) -> list[int]:
    if not hasattr(window, "__len__") or len(window) != 4:
        raise ValueError(f"window must be (x, y, width, height), not {window!r}")
    x, y, width, height = (checks.integer("each number of window", value) for value in window)
    if not (0 <= x < x + width <= image_width and 0 <= y < y + height <= image_height):
        raise ValueError(
            f"window {(x, y, width, height)} is empty or reaches outside the image, which is "
            f"{image_width} wide and {image_height} high"
        )
    return [x, y, width, height]
