"""Lists the back ends, and chooses among them."""

import contextlib
import pkgutil
from functools import cache
from typing import NamedTuple

from ofpipe._backends.interface import Backend, FailedTrialError, Resources, UnavailableError
from ofpipe._base.errors import warn


class BackendEntry(NamedTuple):
    name: str
    home: str  # "module:class", which is imported only when it is tried
    needs_gpu: bool = False  # for "auto" to take it
    then: str = ""  # the back end that gets the images that it leaves, before the last one does
    is_exact: bool = True  # it gives Pillow's very pixels
    for_auto: bool = True


# The best comes first. The last takes every image, and follows whichever is chosen.
BACKENDS = [
    BackendEntry(
        "dali", "ofpipe._backends.dali.backend:DaliBackend", True, then="native", is_exact=False
    ),
    # Not for "auto" until tools/gpu_check.py has passed on a real GPU, its targets included.
    BackendEntry(
        "cuda", "ofpipe._backends.cuda.backend:CudaBackend", True, then="native", for_auto=False
    ),
    BackendEntry("native", "ofpipe._backends.native:NativeBackend"),
    BackendEntry("pillow", "ofpipe._backends.pillow.backend:PillowBackend"),
]


class Chain(NamedTuple):
    """Holds the chosen back end, and those that get the images that it leaves, in that order."""

    names: list[str]
    backends: list[Backend]
    reason: str  # why the first was chosen

    @property
    def name(self) -> str:
        return self.names[0]


def names() -> list[str]:
    """Returns the valid values of the argument `backend`."""
    return ["auto", *(entry.name for entry in BACKENDS)]


def require_installed(name: str) -> None:
    """Raises if the back end of that name could not run on any device."""
    try:
        for home in (entry.home for entry in BACKENDS if entry.name == name):
            pkgutil.resolve_name(home).require_installed()
    except UnavailableError as error:
        raise _refusal(name, error) from error


def choose(name: str, resources: Resources, exact: bool = True) -> Chain:
    """Starts a back end and those that follow it. With `exact`, "auto" keeps to Pillow's pixels."""
    passed_over: list[str] = []
    for position, entry in enumerate(BACKENDS):
        has_device = resources.device != "cpu" or not entry.needs_gpu
        suits = name == "auto" and entry.for_auto and has_device and (entry.is_exact or not exact)
        if not suits and name != entry.name:
            continue
        try:
            started = {entry.name: _start(entry, resources)}
        except UnavailableError as error:
            if not suits:
                raise _refusal(name, error) from error
            if isinstance(error, FailedTrialError):
                _warn_once(f"ofpipe goes on without its {entry.name} back end: {error}")
            passed_over.append(str(error))
            continue
        for later in BACKENDS[position + 1 :]:
            if later.name in (entry.then, BACKENDS[-1].name):
                with contextlib.suppress(UnavailableError):
                    started[later.name] = _start(later, resources)
        if suits and entry is BACKENDS[-1]:
            _warn_once(
                f"ofpipe decodes with Pillow, which is several times slower: {passed_over[-1]}"
            )
        first = started[entry.name]
        reason = (first.merit if suits else "it was asked for") + first.detail
        return Chain([*started], [*started.values()], ", and ".join([reason, *passed_over]))
    raise ValueError(f"there is no back end {name!r:.80}")


def _start(entry: BackendEntry, resources: Resources) -> Backend:
    kind: type[Backend] = pkgutil.resolve_name(entry.home)
    kind.require_installed()
    return kind(resources)


def _refusal(name: str, error: UnavailableError) -> RuntimeError:
    return RuntimeError(f"backend={name!r:.80} cannot run: {error}")


@cache
def _warn_once(message: str) -> None:
    warn(message, RuntimeWarning)
