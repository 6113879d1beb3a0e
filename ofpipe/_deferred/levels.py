"""Levels: the value that each of a channel's 256 samples has become, as torch itself computes it."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch

from ofpipe import _core

_ELEMENTS = {
    getattr(torch, name): name for name in ("uint8", "float32", "float16", "bfloat16")
}  # by dtype


class Levels:
    """A tensor of the shape (channels, 1, 256), which is never changed."""

    def __init__(self, values: torch.Tensor) -> None:
        self.values, self.dtype = values, values.dtype

    @cached_property
    def formats(self) -> tuple["_core.native.PixelFormat", ...]:
        """The core's, with the channels first and with the channels last."""
        native, is_gray = _core.native, len(self.values) == 1
        color, element = native.Color["GRAY" if is_gray else "RGB"], _ELEMENTS[self.dtype]
        table = self.values.float().expand(3, 1, 256).reshape(3, 256).contiguous().numpy()
        return tuple(
            native.PixelFormat(color, native.Element[element], is_last, table, False)
            for is_last in (False, True)
        )


@lru_cache
def samples(channels: int) -> Levels:
    with torch.inference_mode(False):
        return Levels(torch.arange(256, dtype=torch.uint8, device="cpu").repeat(channels, 1, 1))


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


@lru_cache(maxsize=256, typed=True)
def after(levels: Levels, function: Callable[..., Any], *constants: Any) -> Levels | None:
    """Gives the levels after a function of each value alone, or None if the core cannot write them.

    If the function fails, it is left to fail on the image itself.
    """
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
    is_float = values.dtype in _ELEMENTS and values.dtype != torch.uint8
    if is_float and values.shape == levels.values.shape and values.isfinite().all():
        return Levels(values)
    return None
