"""Takes windows of tensors at uniformly random positions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ofpipe.ops import _arguments, _layout
from ofpipe.ops._arguments import IntegersLike, Pair

# Draws range so far above any side that their remainder by it is uniform.
DRAW_LIMIT = 1 << 62


def random_crop(
    input: Tensor,
    size: IntegersLike,
    *,
    generator: torch.Generator | None = None,
    data_format: str = "NHWC",
) -> Tensor:
    """Returns a copy of a window of `input`. Every position that fits is equally likely.

    Args:
        input: Is a tensor of any rank and type.
        size: Has one size per axis, or is (height, width) for a 3-D image, whose channels all stay.
        generator: Draws the position. The default is torch's CPU generator.
        data_format: "NCHW" says that a 3-D image with two sizes is CHW, not HWC.

    Example:
        window = ofpipe.ops.random_crop(torch.rand(48, 64, 3), (24, 32))  # (24, 32, 3)
    """
    shape = _arguments.tensor("input", input).shape
    sizes = _arguments.integers("size", size, 0)
    is_chw = _layout.channels_first(data_format)
    if generator is not None and not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, not {generator!r:.80}")
    if len(shape) == 3 and len(sizes) == 2:
        sizes = _image_window(shape, sizes, is_chw)
    elif len(sizes) != len(shape):
        raise ValueError(
            f"size must have one number per axis, or be (height, width) for a 3-D image, "
            f"but is {sizes} for an input of shape {tuple(shape)}"
        )
    _check_fit("an input", shape, sizes)
    if generator is None:
        draws = torch.randint(DRAW_LIMIT, (len(sizes),), device="cpu")
    else:
        draws = torch.randint(
            DRAW_LIMIT, (len(sizes),), generator=generator, device=generator.device
        )
    return _window(input, sizes, draws).clone(memory_format=torch.contiguous_format)


def crop_each(images: Tensor | Sequence[Tensor], size: Pair, draws: Tensor, is_chw: bool) -> Tensor:
    """Returns a dense batch of one window per image, placed by its two `draws`."""
    if isinstance(images, Tensor):
        _check_fit("images", images.shape[1:], _image_window(images.shape[1:], size, is_chw))
        # Slices are quickest on the CPU, but elsewhere each costs a kernel launch.
        if torch.compiler.is_compiling() or not images.is_cpu or len(images) == 0:
            return _gather_windows(images, size, draws, is_chw)
    draws = torch.constant_pad_nd(draws, (1, 0) if is_chw else (0, 1))  # for the channels
    windows = []
    for i, image in enumerate(images):
        sizes = _image_window(image.shape, size, is_chw)
        _check_fit(f"image {i}", image.shape, sizes)
        windows.append(_window(image, sizes, draws[i]))
    return torch.stack(windows)


def _image_window(shape: Sequence[int], size: Sequence[int], is_chw: bool) -> tuple[int, ...]:
    """Returns (height, width) as one size per axis of an image."""
    return (shape[0], *size) if is_chw else (*size, shape[2])


def _check_fit(what: str, shape: Sequence[int], sizes: Sequence[int]) -> None:
    for side, size in zip(shape, sizes, strict=True):
        if size > side:
            raise ValueError(f"size {tuple(sizes)} does not fit {what} of shape {tuple(shape)}")


def _window(input: Tensor, sizes: Sequence[int], draws: Tensor) -> Tensor:
    """Returns the window that one draw per axis places. It may be a view."""
    if not torch.compiler.is_compiling():
        for axis, (size, draw) in enumerate(zip(sizes, draws.tolist(), strict=True)):
            if size != input.shape[axis]:
                input = input.narrow(axis, draw % (input.shape[axis] - size + 1), size)
        return input
    for axis, size in enumerate(sizes):  # a graph cannot slice at a tensor's value
        if size != input.shape[axis]:
            input = input.index_select(axis, _covered(input, axis, size, draws[axis]))
    return input


def _gather_windows(images: Tensor, size: Pair, draws: Tensor, is_chw: bool) -> Tensor:
    nhwc = images.movedim(1, 3) if is_chw else images
    rows = _covered(nhwc, 1, size[0], draws[:, 0])
    columns = _covered(nhwc, 2, size[1], draws[:, 1])
    items = torch.arange(nhwc.shape[0], device=images.device)
    windows = nhwc[items[:, None, None], rows[:, :, None], columns[:, None, :]]
    return (windows.movedim(3, 1) if is_chw else windows).contiguous()


def _covered(input: Tensor, axis: int, size: int, draws: Tensor) -> Tensor:
    """Returns for each draw the indices along `axis` that its window covers."""
    starts = draws.to(input.device) % (input.shape[axis] - size + 1)
    return starts[..., None] + torch.arange(size, device=input.device)
