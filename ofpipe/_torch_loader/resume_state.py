"""Saves and reads a DataLoader's position in its epoch. docs/formats.md describes the format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ofpipe._base import checks
from ofpipe._torch_loader.generators import GlobalStates, SamplerSnapshot, seed_of
from ofpipe._torch_loader.stream_digest import StreamDigest

_FORMAT, _VERSION = "ofpipe.DataLoader", 2
# Version 1 drew its crops otherwise, so only its samples can be had again.
_NEW_IN_2 = dict.fromkeys(["first_draw", "seed", "workers", "program"]) | {"ahead": ()}
_OPTIONAL = {"seen": None, "is_borrowed": False}  # which serve only for checks
_NESTED = {"start": SamplerSnapshot, "first_draw": SamplerSnapshot, "program": GlobalStates}


@dataclass(frozen=True)
class ResumeState:
    """Holds what a state_dict says. Between epochs it has no `start`."""

    samples: int | None  # of the dataset
    length: int | None  # of an epoch, in batches
    rank: int
    generators: list[str]  # as they are now
    samplers: list[Any]  # the states of those that have one, as they are now
    start: SamplerSnapshot | None = None  # when the sampler was asked for an iterator
    first_draw: SamplerSnapshot | None = None  # when that was asked for its first batch
    batches: int = 0  # from the epoch's start, that have all been handed over
    last: int | None = None  # the digest of the last of those
    ahead: list[int] = field(default_factory=list)  # later ones that came out of order
    seed: int | None = None  # that the workers were started with
    workers: list[GlobalStates | None] | None = None  # of each worker; None where it is unknown
    program: GlobalStates | None = None  # without workers, the crops are drawn from these
    seen: StreamDigest | None = None  # of an iterable dataset's batches
    is_borrowed: bool = False  # from a rank with other seeds, so its draws are not this rank's

    def saved(self) -> dict[str, Any]:
        """Returns plain values, so that `torch.load` takes them with `weights_only`."""
        values: dict[str, Any] = {"format": _FORMAT, "version": _VERSION, **vars(self)}
        for name in _NESTED:
            values[name] = values[name] and values[name].saved()
        values["seen"] = self.seen and list(self.seen)
        if self.workers:
            values["workers"] = [each.saved() if each else None for each in self.workers]
        return values

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "ResumeState":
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
        for name, kind in _NESTED.items():
            values[name] = values[name] and kind.read(values[name])  # type: ignore[attr-defined]
        values["seen"] = values["seen"] and StreamDigest(*values["seen"])
        workers = values.pop("workers")
        return cls(**values, workers=workers and [e and GlobalStates.read(e) for e in workers])

    def between_epochs(self) -> "ResumeState":
        """Returns the state without its position in an epoch."""
        forgotten: Any = dict.fromkeys(["start", "first_draw", "last", "program", "seen"])
        return replace(self, **forgotten, batches=0, ahead=[], is_borrowed=False)

    def _on_other_rank(self, current: "ResumeState") -> "ResumeState":
        """Keeps only what holds on another rank too, such as generators with the same seed."""
        pairs = zip(self.generators, current.generators, strict=False)
        generators = [saved if seed_of(saved) == seed_of(own) else own for saved, own in pairs]
        seed = seed_of(self.start.shared.of_torch) if self.start else torch.initial_seed()
        is_borrowed = generators != self.generators or seed != torch.initial_seed()
        unknown: Any = dict.fromkeys(["last", "seed", "program", "seen"])
        unknown["workers"] = self.workers and [None] * len(self.workers)
        return replace(self, **unknown, generators=generators, is_borrowed=is_borrowed)

    def fitted_to(self, current: "ResumeState", ends_after: float | None) -> "ResumeState":
        """Adapts the state to a loader whose own is `current`, or raises if it does not fit.

        Args:
            ends_after: A trainer counts an epoch as over after this many batches, or with its
                last one. It would take any rest of that epoch for the next.
        """
        state = replace(self, samples=current.samples, length=current.length, rank=current.rank)
        if self.rank != current.rank:  # Lightning gives rank 0's state to all
            state = state._on_other_rank(current)
        fits = (self.samples, self.length) == (current.samples, current.length)
        is_over = self.batches == self.length
        if not self.start or (ends_after is not None and (is_over or self.batches >= ends_after)):
            return state.between_epochs()
        if is_over and not fits and current.length is not None:  # nothing of it is left
            return replace(state, batches=current.length, last=None)
        if not fits:
            raise ValueError(
                f"the state is from within an epoch of {self.samples} samples in {self.length} "
                f"batches, but this loader has {current.samples} in {current.length}: keep the "
                "dataset, batch size and number of ranks"
            )
        return state
