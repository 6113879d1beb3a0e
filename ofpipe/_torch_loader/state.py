"""State: where a DataLoader is in its epoch. docs/formats.md describes the saved form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ofpipe._base import checks
from ofpipe._torch_loader.generators import GlobalStates, Snapshot, seed_of
from ofpipe._torch_loader.seen import Seen

_FORMAT, _VERSION = "ofpipe.DataLoader", 2
# Version 1 drew its crops otherwise, so only its samples can be had again.
_NEW_IN_2 = dict.fromkeys(["first_draw", "seed", "workers", "program"]) | {"ahead": ()}
_OPTIONAL = {"seen": None, "is_borrowed": False}  # which serve only for checks


@dataclass(frozen=True)
class State:
    samples: int | None  # of the dataset
    length: int | None  # of an epoch, in batches
    rank: int
    generators: list[str]  # as they are now
    samplers: list[Any]  # the states of those that have one, as they are now
    start: Snapshot | None = None  # when the sampler was asked for an iterator; None between epochs
    first_draw: Snapshot | None = None  # when that was asked for its first batch
    batches: int = 0  # from the epoch's start, that have all been handed over
    last: int | None = None  # the digest of the last of those
    ahead: list[int] = field(default_factory=list)  # later ones that came out of order
    seed: int | None = None  # that the workers were started with
    workers: list[GlobalStates | None] | None = None  # of each worker; None where it is unknown
    program: GlobalStates | None = None  # without workers, the crops are drawn from these
    seen: Seen | None = None  # of an iterable dataset's batches
    is_borrowed: bool = False  # from a rank with other seeds, so its draws are not this rank's

    def saved(self) -> dict[str, Any]:
        """Gives plain values, so that `torch.load` takes them with `weights_only`."""

        def plain(value: Any) -> Any:
            return value and value.saved()

        snapshots = {
            name: plain(getattr(self, name)) for name in ("start", "first_draw", "program")
        }
        workers = self.workers and list(map(plain, self.workers))
        return {
            "format": _FORMAT,
            "version": _VERSION,
            **vars(self),
            **snapshots,
            "workers": workers,
            "seen": self.seen and list(self.seen),
        }

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "State":
        if not isinstance(saved, Mapping) or saved.get("format") != _FORMAT:
            raise ValueError(f"this is not the state of an ofpipe.DataLoader: {saved!r:.200}")
        if saved.get("version") == 1:
            saved = {**saved, **_NEW_IN_2}
        elif saved.get("version") != _VERSION:
            raise ValueError(
                f"the state has version {saved.get('version')!r:.80}, and this ofpipe reads up to "
                f"{_VERSION}: upgrade ofpipe"
            )
        saved = {**_OPTIONAL, **saved}
        if missing := [name for name in cls.__annotations__ if name not in saved]:
            raise ValueError(f"the state lacks {', '.join(missing)}")
        values = {name: saved[name] for name in cls.__annotations__}
        checks.integer("the state's batches", values["batches"], 0)
        for name, kind in ("start", Snapshot), ("first_draw", Snapshot), ("program", GlobalStates):
            values[name] = values[name] and kind.read(values[name])
        values["seen"] = values["seen"] and Seen(*values["seen"])
        workers = values.pop("workers")
        return cls(**values, workers=workers and [e and GlobalStates.read(e) for e in workers])

    def between_epochs(self) -> "State":
        forgotten = dict.fromkeys(["start", "first_draw", "last", "program", "seen"])
        return replace(self, **forgotten, batches=0, ahead=[], is_borrowed=False)  # type: ignore[arg-type]

    def _on_other_rank(self, current: "State") -> "State":
        """Another rank's generators stand in for those of this one that have the same seed."""
        pairs = zip(self.generators, current.generators, strict=False)
        generators = [saved if seed_of(saved) == seed_of(own) else own for saved, own in pairs]
        seed = seed_of(self.start.shared.of_torch) if self.start else torch.initial_seed()
        is_borrowed = generators != self.generators or seed != torch.initial_seed()
        unknown: Any = dict.fromkeys(["last", "seed", "program", "seen"])
        unknown["workers"] = self.workers and [None] * len(self.workers)
        return replace(self, **unknown, generators=generators, is_borrowed=is_borrowed)

    def fitted_to(self, current: "State", ends_after: float | None) -> "State":
        """Gives the state for a loader whose own is `current`.

        Args:
            ends_after: For a trainer that counts an epoch as over with its last batch, or after
                so many, and would take the rest of it for the next epoch.
        """
        state = replace(self, samples=current.samples, length=current.length, rank=current.rank)
        if self.rank != current.rank:  # Lightning gives rank 0's state to all
            state = state._on_other_rank(current)
        found, wanted = (self.samples, self.length), (current.samples, current.length)
        is_over = self.batches == self.length
        if not self.start or (ends_after is not None and (is_over or self.batches >= ends_after)):
            return state.between_epochs()
        if is_over and found != wanted and current.length is not None:  # nothing of it is left
            return replace(state, batches=current.length, last=None)
        if found != wanted:
            raise ValueError(
                "the state is from within an epoch of {} samples in {} batches, but this loader "
                "has {} in {}: keep the dataset, batch size and number of ranks".format(
                    *found, *wanted
                )
            )
        return state
