"""Turns a tensor's arithmetic into a look-up table, by running it in torch on all 256 levels."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch

from ofpipe import _core

_ELEMENTS = {getattr(torch, name): name for name in ("uint8", "float32", "float16", "bfloat16")}


class Levels:
    """Holds what has become of a 16 x 16 image with each level once in each channel.

    It goes through the same functions as the real image, and so has that one's dtype and layout.
    """

    def __init__(self, values: torch.Tensor) -> None:
        self.values, self.dtype = values, values.dtype
        self.channels_last = values.stride(0) == 1

    @cached_property
    def formats(self) -> tuple["_core.native.PixelFormat", ...]:
        """Returns the table as the core takes it, with the channels first and with them last."""
        native, is_gray = _core.native, len(self.values) == 1
        color, element = native.Color["GRAY" if is_gray else "RGB"], _ELEMENTS[self.dtype]
        table = self.values.float().expand(3, 16, 16).reshape(3, 256).contiguous().numpy()
        return tuple(
            native.PixelFormat(color, native.Element[element], is_last, table, False)
            for is_last in (False, True)
        )


@lru_cache
def unchanged(channels: int, channels_last: bool) -> Levels:
    """Returns the levels of a uint8 tensor that has come straight from an image."""
    with torch.inference_mode(False):
        plane = torch.arange(256, dtype=torch.uint8, device="cpu").view(16, 16)
        if channels_last:
            return Levels(plane[..., None].repeat(1, 1, channels).permute(2, 0, 1))
        return Levels(plane.repeat(channels, 1, 1))


class _SmallTensor(NamedTuple):
    """Describes a tensor with at most one value for each channel, in a hashable form."""

    values: tuple[Any, ...]
    shape: torch.Size
    dtype: torch.dtype


def is_ordinary(tensor: Any) -> bool:
    """Tells whether it is a plain, dense tensor on the CPU, without gradients."""
    if type(tensor) is not torch.Tensor or tensor.requires_grad or tensor.is_quantized:
        return False
    return tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested


def as_key(value: Any) -> Any:
    """Returns an operand in a hashable form if it is the same for all pixels, and else None."""
    if type(value) in (int, float):
        return value
    if not is_ordinary(value) or value.ndim > 3 or value.numel() > 3:
        return None
    return _SmallTensor(tuple(value.reshape(-1).tolist()), value.shape, value.dtype)


def apply(levels: Levels, function: Callable[..., Any], *constants: Any) -> Levels | None:
    """Returns the levels after an elementwise function, or None if the core cannot write them.

    A function that fails gives None too, and so fails again on the image itself.
    """
    return _apply(levels, function, torch.get_default_dtype(), *constants)


@lru_cache(maxsize=256, typed=True)
def _apply(
    levels: Levels, function: Callable[..., Any], default_dtype: torch.dtype, *constants: Any
) -> Levels | None:
    operands = [
        torch.tensor(each.values, dtype=each.dtype).view(each.shape)
        if type(each) is _SmallTensor
        else each
        for each in constants
    ]
    try:
        values = function(levels.values.clone(), *operands)
    except (RuntimeError, TypeError, ValueError, OverflowError):
        return None
    if values.dtype not in _ELEMENTS or values.shape != levels.values.shape:
        return None
    channels = len(values)
    if values.stride() not in ((256, 16, 1), (1, 16 * channels, channels)):
        return None
    if values.dtype == torch.uint8:  # the core writes bytes as they are
        return Levels(values) if values.equal(unchanged(channels, False).values) else None
    return Levels(values) if values.isfinite().all() else None
