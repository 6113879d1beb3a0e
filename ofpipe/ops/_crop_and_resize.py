"""Defines crop_and_resize, and checks its arguments."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ofpipe._base import checks
from ofpipe.ops import _arguments, _layout, _operators
from ofpipe.ops._arguments import IntegersLike

BoxesLike = Tensor | NDArray[Any] | Sequence[Sequence[float]]


def crop_and_resize(
    image: Tensor,
    boxes: BoxesLike,
    box_indices: IntegersLike,
    crop_size: IntegersLike | int,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    *,
    data_format: str = "NHWC",
) -> Tensor:
    """Samples each box on a grid of one size, with TensorFlow's numbers and gradients.

    The result is (B, height, width, C) in float32, or in float64 if both `image` and `boxes` are.

    Args:
        image: Is a batch of any real type.
        boxes: Is (B, 4), as (y1, x1, y2, x2). 0 and 1 are the centres of the first and last pixel.
            Reversed corners flip the crop.
        box_indices: Names the image that each box is cut from.
        crop_size: Is (height, width), or one number for both.
        method: Is "bilinear" or "nearest".
        extrapolation_value: Is the value of a sample outside the image.
        data_format: With "NCHW", the channels are axis 1 of both `image` and the result.

    Example:
        images, boxes = torch.rand(2, 48, 64, 3), torch.tensor([[0.1, 0.2, 0.6, 0.9]])
        crops = ofpipe.ops.crop_and_resize(images, boxes, [1], (14, 14))  # (1, 14, 14, 3)
    """
    nhwc, planar = _layout.nhwc_view("image", image, data_format)
    if image.is_complex():
        raise TypeError(f"image must be of a real type, not {image.dtype}")
    if nhwc.shape[1] == 0 or nhwc.shape[2] == 0:
        raise ValueError(f"image must have rows and columns, but has shape {tuple(image.shape)}")
    corners = _corners(boxes, image)
    indices = _indices(box_indices, corners)
    height, width = _arguments.height_and_width("crop_size", crop_size, 1)
    nearest = checked_method(method) == "nearest"
    fill = checked_fill(extrapolation_value)
    if image.dtype in (torch.uint16, torch.uint32, torch.uint64):  # not every torch can index them
        nhwc = nhwc.float()
    crops = _operators.crop(nhwc, corners, indices, height, width, nearest, fill, planar)
    return _layout.in_format(crops, data_format)


def checked_method(method: Any) -> str:
    name = method.lower() if isinstance(method, str) else method  # ND4J's are in capitals
    return checks.choice("method", name, ("bilinear", "nearest"))


def checked_fill(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"extrapolation_value must be a number, not {value!r:.80}")
    return float(value)


def _corners(boxes: Any, image: Tensor) -> Tensor:
    """Returns the boxes on the image's device, in the type of the result."""
    corners = _as_tensor("boxes", boxes, image)
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if corners.dim() != 2 or corners.shape[1] != 4:
        raise ValueError(f"boxes must have shape (boxes, 4), not {tuple(corners.shape)}")
    if corners.is_complex() or corners.dtype == torch.bool:
        raise TypeError(f"boxes must be real numbers, not {corners.dtype}")
    is_double = image.dtype == torch.float64 and corners.dtype == torch.float64
    return corners.to(image.device, torch.float64 if is_double else torch.float32)


def _indices(box_indices: Any, corners: Tensor) -> Tensor:
    indices = _as_tensor("box_indices", box_indices, corners)
    if indices.shape != corners.shape[:1]:
        raise ValueError(
            f"box_indices must have shape ({corners.shape[0]},), one for each box, "
            f"not {tuple(indices.shape)}"
        )
    is_wrong = indices.is_floating_point() or indices.is_complex() or indices.dtype == torch.bool
    if is_wrong and indices.numel():  # an empty list has no type of its own
        raise TypeError(f"box_indices must be integers, not {indices.dtype}")
    return indices.to(corners.device, torch.int64)


def _as_tensor(name: str, values: Any, beside: Tensor) -> Tensor:
    if isinstance(values, Tensor):
        if values.is_meta and not beside.is_meta:
            raise ValueError(f"{name} is on the meta device, but image is on {beside.device}")
        return values
    try:
        # Arrays may be read-only or reversed, which a tensor cannot share.
        return torch.as_tensor(values.copy() if isinstance(values, np.ndarray) else values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} must be a tensor of numbers, not {values!r:.200}") from error
