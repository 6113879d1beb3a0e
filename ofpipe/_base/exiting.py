"""Keeps the interpreter from going while a daemon thread of the program is in the native core.

Such a thread would abort the process as it came back.
"""

import atexit
import os
import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from ofpipe._base import threads

P = ParamSpec("P")
R = TypeVar("R")

_MOST_SECONDS = 5
_calls: set[object] = set()  # that are under way
os.register_at_fork(after_in_child=_calls.clear)


def awaited_at_exit(function: Callable[P, R]) -> Callable[P, R]:
    """The exit waits for calls of this function, and a thread that makes a later one ends."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        token = object()
        try:
            _calls.add(token)
            threads.stop_if_exiting()
            return function(*args, **kwargs)
        finally:
            _calls.discard(token)

    return call


@atexit.register
def _wait_for_calls() -> None:
    threads._exiting.set()
    deadline = time.monotonic() + _MOST_SECONDS
    while _calls and time.monotonic() < deadline:
        time.sleep(0.005)
