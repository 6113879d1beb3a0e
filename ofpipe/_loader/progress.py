"""Where a loader stands, and the checkpoint of that. docs/formats.md describes its keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ofpipe._base import checks
from ofpipe._sources.interface import StoredSource

_FORMAT = "ofpipe.ImageLoader"
_VERSION = 1
_KEYS = ("version", "dataset", "order", "seed", "epoch", "position", "ranks")


@dataclass
class Progress:
    seed: int
    epoch: int = 0
    position: int = 0  # in the epoch's order: all ranks together have delivered those before it
    ranks: int = 1  # how many the epoch began on, which some orders depend on
    begun: bool = False  # an iteration has taken this epoch, so a new one takes the next

    def next_epoch(self) -> "Progress":
        return Progress(self.seed, self.epoch + 1)

    def to_state(self, dataset: str, order: str) -> dict[str, Any]:
        values = _VERSION, dataset, order, self.seed, self.epoch, self.position, self.ranks
        return {"format": _FORMAT, **dict(zip(_KEYS, values, strict=True))}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], source: StoredSource) -> "Progress":
        if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
            raise ValueError(f"this is no state of an ImageLoader: {state!r:.200}")
        if checks.integer("the state's version", state.get("version"), 1) > _VERSION:
            raise ValueError(
                f"the state has format version {state['version']}, and this ofpipe reads up to "
                f"{_VERSION}: upgrade ofpipe"
            )
        if missing := [key for key in _KEYS if key not in state]:
            raise ValueError(f"the state lacks {', '.join(missing)}")
        if not source.fits(str(state["dataset"])):
            check_same("dataset", state["dataset"], source.fingerprint())
        return cls(
            checks.integer("the state's seed", state["seed"]),
            checks.integer("the state's epoch", state["epoch"], 0),
            checks.integer("the state's position", state["position"], 0),
            checks.integer("the state's ranks", state["ranks"], 1, 1 << 24),
        )


def check_same(what: str, saved: str, current: str) -> None:
    if saved != current:
        raise ValueError(
            f"the state is from another {what}: it was saved with [{saved!s:.200}], and this "
            f"loader has [{current}]"
        )
