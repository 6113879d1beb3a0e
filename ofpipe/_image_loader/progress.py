"""Where a loader stands, and the checkpoint of that. docs/formats.md describes its keys."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ofpipe._base import checks
from ofpipe._plan.draws import derive_key
from ofpipe._sources.interface import StoredSource

_FORMAT = "ofpipe.ImageLoader"
_VERSION = 1
_KEYS = ("version", "dataset", "order", "seed", "epoch", "position", "ranks")


@dataclass(eq=False)
class Progress:
    seed: int
    epoch: int = 0
    position: int = 0  # in the epoch's order: all ranks together have delivered those before it
    ranks: int = 1  # how many the epoch began on, which some orders depend on
    looks: int = 0  # at this epoch's first batch, each of which has led to new draws
    began_at: int | None = None  # the position at which an iteration has taken this epoch
    batches: int = 0  # that this iteration has given
    iterator: weakref.ref[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"iterator": None}

    @property
    def epoch_seed(self) -> int:
        return derive_key(self.seed, "look", self.looks) if self.looks else self.seed

    @property
    def is_look(self) -> bool:
        """Tells whether an iteration has begun, and has not gone past its first batch."""
        return self.began_at is not None and self.batches <= 1

    @property
    def is_alive(self) -> bool:
        """Tells whether someone still holds its iterator."""
        return bool(self.iterator and self.iterator())

    def restarted(self, looks: int) -> "Progress":
        """Goes back to where the iteration began. Within an epoch, the draws must stay."""
        if self.began_at:
            return Progress(self.seed, self.epoch, self.began_at, self.ranks, self.looks)
        return Progress(self.seed, self.epoch, looks=looks)

    def next_epoch(self) -> "Progress":
        return Progress(self.seed, self.epoch + 1)

    def to_state(self, dataset: str, order: str) -> dict[str, Any]:
        values = _VERSION, dataset, order, self.seed, self.epoch, self.position, self.ranks
        state = {"format": _FORMAT, **dict(zip(_KEYS, values, strict=True))}
        return state | {"looks": self.looks} if self.looks else state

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
            checks.integer("the state's looks", state.get("looks", 0), 0),
        )


def check_same(what: str, saved: str, current: str) -> None:
    if saved != current:
        raise ValueError(
            f"the state is from another {what}: it was saved with [{saved!s:.200}], and this "
            f"loader has [{current}]"
        )
