"""Where each of torch's workers would have a copy of a user's object, our threads take turns."""

import dis
import inspect
import os
import threading
from collections.abc import Callable, Collection
from enum import Enum
from functools import lru_cache
from numbers import Number
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import torch

_LIBRARIES = "torchvision.", "timm.data."  # whose transforms change nothing of their own
_CONSTANTS = type(None), Number, str, Enum, type, FunctionType, BuiltinFunctionType, torch.dtype
_MODULES_OWN = set(vars(torch.nn.Module())) - {"_modules", "_parameters", "_buffers"}
_DEEPEST, _MOST_PARTS = 12, 64  # what is larger, or has a cycle, is not searched

_locks: dict[int, threading.RLock] = {}  # by the object's id, since two transforms may hold it
os.register_at_fork(after_in_child=_locks.clear)  # they may be held for good


class _InTurns:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.func = function  # as in a partial, for `name_of`

    def __call__(self, argument: Any) -> Any:
        with _locks.setdefault(id(getattr(self.func, "__self__", self.func)), threading.RLock()):
            return self.func(argument)


def shareable(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The same, for several threads to call."""
    return _InTurns(function) if _may_keep_state(function, _DEEPEST) else function


def _may_keep_state(value: Any, depth: int) -> bool:
    """Functions, and objects that only hold settings, are taken to keep none."""
    if isinstance(value, _CONSTANTS):
        return False
    parts: Collection[Any]
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, MethodType) or not callable(value) or not hasattr(value, "__dict__"):
        return True
    elif type(value).__module__.startswith(_LIBRARIES):
        parts = [getattr(value, name, None) for name in ("transforms", "lambd")]
    elif any(map(_sets_attributes, type(value).__mro__)):
        return True
    else:
        parts = [part for name, part in vars(value).items() if name not in _MODULES_OWN]
    if depth == 0 or len(parts) > _MOST_PARTS:
        return True
    return any(_may_keep_state(part, depth - 1) for part in parts)


@lru_cache(maxsize=256)
def _sets_attributes(kind: type) -> bool:
    """In any method but the constructor."""
    methods = [
        inspect.unwrap(each)
        for name, each in vars(kind).items()
        if inspect.isfunction(each) and name != "__init__"
    ]
    return not kind.__module__.startswith(("torch.", *_LIBRARIES)) and any(
        instruction.opname in ("STORE_ATTR", "DELETE_ATTR")
        for method in filter(inspect.isfunction, methods)
        for instruction in dis.get_instructions(method)
    )
