"""The functions of `_torch_kernels` in C++, for float32 results on the CPU."""

import torch
from torch import Tensor

from ofpipe.ops._layout import as_planes, new_nhwc
from ofpipe.ops._sampling import Samples

try:
    import ofpipe._core._ops as _ops
except ImportError:
    is_built = False
else:
    is_built = True


def sample(image: Tensor, samples: Samples, nearest: bool, fill: float, planar: bool) -> Tensor:
    shape = (*samples.ys.shape, samples.xs.shape[1], image.shape[3])
    crops = new_nhwc(image, shape, torch.float32, planar)
    _ops.sample(
        _pixels(image, _works_on_planes(image, crops, planar)),
        *_parts(samples),
        nearest,
        fill,
        _batch(crops, planar),
        torch.get_num_threads(),
    )
    return crops


def image_gradient(
    gradient: Tensor, image: Tensor, samples: Samples, nearest: bool, planar: bool
) -> Tensor:
    on_planes = _works_on_planes(image, gradient, planar)
    result = new_nhwc(gradient, image.shape, torch.float32, on_planes)
    _ops.image_gradient(
        _batch(gradient, planar),
        *_parts(samples),
        nearest,
        _batch(result, on_planes),
        torch.get_num_threads(),
    )
    return as_planes(result) if planar else result


def position_gradients(
    gradient: Tensor, image: Tensor, samples: Samples, planar: bool
) -> tuple[Tensor, Tensor]:
    by_y, by_x = samples.ys.new_empty(samples.ys.shape), samples.xs.new_empty(samples.xs.shape)
    _ops.position_gradients(
        _batch(gradient, planar),
        _pixels(image, _works_on_planes(image, gradient, planar)),
        *_parts(samples),
        by_y,
        by_x,
        torch.get_num_threads(),
    )
    return by_y, by_x


def _works_on_planes(image: Tensor, crops: Tensor, planar: bool) -> bool:
    """Many short rows are quicker with their channels side by side, even if that takes a copy."""
    pays_to_copy = image.shape[3] >= 16 and crops.shape[2] <= 32 and image.numel() <= crops.numel()
    return planar and not pays_to_copy


def _pixels(image: Tensor, planar: bool) -> Tensor:
    return _batch(image if image.dtype == torch.uint8 else image.float(), planar)


def _batch(nhwc: Tensor, planar: bool) -> Tensor:
    """In the kernels' five dimensions. A tensor from `new_nhwc` is not copied."""
    return _dense(nhwc.movedim(3, 1).unsqueeze(4) if planar else nhwc.unsqueeze(1))


def _parts(samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
    return _dense(samples.indices), _dense(samples.ys), _dense(samples.xs)


def _dense(tensor: Tensor) -> Tensor:
    return tensor.detach().contiguous()
