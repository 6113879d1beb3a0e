"""Maps boxes from a loader's output back to the original image."""

from typing import Any

import torch

from ofpipe._base import checks


def boxes_in_original(
    boxes: torch.Tensor, window: Any, size: int | tuple[int, int], flipped: Any = False
) -> torch.Tensor:
    """Maps one image's boxes from the loader's output back to the original, to score them there.

    The result is not clipped. With `apply_exif_orientation` it refers to the upright image.

    Args:
        boxes: Is (k, 4), as x1, y1, x2, y2.
        window: Is that image's row of the windows that `with_window=True` adds to a batch.
        size: Is the loader's `size`: one side, or (height, width).
        flipped: Is that image's row of the flips.

    Example:
        loader = ImageLoader("val/", 8, 512, False, fit="pad", with_window=True, fields=())
        for images, windows, _ in loader:
            for found, window in zip(model(images), windows):
                boxes = boxes_in_original(found["boxes"], window, 512)
    """
    height, width = checks.height_and_width("size", size)
    x, y, across, down = checks.finite_numbers("window", window, [4])
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"boxes must have the shape (k, 4), not {tuple(boxes.shape)}")
    left, top, right, bottom = boxes.to(torch.promote_types(boxes.dtype, torch.float32)).unbind(-1)
    if flipped:
        left, right = width - right, width - left
    x_scale, y_scale = across / width, down / height
    corners = x + left * x_scale, y + top * y_scale, x + right * x_scale, y + bottom * y_scale
    return torch.stack(corners, -1)
