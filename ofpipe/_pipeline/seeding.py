"""Gives each call of a user's function a torch generator of its own."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.nn import functional, init
from torch.overrides import TorchFunctionMode

from ofpipe._base.patching import patch_for

_TAKE_A_GENERATOR = {
    *(getattr(torch, name) for name in ["rand", "randn", "randint", "randperm", "normal"]),
    *(getattr(torch, name) for name in ["bernoulli", "multinomial", "poisson", "binomial"]),
    torch._standard_gamma,  # behind torch.distributions, as the next is
    torch._sample_dirichlet,
    *(getattr(torch.Tensor, name) for name in ["bernoulli", "multinomial", "bernoulli_"]),
    *(getattr(torch.Tensor, name) for name in ["uniform_", "normal_", "random_", "cauchy_"]),
    *(getattr(torch.Tensor, name) for name in ["exponential_", "geometric_", "log_normal_"]),
    init.uniform_,
    init.normal_,
}
# These take no generator, so each is made from a function that does.
_LIKE: dict[Any, Callable[..., torch.Tensor]] = {
    torch.rand_like: torch.rand,
    torch.randn_like: torch.randn,
    torch.randint_like: torch.randint,
}
# Each drops so many of the last axes as one.
_DROPOUTS = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}


class _OwnGenerator(TorchFunctionMode):
    """Makes torch draw from a generator of its own in this thread, and not from the model's."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.is_reseeded = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_random = func in _TAKE_A_GENERATOR or func in _LIKE or func in _DROPOUTS
        if not is_random or kwargs.get("generator") is not None:
            return func(*args, **kwargs)
        if not _on_cpu(args, kwargs):
            if self.is_reseeded:
                raise RuntimeError(
                    "in a loader's function, torch.manual_seed does not reach the GPU's generator, "
                    "which the model draws from too: pass a `generator` of your own"
                )
            return func(*args, **kwargs)
        if func in _DROPOUTS:
            return self._dropout(_DROPOUTS[func], *args, **kwargs)
        kwargs = kwargs | {"generator": self.generator}
        if func not in _LIKE:
            return func(*args, **kwargs)
        like, *bounds = args or [kwargs.pop("input")]
        bounds += [kwargs.pop(name) for name in ("low", "high") if name in kwargs]
        kwargs.pop("memory_format", None)
        return _LIKE[func](
            *bounds, like.shape, **kwargs | {"dtype": kwargs.get("dtype") or like.dtype}
        )

    def _dropout(
        self, axes: int, input: torch.Tensor, p: float, training: bool, inplace: bool
    ) -> torch.Tensor:
        if not training:
            return input
        shape = [*input.shape[: input.dim() - axes], *[1] * axes]
        kept = input.new_empty(shape).bernoulli_(1 - p, generator=self.generator) / (1 - p or 1)
        return input.mul_(kept) if inplace else input * kept


def _on_cpu(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if kwargs.get("device") is not None:
        return torch.device(kwargs["device"]).type == "cpu"
    return all(item.is_cpu for item in [*args, *kwargs.values()] if isinstance(item, torch.Tensor))


class _SeededCall(threading.local):
    scope: _OwnGenerator | None = None  # while this thread is in a user's function


_thread = _SeededCall()


def _reseed(method: str | None, *arguments: Any) -> Any:
    """Seeds the call's own generator. Without `method`, the call was meant for a GPU's."""
    assert _thread.scope
    _thread.scope.is_reseeded = True
    return method and _own(method, *arguments)


def _own(method: str, *arguments: Any) -> Any:
    """Calls that method of the call's own generator."""
    assert _thread.scope
    return getattr(_thread.scope.generator, method)(*arguments)


@cache
def _redirect_seeding() -> None:
    """Makes torch's calls on the global generator act on a function's own. No mode sees them."""
    replacements: list[tuple[Any, str, Callable[..., Any]]] = [
        (torch.random, "manual_seed", lambda seed: _reseed("manual_seed", int(seed))),
        (torch.random, "set_rng_state", lambda new_state: _reseed("set_state", new_state)),
        (torch.random, "get_rng_state", partial(_own, "get_state")),
        (torch.random, "initial_seed", partial(_own, "initial_seed")),
        (torch.random, "seed", partial(_own, "seed")),
        *(
            (torch.cuda.random, name, lambda *_, **__: _reseed(None))
            for name in ("manual_seed", "manual_seed_all", "set_rng_state")
        ),
    ]
    for module, name, ours in replacements:
        if patch := patch_for(module, name, ours, _thread):
            patch.apply()


def call_seeded(name: str, function: Callable[..., Any], seed: int, *arguments: Any) -> Any:
    """Calls a user's function, whose draws in torch then depend only on `seed`."""
    _redirect_seeding()
    _thread.scope = own = _OwnGenerator(seed)
    try:
        with own:
            return function(*arguments)
    except StopIteration as error:  # it would end the epoch in silence
        raise RuntimeError(f"{name} raised StopIteration") from error
    finally:
        _thread.scope = None
