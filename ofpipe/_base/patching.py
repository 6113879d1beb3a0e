"""Gives a library's function another behaviour in some threads.

A patch tries our version where the thread-local `thread.scope` is set. If it is not, or if ours
returns NotImplemented, the library's own code runs. This is the only file that rebuilds functions.
"""

from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any


def _patched(*args: Any, _ofpipe: Any, **kwargs: Any) -> Any:
    """Serves as the body of every patch. It may run with a library's globals, and so uses none."""
    thread, ours, original = _ofpipe
    if thread.scope is not None:
        try:
            if (result := ours(*args, **kwargs)) is not NotImplemented:
                return result
        except TypeError as error:
            # If ours was not even entered, it only lacks some of the library's parameters.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
    return original(*args, **kwargs)


class Patch:
    """Replaces some attributes of one object, unless someone else has changed them since."""

    def __init__(self, owner: Any, values: dict[str, Any]) -> None:
        self._owner = owner
        self._changes = [(name, getattr(owner, name), new) for name, new in values.items()]

    def apply(self) -> None:
        for name, old, new in self._changes:
            if getattr(self._owner, name) is old:
                setattr(self._owner, name, new)

    def undo(self) -> None:
        for name, old, new in reversed(self._changes):
            if getattr(self._owner, name) is new:
                setattr(self._owner, name, old)


def patch_for(module: Any, path: str, ours: Callable[..., Any], thread: Any) -> Patch | None:
    """Prepares a patch of the function, method or property at `path`, such as "Image.crop".

    Returns None if the module has no such function of its own, as after another library's patch.
    """
    *outer, name = path.split(".")
    owner = getattr(module, outer[0], None) if outer else module
    found = vars(owner).get(name) if owner else None
    function = found.fget if isinstance(found, property) else found
    if type(function) is not FunctionType or function.__globals__ is not vars(module):
        return None
    if outer:
        patched = FunctionType(_patched.__code__, globals())
        patched.__kwdefaults__ = {"_ofpipe": (thread, ours, function)}
        update_wrapper(patched, function)
        return Patch(owner, {name: patched if function is found else property(patched)})
    if function.__closure__:
        return None
    # Scripts import functions by name, and torchvision's v2 keeps them in a table. So the function
    # object stays and gets another body, and a copy keeps the old one.
    original = FunctionType(function.__code__, vars(module), name, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    original.__annotations__ = function.__annotations__
    defaults = (function.__kwdefaults__ or {}) | {"_ofpipe": (thread, ours, original)}
    members = {**vars(function), "__wrapped__": original}  # so that its source is still found
    values = {"__kwdefaults__": defaults, "__dict__": members, "__code__": _patched.__code__}
    return Patch(function, values)
