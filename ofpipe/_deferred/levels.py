"""Levels: the value that each of a channel's 256 samples has become, as torch computes it."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch

from ofpipe import _core

_ELEMENTS = {getattr(torch, name): name for name in ("uint8", "float32", "float16", "bfloat16")}


class Levels:
    """A small image with each sample once in each channel, which is never changed.

    It goes through the same functions as the real image, and so tells that one's layout too.
    """

    def __init__(self, values: torch.Tensor) -> None:
        self.values, self.dtype = values, values.dtype
        self.channels_last = values.stride(0) == 1

    @cached_property
    def formats(self) -> tuple["_core.native.PixelFormat", ...]:
        """The core's, with the channels first and with the channels last."""
        native, is_gray = _core.native, len(self.values) == 1
        color, element = native.Color["GRAY" if is_gray else "RGB"], _ELEMENTS[self.dtype]
        table = self.values.float().expand(3, 16, 16).reshape(3, 256).contiguous().numpy()
        return tuple(
            native.PixelFormat(color, native.Element[element], is_last, table, False)
            for is_last in (False, True)
        )


@lru_cache
def samples(channels: int, channels_last: bool) -> Levels:
    with torch.inference_mode(False):
        plane = torch.arange(256, dtype=torch.uint8, device="cpu").view(16, 16)
        if channels_last:
            return Levels(plane[..., None].repeat(1, 1, channels).permute(2, 0, 1))
        return Levels(plane.repeat(channels, 1, 1))


class _Small(NamedTuple):
    """A tensor with at most one value for each channel, in a form that can be a key."""

    values: tuple[Any, ...]
    shape: torch.Size
    dtype: torch.dtype


def constant(value: Any) -> Any:
    """Gives an operand that is the same for all pixels as a key, and None for any other."""
    if type(value) in (int, float):
        return value
    if type(value) is not torch.Tensor or value.ndim > 3 or value.numel() > 3:
        return None
    if value.requires_grad or not value.is_cpu or value.layout != torch.strided:
        return None
    return _Small(tuple(value.reshape(-1).tolist()), value.shape, value.dtype)


def after(levels: Levels, function: Callable[..., Any], *constants: Any) -> Levels | None:
    """Gives the levels after a function of each value alone, or None if the core cannot write them.

    If the function fails, it is left to fail on the image itself.
    """
    return _after(levels, function, torch.get_default_dtype(), *constants)


@lru_cache(maxsize=256, typed=True)
def _after(
    levels: Levels, function: Callable[..., Any], default_dtype: torch.dtype, *constants: Any
) -> Levels | None:
    operands = [
        torch.tensor(each.values, dtype=each.dtype).view(each.shape)
        if type(each) is _Small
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
        return Levels(values) if values.equal(samples(channels, False).values) else None
    return Levels(values) if values.isfinite().all() else None
