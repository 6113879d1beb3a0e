"""Defines the base classes of the modules, which behave as OneFlow's do."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, ParamSpec, TypeVar

import torch

from ofpipe._base.threads import awaited_at_exit
from ofpipe.nn._migration import without_helpers

M = TypeVar("M", bound="DataModule")
P = ParamSpec("P")
R = TypeVar("R")


class DataModule(torch.nn.Module):
    """Adds the members that OneFlow's `Module` has beyond torch's.

    A module pickles as its attributes, which must therefore be plain values. Their names are a
    stored format, and a new one needs a default on the class.
    """

    _grad_t = tuple[torch.Tensor, ...] | torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.cpg: tuple[()] | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(without_helpers(state))  # type: ignore[no-untyped-call]

    def to_global(self: M, placement: Any = None, sbp: Any = None) -> M:
        """Does nothing, as in OneFlow: there are no parameters to place."""
        return self

    def to_local(self: M) -> M:
        """Does nothing, as in OneFlow."""
        return self

    def to_consistent(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises a RuntimeError, as in OneFlow."""
        raise RuntimeError("to_consistent() no longer exists; call to_global() instead")

    def to_memory_format(self, memory_format: torch.memory_format) -> None:
        """Does nothing, as in OneFlow. A subclass may convert its own tensors here."""

    def make_contiguous_params_group(self) -> None:
        """Stores the group of parameters, which is empty, in `cpg`."""
        self.cpg = ()

    def to(self: M, *args: Any, **kwargs: Any) -> M:
        """Works as in torch, and also takes a memory format as its only argument."""
        if len(args) == 1 and not kwargs and isinstance(args[0], torch.memory_format):
            return self._to_memory_format(args[0])
        return super().to(*args, **kwargs)

    def _to_memory_format(self: M, memory_format: torch.memory_format) -> M:
        for child in self.children():
            if isinstance(child, DataModule):
                child._to_memory_format(memory_format)
            else:
                child.to(memory_format=memory_format)
        self.to_memory_format(memory_format)
        return self

    def _shallow_repr(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        if self.cpg is not None:
            warnings.warn("moving or casting a module drops its group `cpg`", stacklevel=3)
            self.cpg = None
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]


class SourceModule(DataModule):
    """Puts its output on the device that `to`, `cuda` or `cpu` last chose."""

    _device = torch.device("cpu")

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        # A buffer would follow by itself, but DistributedDataParallel would broadcast it.
        try:
            self._device = fn(torch.empty(0, device=self._device)).device
        except NotImplementedError:  # nothing can be copied out of "meta"
            self._device = fn(torch.empty(0, device="cpu")).device
        return super()._apply(fn, recurse)


def never_compiled(forward: Callable[P, R]) -> Callable[P, R]:
    """Hides `forward` from torch.compile, without the second that importing the compiler takes."""
    awaited = awaited_at_exit(forward)

    @wraps(forward)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if torch.compiler.is_compiling():
            result: R = torch.compiler.disable(awaited)(*args, **kwargs)
            return result
        return awaited(*args, **kwargs)

    return call
