"""Defines extract_image_patches, and a gradient for it that is quicker than autograd's."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ofpipe.ops import _arguments, _layout
from ofpipe.ops._arguments import IntegersLike


def extract_image_patches(
    images: Tensor,
    ksizes: IntegersLike | int,
    strides: IntegersLike | int,
    rates: IntegersLike | int,
    padding: str | bool,
    *,
    data_format: str = "NHWC",
) -> Tensor:
    """Turns each patch into one pixel of the result: (N, rows, columns, values of a patch).

    The last axis runs over patch row, then patch column, then channel, as in TensorFlow.

    Args:
        images: Is a batch of any type.
        ksizes: Gives the patch's size, as [1, rows, columns, 1], [rows, columns] or one number.
        strides: Gives the distance between patches, in the same forms.
        rates: Gives the distance between the pixels of a patch (dilation), in the same forms.
        padding: Is "VALID" or False for whole patches only, and "SAME" or True to pad with zeros.
        data_format: With "NCHW", the channels are axis 1 of both `images` and the result.

    Example:
        images = torch.rand(2, 48, 64, 3)
        patches = ofpipe.ops.extract_image_patches(images, 16, 16, 1, "VALID")  # (2, 3, 4, 768)
    """
    nhwc, planar = _layout.nhwc_view("images", images, data_format)
    size = _arguments.rows_and_columns("ksizes", ksizes)
    stride = _arguments.rows_and_columns("strides", strides)
    rate = _arguments.rows_and_columns("rates", rates)
    same = pads_to_same(padding)
    grid = _PatchGrid(
        _patch_axis("height", nhwc.shape[1], size[0], stride[0], rate[0], same),
        _patch_axis("width", nhwc.shape[2], size[1], stride[1], rate[1], same),
        nhwc.shape[3],
        planar,
    )
    # A compiler derives and fuses the gradient itself; autograd's own is slow for overlaps.
    by_hand = nhwc.requires_grad and not torch.compiler.is_compiling()
    patches = _PatchFunction.apply(nhwc, grid, False) if by_hand else _extract(nhwc, grid)
    if planar:
        return patches.flatten(1, 3)
    return _layout.in_format(patches.flatten(3), data_format)


def pads_to_same(padding: Any) -> bool:
    if isinstance(padding, bool):
        return padding
    if not isinstance(padding, str) or padding.upper() not in ("SAME", "VALID"):
        raise ValueError(f"padding must be 'SAME', 'VALID', True or False, not {padding!r:.80}")
    return padding.upper() == "SAME"


@dataclass(frozen=True)
class _PatchAxis:
    """Says how the patches lie along one axis."""

    side: int
    size: int
    stride: int
    rate: int
    count: int
    before: int  # zeros on either end
    after: int

    def windows(self, padded: Tensor, axis: int) -> Tensor:
        """Returns a view where `axis` counts patches, and a new last axis the pixels of each."""
        span = (self.size - 1) * self.rate + 1
        return padded.unfold(axis, span, self.stride)[..., :: self.rate]

    def disjoint_runs(self) -> list[slice]:
        """Cuts a patch into runs so short that a run's copies in all patches share no pixel."""
        run = self.stride // math.gcd(self.stride, self.rate) if self.count > 1 else self.size
        return [slice(first, first + run) for first in range(0, self.size, run)]


def _patch_axis(axis: str, side: int, size: int, stride: int, rate: int, same: bool) -> _PatchAxis:
    span = (size - 1) * rate + 1
    if same:
        count = (side + stride - 1) // stride
        zeros = max(0, (count - 1) * stride + span - side)
        return _PatchAxis(side, size, stride, rate, count, zeros // 2, zeros - zeros // 2)
    # TensorFlow rounds the count toward zero, so a patch that is a little too large gives none.
    room = side - span + stride
    if room <= -stride:
        raise ValueError(
            f"a patch spans {span} pixels (size {size}, rate {rate}), "
            f"but the images' {axis} is {side} and padding is 'VALID'"
        )
    return _PatchAxis(side, size, stride, rate, max(room, 0) // stride, 0, 0)


@dataclass(frozen=True)
class _PatchGrid:
    rows: _PatchAxis
    columns: _PatchAxis
    channels: int
    planar: bool

    @property
    def is_empty(self) -> bool:
        return self.rows.count == 0 or self.columns.count == 0

    def windows(self, padded: Tensor) -> Tensor:
        """Returns a view (N, row, column, patch row, patch column, C)."""
        return self.columns.windows(self.rows.windows(padded, 1), 2).permute(0, 1, 2, 4, 5, 3)


def _extract(images: Tensor, grid: _PatchGrid) -> Tensor:
    """Returns a contiguous copy of the grid's windows. If planar, row and column come last."""
    rows, columns = grid.rows, grid.columns
    if grid.is_empty:
        shape = (images.shape[0], rows.count, columns.count, rows.size, columns.size, grid.channels)
        windows = images[:0].reshape(shape)
    else:
        zeros = (columns.before, columns.after, rows.before, rows.after)
        if any(side > 0 for side in zeros):
            if grid.planar:
                images = torch.constant_pad_nd(images.movedim(3, 1), zeros).movedim(1, 3)
            else:
                images = torch.constant_pad_nd(images, (0, 0, *zeros))
        windows = grid.windows(images)
    if grid.planar:
        windows = windows.permute(0, 3, 4, 5, 1, 2)
    return windows.clone(memory_format=torch.contiguous_format)


def _add_back(patches: Tensor, grid: _PatchGrid) -> Tensor:
    """Gives each pixel the sum of its copies, which is the transpose of `_extract`."""
    rows, columns = grid.rows, grid.columns
    height = rows.before + rows.side + rows.after
    width = columns.before + columns.side + columns.after
    if grid.planar:
        patches = patches.permute(0, 4, 5, 1, 2, 3)
        padded = patches.new_zeros(len(patches), grid.channels, height, width).movedim(1, 3)
    else:
        padded = patches.new_zeros(len(patches), height, width, grid.channels)
    if not grid.is_empty:
        windows = grid.windows(padded)
        for down in rows.disjoint_runs():
            for across in columns.disjoint_runs():
                windows[:, :, :, down, across].add_(patches[:, :, :, down, across])
    return padded.narrow(1, rows.before, rows.side).narrow(2, columns.before, columns.side)


class _PatchFunction(torch.autograd.Function):
    """Applies `_extract` or its transpose. Both are linear, so each is the other's gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor, grid: _PatchGrid, transposed: bool) -> Tensor:
        return _add_back(tensor, grid) if transposed else _extract(tensor, grid)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, _PatchGrid, bool], output: Tensor) -> None:
        _, ctx.grid, ctx.transposed = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _PatchFunction.apply(gradient, ctx.grid, not ctx.transposed), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return _PatchFunction.forward(tangent, ctx.grid, ctx.transposed)
