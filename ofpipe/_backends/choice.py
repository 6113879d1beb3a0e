"""Chooses a back end, and says why."""

import warnings
from dataclasses import dataclass
from functools import cache

from ofpipe import _core
from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.interface import Backend
from ofpipe._backends.native import NativeBackend
from ofpipe._backends.pillow import PillowBackend
from ofpipe._base import checks
from ofpipe._base.threads import Workers

NAMES = ("auto", "dali", "native", "pillow")
_ASKED_FOR = "it was asked for"
_INSTALL_DALI = (
    "install it with `pip install 'nvidia-dali-cuda130>=2.4,<3'` (ofpipe's extra dali-cuda13), or "
    "nvidia-dali-cuda120 (dali-cuda12) beside a torch for CUDA 12"
)


@dataclass(frozen=True)
class Choice:
    backend: Backend
    reason: str
    workers: Workers  # for work in Python
    engine: _core.Engine | None  # its threads also serve to read records


def choose(
    name: str, threads: int, device: str = "cpu", dali_options: DaliOptions | None = None
) -> Choice:
    """With 0 threads, all work happens in the caller's. Canvases give tensors on `device`."""
    checks.choice("backend", name, NAMES)
    if not isinstance(dali_options, DaliOptions | None):
        raise TypeError(f"dali_options must be an ofpipe.DaliOptions, not {dali_options!r}")
    device = checked_device(device)
    engine, workers = _core.new_engine(threads), Workers(threads)
    pillow = PillowBackend(workers, device)
    on_cpu: Backend = NativeBackend(engine, pillow, device) if engine else pillow

    passed_over = ""
    if name == "dali" or (name == "auto" and device != "cpu"):
        try:
            from ofpipe._backends.dali import DaliBackend

            _check_dali_version()
            dali = DaliBackend(device, threads, dali_options or DaliOptions(), on_cpu, pillow)
            return Choice(
                dali, _ASKED_FOR if name == "dali" else "it decodes on the GPU", workers, engine
            )
        except (ImportError, RuntimeError, OSError) as error:
            passed_over = (
                f"DALI is not usable ({' '.join(str(error).split())[:300]}); {_INSTALL_DALI}"
            )
            if name == "dali":
                raise RuntimeError(f"backend='dali' cannot run: {passed_over}") from error
            passed_over = f", and {passed_over}"
    if name == "pillow":
        return Choice(pillow, _ASKED_FOR, workers, engine)
    if engine:
        reason = _ASKED_FOR if name == "native" else "it is the fastest on a CPU"
        return Choice(
            on_cpu, f"{reason} ({_core.kernel_level()} kernels){passed_over}", workers, engine
        )
    reason = f"the native core is unavailable, because {_core.missing_reason}"
    if name == "native":
        raise RuntimeError(f"backend='native' cannot run: {reason}")
    _warn_once(f"ofpipe decodes with Pillow, which is several times slower: {reason}")
    return Choice(pillow, reason + passed_over, workers, engine)


def checked_device(device: object) -> str:
    """ "cpu", or "cuda:N" for a device that exists."""
    if device == "cpu":
        return "cpu"
    import torch

    try:
        parsed = torch.device(f"cuda:{device}" if isinstance(device, int) else str(device))
    except RuntimeError as error:
        raise ValueError(f"device must be 'cpu' or a CUDA device, not {device!r}") from error
    if checks.choice("the device's type", parsed.type, ["cpu", "cuda"]) == "cpu":
        return "cpu"
    if not torch.cuda.is_available() or (parsed.index or 0) >= torch.cuda.device_count():
        count = torch.cuda.device_count() if torch.cuda.is_available() else "no"
        raise RuntimeError(
            f"device={str(parsed)!r} cannot be used: torch finds {count} CUDA devices"
        )
    return f"cuda:{torch.cuda.current_device() if parsed.index is None else parsed.index}"


def _check_dali_version() -> None:
    import nvidia.dali

    if tuple(map(int, nvidia.dali.__version__.split(".")[:2])) < (2, 4):
        raise ImportError(f"version {nvidia.dali.__version__} is older than 2.4")


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
