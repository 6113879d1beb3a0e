"""Registers crop_and_resize and its gradients as operators in torch.ops.ofpipe.

A compiler treats them as opaque. So it cannot round a sample to the other side of an image's edge,
and the checks of values still raise. Images and crops are indexed as NHWC.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from ofpipe.ops import _native_kernels, _torch_kernels
from ofpipe.ops._layout import new_nhwc
from ofpipe.ops._sampling import corner_gradient, sample_grid

# Not torch.library.custom_op, whose first call spends seconds on importing the compiler.
_LIBRARY = torch.library.Library("ofpipe", "FRAGMENT")


def define(name: str, kernel: Callable[..., Any], shape: Callable[..., Any]) -> Any:
    """Registers `kernel` as an operator. `shape` makes its empty result where there is no data.

    Exported programs store its name and signature, so those must never change.
    """
    _LIBRARY.define(name + torch.library.infer_schema(kernel, mutates_args=()))
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"ofpipe::{name}", shape, lib=_LIBRARY)
    return getattr(torch.ops.ofpipe, name).default


def _kernels(boxes: Tensor, needs_autograd: bool = False) -> Any:
    """Returns the module that does the work. Autograd cannot follow the C++."""
    suits_native = boxes.is_cpu and boxes.dtype == torch.float32 and not needs_autograd
    return _native_kernels if suits_native and _native_kernels.is_built else _torch_kernels


def _check_values(image: Tensor, boxes: Tensor, indices: Tensor) -> None:
    finite = boxes.isfinite().all(1)
    valid = finite & (indices >= 0) & (indices < len(image))
    if valid.all():  # the one wait for a GPU
        return
    b = int((~valid).nonzero()[0])
    if not finite[b]:
        raise ValueError(f"boxes must be finite, but boxes[{b}] is {boxes[b].tolist()}")
    raise ValueError(
        f"box_indices must be in [0, {len(image)}), the batch of images, "
        f"but box_indices[{b}] is {int(indices[b])}"
    )


def _crop(
    image: Tensor,
    boxes: Tensor,
    indices: Tensor,
    height: int,
    width: int,
    nearest: bool,
    fill: float,
    planar: bool,
) -> Tensor:
    _check_values(image, boxes, indices)
    grid = sample_grid(image, boxes, indices, (height, width))
    crops: Tensor = _kernels(boxes).sample(image, grid, nearest, fill, planar)
    return crops


def _image_gradient(
    gradient: Tensor, image: Tensor, boxes: Tensor, indices: Tensor, nearest: bool, planar: bool
) -> Tensor:
    grid = sample_grid(image, boxes, indices, gradient.shape[1:3])
    kernels = _kernels(boxes, torch.is_grad_enabled())
    sums: Tensor = kernels.image_gradient(gradient, image, grid, nearest, planar)
    return sums.to(image.dtype)


def _box_gradient(
    gradient: Tensor, image: Tensor, boxes: Tensor, indices: Tensor, planar: bool
) -> Tensor:
    grid = sample_grid(image, boxes, indices, gradient.shape[1:3], divide_first=True)
    kernels = _kernels(boxes, torch.is_grad_enabled())
    by_y, by_x = kernels.position_gradients(gradient, image, grid, planar)
    return corner_gradient(image, by_y, by_x)


def _crop_shape(image: Tensor, boxes: Tensor, indices: Tensor, *options: Any) -> Tensor:
    height, width, _, _, planar = options
    return new_nhwc(image, (boxes.shape[0], height, width, image.shape[3]), boxes.dtype, planar)


def _image_gradient_shape(gradient: Tensor, image: Tensor, *rest: Any) -> Tensor:
    return new_nhwc(gradient, image.shape, image.dtype, planar=rest[-1])


def _box_gradient_shape(gradient: Tensor, image: Tensor, boxes: Tensor, *rest: Any) -> Tensor:
    return boxes.new_empty(boxes.shape)


_crop_op = define("crop_and_resize", _crop, _crop_shape)
_image_gradient_op = define(
    "crop_and_resize_image_gradient", _image_gradient, _image_gradient_shape
)
_box_gradient_op = define("crop_and_resize_box_gradient", _box_gradient, _box_gradient_shape)


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    image, boxes, indices, _, _, ctx.nearest, _, ctx.planar = inputs
    # Unless the boxes want a gradient, the pixels need not outlive the forward pass.
    kept = image if ctx.needs_input_grad[1] else image.new_zeros(()).expand(image.shape)
    ctx.save_for_backward(kept, boxes, indices)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    image, boxes, indices = ctx.saved_tensors
    wants_image, wants_boxes = ctx.needs_input_grad[:2]
    # With create_graph, autograd must see the steps, so that it can differentiate them again.
    to_image = _image_gradient if torch.is_grad_enabled() else _image_gradient_op
    to_boxes = _box_gradient if torch.is_grad_enabled() else _box_gradient_op
    inputs = gradient, image, boxes, indices
    by_image = to_image(*inputs, ctx.nearest, ctx.planar) if wants_image else None
    by_boxes = to_boxes(*inputs, ctx.planar) if wants_boxes else None
    return by_image, by_boxes, *[None] * 6


torch.library.register_autograd(
    "ofpipe::crop_and_resize", _backward, setup_context=_save_inputs, lib=_LIBRARY
)


class _EagerCrop(torch.autograd.Function):
    """Replaces the operator's autograd, which fails in torch.func and gives zero tangents."""

    generate_vmap_rule = True
    setup_context = staticmethod(_save_inputs)
    backward = staticmethod(_backward)

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _crop_op(*inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError("crop_and_resize has gradients in reverse mode only")


def crop(*inputs: Any) -> Tensor:
    """Runs the operator on the arguments of `_crop`, with gradients."""
    crops: Tensor = (_crop_op if torch.compiler.is_compiling() else _EagerCrop.apply)(*inputs)
    return crops
