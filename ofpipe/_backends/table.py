"""The table of back ends, and the choice among them."""

import pkgutil
from functools import cache
from typing import NamedTuple

from ofpipe._backends.interface import Backend, Resources, UnavailableError
from ofpipe._base.errors import warn


class Entry(NamedTuple):
    name: str
    home: str  # imported only when it is tried
    needs_gpu: bool = False  # for "auto" to take it


# The best first. The last takes every image, and follows whichever is chosen.
BACKENDS = [
    Entry("dali", "ofpipe._backends.dali:DaliBackend", needs_gpu=True),
    Entry("native", "ofpipe._backends.native:NativeBackend"),
    Entry("pillow", "ofpipe._backends.pillow:PillowBackend"),
]


class Chain(NamedTuple):
    name: str  # of the first
    reason: str
    backends: list[Backend]

    @property
    def augments_in_core(self) -> bool:
        """The last back end by itself is the reference, and keeps to Pillow's operations."""
        return len(self.backends) > 1


def names() -> list[str]:
    return ["auto", *(entry.name for entry in BACKENDS)]


def choose(name: str, resources: Resources) -> Chain:
    passed_over, last = [], BACKENDS[-1]
    for entry in BACKENDS:
        suits = name == "auto" and (resources.device != "cpu" or not entry.needs_gpu)
        if not suits and name != entry.name:
            continue
        try:
            backends: list[Backend] = [pkgutil.resolve_name(entry.home)(resources)]
        except UnavailableError as error:
            if not suits:
                raise RuntimeError(f"backend={name!r:.80} cannot run: {error}") from error
            passed_over.append(str(error))
            continue
        if entry is not last:
            backends.append(pkgutil.resolve_name(last.home)(resources))
        elif suits:
            _warn_once(
                f"ofpipe decodes with Pillow, which is several times slower: {passed_over[-1]}"
            )
        reason = (backends[0].merit if suits else "it was asked for") + backends[0].detail
        return Chain(entry.name, ", and ".join([reason, *passed_over]), backends)
    raise ValueError(f"there is no back end {name!r:.80}")


@cache
def _warn_once(message: str) -> None:
    warn(message, RuntimeWarning)
