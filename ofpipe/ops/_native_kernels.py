"""Runs the functions of `_torch_kernels` in C++, for float32 results on the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from ofpipe.ops._layout import as_planes, new_nhwc
from ofpipe.ops._sampling import SampleGrid

try:
    import ofpipe._core._ops as _ops
except ImportError:
    is_built = False
else:
    is_built = True


def sample(image: Tensor, grid: SampleGrid, nearest: bool, fill: float, planar: bool) -> Tensor:
    shape = (*grid.ys.shape, grid.xs.shape[1], image.shape[3])
    crops = new_nhwc(image, shape, torch.float32, planar)
    pixels = _pixels(image, _works_on_planes(image, crops, planar))
    _run(_ops.sample, pixels, *grid, nearest, fill, _in_5d(crops, planar))
    return crops


def image_gradient(
    gradient: Tensor, image: Tensor, grid: SampleGrid, nearest: bool, planar: bool
) -> Tensor:
    on_planes = _works_on_planes(image, gradient, planar)
    result = new_nhwc(gradient, image.shape, torch.float32, on_planes)
    _run(_ops.image_gradient, _in_5d(gradient, planar), *grid, nearest, _in_5d(result, on_planes))
    return as_planes(result) if planar else result


def position_gradients(
    gradient: Tensor, image: Tensor, grid: SampleGrid, planar: bool
) -> tuple[Tensor, Tensor]:
    by_y, by_x = grid.ys.new_empty(grid.ys.shape), grid.xs.new_empty(grid.xs.shape)
    pixels = _pixels(image, _works_on_planes(image, gradient, planar))
    _run(_ops.position_gradients, _in_5d(gradient, planar), pixels, *grid, by_y, by_x)
    return by_y, by_x


def _run(kernel: Callable[..., None], *arguments: object) -> None:
    """Calls a kernel with contiguous tensors. An output is one already, and so is not copied."""
    dense = [each.detach().contiguous() if isinstance(each, Tensor) else each for each in arguments]
    kernel(*dense, torch.get_num_threads())


def _works_on_planes(image: Tensor, crops: Tensor, planar: bool) -> bool:
    # Many short rows are quicker with their channels side by side, even if that takes a copy.
    pays_to_copy = image.shape[3] >= 16 and crops.shape[2] <= 32 and image.numel() <= crops.numel()
    return planar and not pays_to_copy


def _pixels(image: Tensor, planar: bool) -> Tensor:
    return _in_5d(image if image.dtype == torch.uint8 else image.float(), planar)


def _in_5d(nhwc: Tensor, planar: bool) -> Tensor:
    """Returns the view that the kernels take: (images, planes, height, width, depth)."""
    return nhwc.movedim(3, 1).unsqueeze(4) if planar else nhwc.unsqueeze(1)
