"""Order: one epoch's batches from a user's sampler, and what it takes to draw them again."""

import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from ofpipe._base import checks
from ofpipe._base.errors import warn
from ofpipe._plan.draws import derive_key

_FORMAT, _VERSION = "ofpipe.DataLoader", 1


def digest(indices: Any) -> int:
    return derive_key(repr(indices)) >> 1


@dataclass(frozen=True)
class State:
    """In plain values, so that `torch.load` takes it with `weights_only`."""

    samples: int | None  # of the dataset
    length: int | None  # of an epoch, in batches
    rank: int
    generators: list[str]  # as they are now
    samplers: list[Any]  # the states of those that have one, as they are now
    start: dict[str, Any] | None = None  # all that the order follows from; None between epochs
    seed: int = 0  # of the crops
    batches: int = 0  # that have been handed over
    last: int | None = None  # the digest of the last of those

    def saved(self) -> dict[str, Any]:
        return {"format": _FORMAT, "version": _VERSION, **asdict(self)}

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "State":
        names = [each.name for each in fields(cls)]
        if not isinstance(saved, Mapping) or saved.get("format") != _FORMAT:
            raise ValueError(f"this is not the state of an ofpipe.DataLoader: {saved!r:.200}")
        if saved.get("version") != _VERSION:
            raise ValueError(
                f"the state has version {saved.get('version')!r:.80}, and this ofpipe reads "
                f"{_VERSION}: upgrade ofpipe"
            )
        if missing := [name for name in names if name not in saved]:
            raise ValueError(f"the state lacks {', '.join(missing)}")
        state = cls(**{name: saved[name] for name in names})
        checks.integer("the state's batches", state.batches, 0)
        return state

    def fitted_to(self, current: "State", ends_after: float | None) -> "State":
        """For a loader whose own state is `current`.

        Args:
            ends_after: For a trainer that counts an epoch as over with its last batch, or after
                so many, and would take the rest of it for the next epoch.
        """
        found, wanted = (self.samples, self.length), (current.samples, current.length)
        is_over = self.batches == self.length
        if not self.start or (ends_after is not None and (is_over or self.batches >= ends_after)):
            return replace(current, generators=self.generators, samplers=self.samplers)
        if is_over and found != wanted and current.length is not None:  # nothing of it is left
            return replace(current, start=self.start, batches=current.length)
        if found != wanted:
            raise ValueError(
                "the state is from within an epoch of {} samples in {} batches, but this loader "
                "has {} in {}: keep the dataset, batch size and number of ranks".format(
                    *found, *wanted
                )
            )
        if self.rank != current.rank:  # Lightning gives rank 0's state to all
            return replace(self, rank=current.rank, last=None)
        return self


class Drawers:
    """All that a loader's order can depend on."""

    def __init__(self, loader: Any) -> None:
        found = [loader]
        for owner in found:  # which grows
            for inner in [getattr(owner, name, None) for name in ("batch_sampler", "sampler")]:
                if inner is not None and not any(inner is each for each in found):
                    found.append(inner)
        generators = [getattr(each, "generator", None) for each in found]
        self._generators = [each for each in generators if isinstance(each, torch.Generator)]
        self._by_epoch = [each for each in found[1:] if hasattr(each, "set_epoch")]
        self._stateful = [
            each
            for each in found[1:]
            if hasattr(each, "load_state_dict") and not hasattr(each, "set_epoch")
        ]

    def epochs(self) -> list[int | None]:
        epochs = [getattr(each, "epoch", None) for each in self._by_epoch]
        return [int(epoch) if isinstance(epoch, int | np.integer) else None for epoch in epochs]

    def set_epochs(self, epochs: list[int | None]) -> None:
        for sampler, epoch in zip(self._by_epoch, epochs, strict=False):
            if epoch is not None:
                sampler.set_epoch(epoch)

    def own_states(self) -> dict[str, Any]:
        return {
            "generators": [_as_text(each.get_state()) for each in self._generators],
            "samplers": [each.state_dict() for each in self._stateful],
        }

    def set_own_states(self, generators: list[str], samplers: list[Any]) -> None:
        for generator, text in zip(self._generators, generators, strict=False):
            generator.set_state(_as_tensor(text))
        for sampler, state in zip(self._stateful, samplers, strict=False):
            sampler.load_state_dict(state)

    def snapshot(self) -> dict[str, Any]:
        return {"own": self.own_states(), "global": _global_states(), "epochs": self.epochs()}

    @contextmanager
    def as_at(self, snapshot: Mapping[str, Any]) -> Iterator[None]:
        """Afterwards the global generators, which the model draws from too, are as before."""
        present = _global_states()
        self.set_own_states(**snapshot["own"])
        _set_global_states(snapshot["global"])
        try:
            yield
        finally:
            _set_global_states(present)


def _as_text(state: torch.Tensor) -> str:
    return state.numpy().tobytes().hex()


def _as_tensor(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8)


def _global_states() -> dict[str, Any]:
    name, words, *rest = np.random.get_state()
    version, python_words, gauss = random.getstate()
    return {
        "torch": _as_text(torch.get_rng_state()),
        "numpy": [name, np.asarray(words).tolist(), *rest],
        "python": [version, list(python_words), gauss],
    }


def _set_global_states(states: Mapping[str, Any]) -> None:
    torch.set_rng_state(_as_tensor(states["torch"]))
    np.random.set_state(tuple(states["numpy"]))
    version, python_words, gauss = states["python"]
    random.setstate((version, tuple(python_words), gauss))


class Order:
    """Gives the items of `begin()`, after those that `state` has seen, and keeps the new state.

    Args:
        has_indices: Else the items are an IterableDataset's batches.
    """

    def __init__(
        self, begin: Callable[[], Iterator[Any]], drawers: Drawers, state: State, has_indices: bool
    ) -> None:
        self._begin, self._drawers, self._has_indices = begin, drawers, has_indices
        self._state, self._handed_over = state, 0
        self._drawn: deque[Any] = deque()  # and not handed over yet
        self._last: Any = None
        self.skipped_samples = 0

    def __iter__(self) -> Iterator[Any]:
        """Draws nothing before the first `next`, since torch's loader asks for it twice."""
        yield from self.begun()

    def begun(self) -> Iterator[Any]:
        return map(self._noted, self._resumed() if self._state.start else self._fresh())

    def _noted(self, item: Any) -> Any:
        if self._has_indices:
            self._drawn.append(item)
        return item

    def _fresh(self) -> Iterator[Any]:
        self._state = replace(self._state, start=self._drawers.snapshot())
        return self._begin()

    def _resumed(self) -> Iterator[Any]:
        state, last = self._state, None
        assert state.start
        with self._drawers.as_at(state.start):
            items = self._begin()
            for last in islice(items, state.batches):
                self.skipped_samples += len(last) if isinstance(last, list) else 1
            following = list(islice(items, 0 if state.batches else 1))  # it draws at the first
        if state.last is not None and digest(last) != state.last:
            warn(
                "the sampler does not give the order of the saved epoch again, so the rest of "
                "this epoch repeats some samples and lacks others"
            )
        return chain(following, items)

    def hand_over(self) -> None:
        self._last = self._drawn.popleft() if self._drawn else None
        self._handed_over += 1

    def state(self) -> State:
        state = replace(self._state, batches=self._state.batches + self._handed_over)
        if self._handed_over and self._has_indices:
            return replace(state, last=digest(self._last))
        return state
