"""Loads the compiled core, if this installation has one."""

import os
from functools import cache, partial

from ofpipe._base import checks
from ofpipe._base.threads import PerProcess

missing_reason: str | None = None
try:
    import ofpipe._core._native as native
except ModuleNotFoundError:
    missing_reason = (
        "it was not built: reinstall ofpipe with a C++17 compiler on the PATH, "
        "and run Python outside ofpipe's clone"
    )
except ImportError as error:
    missing_reason = f"it does not load: {error}"


def _load_libdeflate() -> bool:
    """Lets the core inflate PNG files with the library that the package `deflate` holds."""
    try:
        from deflate import _deflate
    except ImportError:
        return False
    return native.load_libdeflate(os.fsencode(_deflate.__file__))


decodes_png = not missing_reason and _load_libdeflate()

__all__ = ["native"]  # so that mypy lets other modules use this import

Engine = PerProcess["native.Engine"]


def kernel_level() -> str:
    """Names the best kernels for this processor, unless OFPIPE_KERNELS forces others."""
    levels = native.kernel_levels()
    return checks.choice("OFPIPE_KERNELS", os.environ.get("OFPIPE_KERNELS") or levels[-1], levels)


def new_engine(threads: int) -> Engine | None:
    """Returns an engine with `threads` threads (0 means the caller's), or None without a core."""
    if missing_reason:
        return None
    return PerProcess(partial(native.Engine, threads, kernel_level()))


def inline_engine() -> Engine | None:
    """Returns the shared engine that works in its caller's thread, or None without a core."""
    return None if missing_reason else _inline_engine(kernel_level())


@cache
def _inline_engine(kernels: str) -> Engine:
    return PerProcess(partial(native.Engine, 0, kernels))
