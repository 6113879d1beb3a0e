"""The compiled core, if this installation has one."""

import os
from functools import partial

from ofpipe._base import checks
from ofpipe._base.threads import PerProcess

missing_reason: str | None = None
try:
    import ofpipe._core._native as native
except ModuleNotFoundError:
    missing_reason = "it was not built: reinstall ofpipe with a C++17 compiler on the PATH"
except ImportError as error:
    missing_reason = f"it does not load: {error}"

__all__ = ["Engine", "kernel_level", "missing_reason", "native", "new_engine"]

Engine = PerProcess["native.Engine"]


def kernel_level() -> str:
    """The best kernels for this processor, unless OFPIPE_KERNELS forces others."""
    levels = native.kernel_levels()
    return checks.choice("OFPIPE_KERNELS", os.environ.get("OFPIPE_KERNELS") or levels[-1], levels)


def new_engine(threads: int) -> Engine | None:
    """The core with a pool of `threads` (0: the caller's thread), or None without a core."""
    if missing_reason:
        return None
    return PerProcess(partial(native.Engine, threads, kernel_level()))
