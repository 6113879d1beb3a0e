"""Gets and sets the states of the generators that an epoch's order and crops are drawn from."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch


class GlobalStates(NamedTuple):
    """Holds the states of the global generators as they come, since each batch takes them."""

    of_torch: bytes
    of_numpy: Any
    of_python: Any

    @classmethod
    def now(cls) -> "GlobalStates":
        return cls(
            torch.get_rng_state().numpy().tobytes(), np.random.get_state(), random.getstate()
        )

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "GlobalStates":
        version, words, gauss = saved["python"]
        of_python = version, tuple(words), gauss
        return cls(bytes.fromhex(saved["torch"]), tuple(saved["numpy"]), of_python)

    def saved(self) -> dict[str, Any]:
        (name, words, *rest), (version, python_words, gauss) = self.of_numpy, self.of_python
        return {
            "torch": self.of_torch.hex(),
            "numpy": [name, np.asarray(words).tolist(), *rest],
            "python": [version, list(python_words), gauss],
        }

    def restore(self) -> None:
        torch.set_rng_state(_as_tensor(self.of_torch))
        np.random.set_state(self.of_numpy)
        random.setstate(self.of_python)


class SamplerSnapshot(NamedTuple):
    """Holds all that an epoch's order can depend on, at one moment."""

    own: dict[str, Any]  # the states of the loader's samplers and generators
    shared: GlobalStates
    epochs: list[int | None]  # of the samplers that have `set_epoch`

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "SamplerSnapshot":
        return cls(saved["own"], GlobalStates.read(saved["global"]), saved["epochs"])

    def saved(self) -> dict[str, Any]:
        return {"own": self.own, "global": self.shared.saved(), "epochs": self.epochs}


class SamplerState:
    """Gets and sets the state of a loader's samplers and generators."""

    def __init__(self, loader: Any) -> None:
        found = [loader]
        for owner in found:  # the list grows, so that nested samplers are found too
            for inner in [getattr(owner, name, None) for name in ("batch_sampler", "sampler")]:
                if inner is not None and not any(inner is each for each in found):
                    found.append(inner)
        generators = [getattr(each, "generator", None) for each in found]
        self._generators = [each for each in generators if isinstance(each, torch.Generator)]
        self._by_epoch = [each for each in found[1:] if hasattr(each, "set_epoch")]
        self._stateful = [each for each in found[1:] if _has_state(each)]

    def epochs(self) -> list[int | None]:
        epochs = [getattr(each, "epoch", None) for each in self._by_epoch]
        return [int(epoch) if isinstance(epoch, int | np.integer) else None for epoch in epochs]

    def set_epochs(self, epochs: list[int | None]) -> None:
        for sampler, epoch in zip(self._by_epoch, epochs, strict=False):
            if epoch is not None:
                sampler.set_epoch(epoch)

    def own_states(self) -> dict[str, Any]:
        generators = self._own_generators()
        return {"generators": generators, "samplers": [s.state_dict() for s in self._stateful]}

    def _own_generators(self) -> list[str]:
        return [each.get_state().numpy().tobytes().hex() for each in self._generators]

    def generator_states(self) -> list[Any]:
        """Returns values that change with every draw from any of the generators."""
        return [self._own_generators(), GlobalStates.now().saved()]

    def set_own_states(self, generators: list[str], samplers: list[Any]) -> None:
        for generator, text in zip(self._generators, generators, strict=False):
            generator.set_state(_as_tensor(bytes.fromhex(text)))
        for sampler, state in zip(self._stateful, samplers, strict=False):
            sampler.load_state_dict(state)

    def snapshot(self) -> SamplerSnapshot:
        return SamplerSnapshot(self.own_states(), GlobalStates.now(), self.epochs())

    def restore(self, snapshot: SamplerSnapshot) -> None:
        self.set_own_states(**snapshot.own)
        snapshot.shared.restore()

    @contextmanager
    def rewound_to(self, snapshot: SamplerSnapshot) -> Iterator[None]:
        """Restores the snapshot, and at the end puts the global generators back for the model."""
        present = GlobalStates.now()
        try:
            self.restore(snapshot)
            yield
        finally:
            present.restore()


def _has_state(sampler: Any) -> bool:
    """Tells whether a sampler's state is needed, which `set_epoch` spares, and can be had."""
    if hasattr(sampler, "load_state_dict") and not hasattr(sampler, "set_epoch"):
        with suppress(Exception):
            sampler.state_dict()
            return True
    return False


def drawn_from(start: GlobalStates, batches: Iterator[Any]) -> Iterator[Any]:
    """Yields the batches of a sampler that draws as it goes, with global generators of its own.

    Those begin at `start`. At the end the program takes over each one that the sampler has used.
    """
    states, found = start, [None]
    while found:
        program = GlobalStates.now()
        try:
            states.restore()
            found = list(islice(batches, 1))
            states = GlobalStates.now()
        finally:
            program.restore()
        yield from found
    unused = start.saved()
    used = {name: state for name, state in states.saved().items() if state != unused[name]}
    GlobalStates.read(GlobalStates.now().saved() | used).restore()


def seed_of(state: bytes | str) -> int:
    """Returns the seed that a generator of torch with this state has started from."""
    state = bytes.fromhex(state) if isinstance(state, str) else state
    return torch.Generator().set_state(_as_tensor(state)).initial_seed()


def _as_tensor(state: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(state), dtype=torch.uint8)
