"""Computes crop_and_resize in plain torch, on any device and as the reference for the C++.

Images, crops and gradients are indexed as NHWC, whatever their strides.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ofpipe.ops._layout import as_planes, new_nhwc
from ofpipe.ops._sampling import SampleGrid

# Boxes go through in groups, since each needs several temporaries of its crop's size.
_GROUPS = 16
_LEAST_GROUP_ELEMENTS = 1 << 18


class _Neighbours(NamedTuple):
    """Holds the two pixels around each sample, along one axis."""

    low: Tensor
    high: Tensor
    weight: Tensor  # of `high`
    inside: Tensor

    @property
    def nearest(self) -> Tensor:
        return torch.where(self.weight >= 0.5, self.high, self.low)

    def shares(self, nearest: bool) -> list[tuple[Tensor, Tensor]]:
        if nearest:
            return [(self.nearest, torch.ones_like(self.weight))]
        return [(self.low, 1 - self.weight), (self.high, self.weight)]


def _neighbours(positions: Tensor, side: int) -> _Neighbours:
    inside = (positions >= 0) & (positions <= side - 1)
    positions = torch.where(inside, positions, 0)
    low = positions.floor()
    # Past 2**24 pixels, `side - 1` may round up in float32.
    pixels = [ends.long().clamp(max=side - 1) for ends in (low, positions.ceil())]
    return _Neighbours(pixels[0], pixels[1], positions - low, inside)


class _BoxGroup(NamedTuple):
    """Holds some of the boxes, in tensors that broadcast to (boxes, height, width)."""

    boxes: slice
    indices: Tensor
    rows: _Neighbours
    columns: _Neighbours

    @property
    def inside(self) -> Tensor:
        return (self.rows.inside & self.columns.inside)[..., None]

    def blend_across(self, image: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the image at `row` between the columns, and its slope there."""
        weight = self.columns.weight[..., None]
        left = image[self.indices, row, self.columns.low].to(weight.dtype)
        slope = image[self.indices, row, self.columns.high].to(weight.dtype) - left
        return left + slope * weight, slope


def _groups(image: Tensor, grid: SampleGrid) -> Iterator[_BoxGroup]:
    indices, ys, xs = grid
    crop_elements = max(1, ys.shape[1] * xs.shape[1] * image.shape[3])
    step = max(1, len(indices) // _GROUPS, _LEAST_GROUP_ELEMENTS // crop_elements)
    for first in range(0, max(1, len(indices)), step):
        boxes = slice(first, first + step)
        rows = _neighbours(ys[boxes, :, None], image.shape[1])
        columns = _neighbours(xs[boxes, None, :], image.shape[2])
        yield _BoxGroup(boxes, indices[boxes, None, None], rows, columns)


def sample(image: Tensor, grid: SampleGrid, nearest: bool, fill: float, planar: bool) -> Tensor:
    indices, ys, xs = grid
    shape = (len(indices), ys.shape[1], xs.shape[1], image.shape[3])
    crops = new_nhwc(image, shape, ys.dtype, planar)
    for group in _groups(image, grid):
        if nearest:
            values = image[group.indices, group.rows.nearest, group.columns.nearest].to(ys.dtype)
        else:
            top = group.blend_across(image, group.rows.low)[0]
            bottom = group.blend_across(image, group.rows.high)[0]
            # Not lerp, which rounds differently from TensorFlow.
            values = bottom.sub_(top).mul_(group.rows.weight[..., None]).add_(top)
        crops[group.boxes] = values.masked_fill_(~group.inside, fill)
    return crops


def image_gradient(
    gradient: Tensor, image: Tensor, grid: SampleGrid, nearest: bool, planar: bool
) -> Tensor:
    """Returns the image's gradient in the type of `gradient`. Only its shape is read."""
    batch, height, width, channels = image.shape
    sums = gradient.new_zeros(batch * height * width, channels)
    for group in _groups(image, grid):
        wanted = torch.where(group.inside, gradient[group.boxes], 0)
        for row, row_share in group.rows.shares(nearest):
            for column, column_share in group.columns.shares(nearest):
                pixels = (group.indices * height + row) * width + column
                parts = wanted * (row_share * column_share)[..., None]
                sums.index_add_(0, pixels.flatten(), parts.flatten(0, 2))
    sums = sums.view(image.shape)
    return as_planes(sums) if planar else sums


def position_gradients(
    gradient: Tensor, image: Tensor, grid: SampleGrid, planar: bool
) -> tuple[Tensor, Tensor]:
    """Returns the gradients of `grid.ys` and `grid.xs`, for bilinear sampling."""
    by_y, by_x = [], []
    for group in _groups(image, grid):
        top, top_slope = group.blend_across(image, group.rows.low)
        bottom, bottom_slope = group.blend_across(image, group.rows.high)
        slope = torch.lerp(top_slope, bottom_slope, group.rows.weight[..., None])
        wanted, inside = gradient[group.boxes], group.inside
        by_y.append(torch.where(inside, wanted * (bottom - top), 0).sum((2, 3)))
        by_x.append(torch.where(inside, wanted * slope, 0).sum((1, 3)))
    return torch.cat(by_y), torch.cat(by_x)
