"""Tries a remote request again, with growing pauses."""

import random
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TypeVar

from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.threads import pause

T = TypeVar("T")

DEFAULT_RETRIES = 6
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_FINAL = (
    FileNotFoundError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
    NotImplementedError,
    ValueError,
    MemoryError,
)
_OURS = (DataError, CancelledError)
_jitter = random.SystemRandom()  # so that ranks do not all come back at once


def with_retries(request: Callable[[], T], retries: int, name: str) -> T:
    """Raises errors that no retry can mend as they are, and others at last as a MachineError."""
    attempt = 0
    while True:
        try:
            return request()
        except (*_FINAL, *_OURS):
            raise
        except Exception as error:  # each file system has its own kinds
            if attempt == retries:
                tries = f"{attempt + 1} tries" if attempt else "1 try"
                what = f"{type(error).__name__}: {error}".removesuffix(": ")
                cause = f"cannot be read, after {tries}: {what}"
                raise MachineError(cause, part=name) from error
        pause(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * _jitter.uniform(0.5, 1))
        attempt += 1
