"""Chooses a back end, and says why."""

import warnings
from dataclasses import dataclass
from functools import cache

from ofpipe import _checks, _core
from ofpipe._backends.interface import Backend
from ofpipe._backends.native import NativeBackend
from ofpipe._backends.pillow import PillowBackend
from ofpipe._threads import Workers

NAMES = ("auto", "native", "pillow")


@dataclass(frozen=True)
class Choice:
    backend: Backend
    reason: str
    workers: Workers  # for work in Python
    engine: _core.Engine | None  # its threads also serve to read records


def choose(name: str, threads: int) -> Choice:
    """With 0 threads, all work happens in the caller's."""
    _checks.choice("backend", name, NAMES)
    engine, workers = _core.new_engine(threads), Workers(threads)
    pillow = PillowBackend(workers)
    if name == "pillow":
        return Choice(pillow, "it was asked for", workers, engine)
    if engine:
        reason = "it was asked for" if name == "native" else "it is the fastest on a CPU"
        reason += f" ({_core.kernel_level()} kernels)"
        return Choice(NativeBackend(engine, pillow), reason, workers, engine)
    reason = f"the native core is unavailable, because {_core.missing_reason}"
    if name == "native":
        raise RuntimeError(f"backend='native' cannot run: {reason}")
    _warn_once(f"ofpipe decodes with Pillow, which is several times slower: {reason}")
    return Choice(pillow, reason, workers, engine)


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
