"""The way back from a loader's output to the original image."""

from typing import Any

import torch

from ofpipe._base import checks


def boxes_in_original(
    boxes: torch.Tensor, window: Any, size: int | tuple[int, int], flipped: Any = False
) -> torch.Tensor:
    """Takes one image's boxes from output pixels to the original's, to score detections there.

    The result is not clipped. With `apply_exif_orientation` it refers to the upright image.

    Args:
        boxes: (k, 4) as x1, y1, x2, y2.
        window: That image's row of the windows that `with_window=True` adds to a batch.
        size: The loader's: one side, or (height, width).
        flipped: Its row of the flips.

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
    xs, ys = (
        [x + each * (across / width) for each in (left, right)],
        [y + each * (down / height) for each in (top, bottom)],
    )
    return torch.stack([xs[0], ys[0], xs[1], ys[1]], -1)
