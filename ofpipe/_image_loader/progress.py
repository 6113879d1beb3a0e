"""Tracks where a loader stands, and saves that as a state. docs/formats.md describes its keys."""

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
# Later looks in a row each use up an epoch, so a loop that always breaks at once still ends.
_FREE_LOOKS = 10


@dataclass(eq=False)
class EpochProgress:
    """Says how far one iteration has come in its epoch."""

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

    def restarted(self, looks: int) -> "EpochProgress":
        """Returns the point where the iteration began. Within an epoch, the draws must stay."""
        if self.began_at:
            return EpochProgress(self.seed, self.epoch, self.began_at, self.ranks, self.looks)
        return EpochProgress(self.seed, self.epoch, looks=looks)

    def next_epoch(self) -> "EpochProgress":
        return EpochProgress(self.seed, self.epoch + 1)

    def to_state(self, dataset: str, order: str) -> dict[str, Any]:
        values = _VERSION, dataset, order, self.seed, self.epoch, self.position, self.ranks
        state = {"format": _FORMAT, **dict(zip(_KEYS, values, strict=True))}
        return state | {"looks": self.looks} if self.looks else state

    @classmethod
    def from_state(cls, state: Mapping[str, Any], source: StoredSource) -> "EpochProgress":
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


class EpochTracker:
    """Decides where each new iteration begins, and which one's progress is the loader's.

    A look is an iteration that is left after its first batch. It uses up no epoch.
    """

    def __init__(self, progress: EpochProgress) -> None:
        self.choose(progress)

    def choose(self, progress: EpochProgress) -> None:
        """Makes the next iteration begin there, whatever the earlier ones still do."""
        self._latest = progress
        self._others: list[EpochProgress] = []  # of iterators that may go on, the oldest first
        self._looks_in_a_row = 0
        self._looks_beside = 0  # how many were made while another iteration was under way

    @property
    def progress(self) -> EpochProgress:
        """Returns the latest iteration's progress, or that of the one which a look interrupted."""
        is_dropped_look = self._latest.is_look and not self._latest.is_alive
        if not is_dropped_look or self._looks_in_a_row >= _FREE_LOOKS:
            return self._latest
        interrupted = [other for other in self._others if other.is_alive or not other.is_look]
        return interrupted[-1] if interrupted else self._latest

    def prepare(self, draws_anew: bool) -> None:
        """Finds the start of a new iterator. Ranks must not draw anew, as one may look alone."""
        progress = self.progress
        if progress is not self._latest:
            self._looks_in_a_row += not progress.is_look  # else it is counted below
            self._go_back(progress)
        if progress.began_at is None:
            return
        if progress.is_look and self._looks_in_a_row < _FREE_LOOKS:
            self._looks_in_a_row += 1
            self._replace(progress.restarted(progress.looks + 1 if draws_anew else 0))
        else:
            self._replace(progress.next_epoch())
        if draws_anew and not self._latest.position:
            self._latest.looks += self._looks_beside

    def claim(self) -> EpochProgress:
        """Returns the progress for an iterator's first batch. Another may have taken the epoch."""
        if self._latest.began_at is not None:
            self._replace(self._latest.next_epoch())
        self._others = [other for other in self._others if other.is_alive]
        return self._latest

    def goes_on(self, progress: EpochProgress) -> None:
        """Notes that an iterator is asked for a later batch, and so is no look."""
        latest, self._looks_in_a_row = self._latest, 0
        if progress in self._others and (latest.batches <= 1 or latest.epoch < progress.epoch):
            self._go_back(progress)

    def finish(self, progress: EpochProgress) -> None:
        if progress is self._latest:
            later = [other for other in self._others if other.epoch > progress.epoch]
            self.choose(progress.next_epoch())
            self._others = later

    def _replace(self, progress: EpochProgress) -> None:
        others = [*self._others, self._latest]
        self._others = [other for other in others if other.is_alive and other is not progress]
        self._latest = progress

    def _go_back(self, progress: EpochProgress) -> None:
        self._replace(progress)
        self._looks_beside += 1  # so that the next look shows another batch


def check_same(what: str, saved: str, current: str) -> None:
    if saved != current:
        raise ValueError(
            f"the state is from another {what}: it was saved with [{saved!s:.200}], and this "
            f"loader has [{current}]"
        )
