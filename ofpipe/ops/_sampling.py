"""Computes where the samples of a box lie, in TensorFlow's exact order of operations."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class SampleGrid(NamedTuple):
    """Says that crop `b` shows image `indices[b]` at the heights `ys[b]` and the widths `xs[b]`."""

    indices: Tensor
    ys: Tensor
    xs: Tensor


def sample_grid(
    image: Tensor, boxes: Tensor, indices: Tensor, size: Sequence[int], divide_first: bool = False
) -> SampleGrid:
    """Returns the samples' positions in pixels.

    TensorFlow divides first only for the gradient of the boxes. That changes the last bit, which
    decides the slope of a sample next to a pixel.
    """
    y1, x1, y2, x2 = boxes.split(1, dim=1)
    ys = _positions(y1, y2, image.shape[1] - 1, size[0], divide_first)
    xs = _positions(x1, x2, image.shape[2] - 1, size[1], divide_first)
    return SampleGrid(indices, ys, xs)


def _positions(start: Tensor, end: Tensor, last: int, count: int, divide_first: bool) -> Tensor:
    if count == 1:
        return 0.5 * (start + end) * last
    # With a plain number on either side, torch may multiply by a reciprocal, which rounds twice.
    span, gaps = start.new_full((), last), start.new_full((), count - 1)
    step = (end - start) * (span / gaps) if divide_first else (end - start) * span / gaps
    return start * span + torch.arange(count, dtype=start.dtype, device=start.device) * step


def corner_gradient(image: Tensor, by_y: Tensor, by_x: Tensor) -> Tensor:
    """Returns the gradient of the boxes, from those of `SampleGrid.ys` and `SampleGrid.xs`."""
    y1, y2 = _end_gradients(by_y * (image.shape[1] - 1))
    x1, x2 = _end_gradients(by_x * (image.shape[2] - 1))
    return torch.stack([y1, x1, y2, x2], dim=1)


def _end_gradients(gradient: Tensor) -> tuple[Tensor, Tensor]:
    count = gradient.shape[1]
    first = 0.5 if count == 1 else 0.0
    share = torch.linspace(first, 1, count, dtype=gradient.dtype, device=gradient.device)
    return (gradient * (1 - share)).sum(1), (gradient * share).sum(1)
