"""Tries a remote request again, with growing pauses or as the server asks."""

import random
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from email.utils import formatdate, parsedate_to_datetime
from typing import Any, TypeVar

from ofpipe._base.credentials import redacted
from ofpipe._base.errors import DataError, MachineError, printable
from ofpipe._base.threads import pause

T = TypeVar("T")

DEFAULT_RETRIES = 6
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED = 0.25, 30, 300
_FINAL = (
    FileNotFoundError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
    NotImplementedError,
    ValueError,
    TypeError,
    ImportError,
    MemoryError,
)
_TEMPORARY_STATUSES = (408, 425, 429)
_jitter = random.SystemRandom()  # so that ranks do not all come back at once


def with_retries(
    request: Callable[[], T], retries: int, name: str, secrets: Callable[[], set[str]]
) -> T:
    """Returns the request's result. After its last try, it raises a MachineError.

    An error that no retry can mend is raised at once, as a built-in one. Both are raised outside
    the handler, since the library's own error holds the request's secrets.
    """
    attempt = 0
    while True:
        try:
            return request()
        except (DataError, CancelledError):
            raise
        except Exception as error:  # each file system has its own kinds
            kind, final, asked = type(error).__name__, _final_kind(error), _asked_pause(error)
            text = printable(redacted(str(error), secrets()))
        # Some servers answer 403 to those who come too often.
        if final and (final is not PermissionError or asked is None):
            raise final(text if name in text else f"{printable(name)}: {text}")
        what, asked = f"{kind}: {text}".removesuffix(": "), asked or 0
        if attempt == retries or asked > _LONGEST_ASKED:
            tries = f"{attempt + 1} tries" if attempt else "1 try"
            advice = f"; the server asks to come back in {asked:,.0f} s" if asked else ""
            raise MachineError(f"cannot be read, after {tries}: {what}{advice}", part=name)
        pause(asked + min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * _jitter.uniform(0.5, 1))
        attempt += 1


def _final_kind(error: Exception) -> type[Exception] | None:
    """Returns the built-in kind of an error that would only come again."""
    # aiohttp has `status`, gcsfs has `code`, and requests and httpx have a `response`.
    status = getattr(error, "status", None) or getattr(error, "code", None)
    status = getattr(getattr(error, "response", None), "status_code", status)
    if kind := next((kind for kind in _FINAL if isinstance(error, kind)), None):
        return kind
    if status in (404, 410):
        return FileNotFoundError
    is_refusal = status in range(400, 500) and status not in _TEMPORARY_STATUSES
    # gcsfs makes a plain OSError of a 403.
    return PermissionError if is_refusal or str(error).startswith("Forbidden") else None


def _asked_pause(error: Exception) -> float | None:
    """Returns the seconds of the answer's Retry-After, which may also be a date."""
    headers = _headers_of(error) or _headers_of(error.__cause__)
    asked = headers.get("retry-after", "")
    if asked.replace(".", "", 1).isdecimal():
        return float(asked)
    with suppress(ValueError, TypeError, OverflowError):
        # The server's clock counts, since ours may be off.
        now = parsedate_to_datetime(headers.get("date") or formatdate(usegmt=True))
        return max((parsedate_to_datetime(asked) - now).total_seconds(), 0)
    return None


def _headers_of(error: BaseException | None) -> dict[str, str]:
    response: Any = getattr(error, "response", None)
    headers = getattr(error, "headers", None) or getattr(response, "headers", None)
    if isinstance(response, Mapping):  # botocore's
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders")
    return {key.lower(): str(value).strip() for key, value in (headers or {}).items()}
