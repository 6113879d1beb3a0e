"""Converts between NHWC and NCHW. The ops index batches as NHWC, however they are stored."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ofpipe._base import checks
from ofpipe.ops._arguments import tensor


def channels_first(data_format: str) -> bool:
    return checks.choice("data_format", data_format, ("NHWC", "NCHW")) == "NCHW"


def nhwc_view(name: str, images: Any, data_format: str) -> tuple[Tensor, bool]:
    """Returns the batch indexed as NHWC, and whether the result is to be stored plane by plane.

    NCHW in torch's channels_last memory format is not planar, so results keep that format.
    """
    is_nchw = channels_first(data_format)
    if tensor(name, images).dim() != 4:
        raise ValueError(f"{name} must be 4-D ({data_format}), not of shape {tuple(images.shape)}")
    if not is_nchw:
        return images, False
    interleaved = images.shape[1] > 1 and images.stride(1) == 1 and images.stride(3) > 1
    return images.permute(0, 2, 3, 1), not interleaved


def in_format(nhwc: Tensor, data_format: str) -> Tensor:
    return nhwc.permute(0, 3, 1, 2) if data_format == "NCHW" else nhwc


def new_nhwc(like: Tensor, shape: Sequence[int], dtype: torch.dtype, planar: bool) -> Tensor:
    """Allocates a batch beside `like`. It is no view, so autograd lets it be changed in place."""
    order = (0, 3, 1, 2) if planar else (0, 1, 2, 3)
    return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)


def as_planes(nhwc: Tensor) -> Tensor:
    return nhwc.movedim(3, 1).contiguous().movedim(1, 3)
