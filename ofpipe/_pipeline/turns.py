"""Lets users' functions take turns, since they were written for a process of their own."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ofpipe._base.threads import PerProcess, stop_if_exiting

# The transforms in these keep nothing from one call to the next.
_STATELESS_MODULES = ("torchvision.transforms.", "ofpipe._augment.")


class _TurnHolder(threading.local):
    has_turn = False


_thread = _TurnHolder()
_lock = PerProcess(threading.Lock)  # one for all loaders, which may share a function


def turn(is_needed: bool) -> AbstractContextManager[None]:
    """Waits until no other thread is in a user's function, and keeps them out for a block."""
    return _turn() if is_needed else nullcontext()


def turn_given_up() -> AbstractContextManager[None]:
    """Lets a user's function wait for another loader, whose functions need the turn too."""
    return _no_turn() if _thread.has_turn else nullcontext()


@contextmanager
def _turn() -> Iterator[None]:
    with _lock.get():
        stop_if_exiting()
        _thread.has_turn = True
        try:
            yield
        finally:
            _thread.has_turn = False


@contextmanager
def _no_turn() -> Iterator[None]:
    _lock.get().release()
    try:
        yield
    finally:
        _lock.get().acquire()


def is_thread_safe(value: Any) -> bool:
    """Tells whether all that can be called in it is torchvision's, or is marked as safe."""
    if isinstance(value, dict | list | tuple) and not callable(value):
        return all(map(is_thread_safe, value.values() if isinstance(value, dict) else value))
    if not callable(value) or getattr(value, "thread_safe", False) is True:
        return True
    is_stateless = str(getattr(value, "__module__", "")).startswith(_STATELESS_MODULES)
    parts = [] if isinstance(value, type) else ["__dict__", "__self__"]
    return is_stateless and all(is_thread_safe(getattr(value, name, None)) for name in parts)
