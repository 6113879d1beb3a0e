"""State: where a DataLoader is in its epoch. docs/formats.md describes the saved form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ofpipe._base import checks
from ofpipe._torch_loader.generators import GlobalStates, Snapshot

_FORMAT, _VERSION = "ofpipe.DataLoader", 2
# Version 1 drew its crops otherwise, so only its samples can be had again.
_NEW_IN_2 = dict.fromkeys(["first_draw", "seed", "workers", "program"]) | {"ahead": ()}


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
        if missing := [name for name in cls.__annotations__ if name not in saved]:
            raise ValueError(f"the state lacks {', '.join(missing)}")
        values = {name: saved[name] for name in cls.__annotations__}
        checks.integer("the state's batches", values["batches"], 0)
        for name, kind in ("start", Snapshot), ("first_draw", Snapshot), ("program", GlobalStates):
            values[name] = values[name] and kind.read(values[name])
        workers = values.pop("workers")
        return cls(**values, workers=workers and [e and GlobalStates.read(e) for e in workers])

    def between_epochs(self) -> "State":
        forgotten = {"start": None, "first_draw": None, "last": None, "program": None}
        return replace(self, **forgotten, batches=0, ahead=[])  # type: ignore[arg-type]

    def fitted_to(self, current: "State", ends_after: float | None) -> "State":
        """Gives the state for a loader whose own is `current`.

        Args:
            ends_after: For a trainer that counts an epoch as over with its last batch, or after
                so many, and would take the rest of it for the next epoch.
        """
        state = replace(self, samples=current.samples, length=current.length, rank=current.rank)
        if self.rank != current.rank:  # Lightning gives rank 0's state to all
            unknown: Any = self.workers and [None] * len(self.workers)
            state = replace(state, last=None, seed=None, workers=unknown, program=None)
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
