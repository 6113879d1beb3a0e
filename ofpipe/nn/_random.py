"""Defines the random state of a module, and CoinFlip, which has little else."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info
from torch.utils.module_tracker import ModuleTracker

from ofpipe._backends.transfer import sent
from ofpipe._base import checks, ranks
from ofpipe._plan.draws import derive_key, uniforms
from ofpipe.nn import _arguments
from ofpipe.nn._module import DataModule, SourceModule, never_compiled

_TRACKER = ModuleTracker()


class RandomModule(DataModule):
    """Holds a key for `ofpipe._plan.draws`, and the position of its next draw.

    The state is torch's "extra state" and no buffer, so casts and DistributedDataParallel leave
    it alone. It is an int64 tensor, which every checkpoint format can hold: version, key, whether
    there was no seed, position. docs/oneflow.md describes it; it must load in all later releases.

    Args:
        purpose: Keeps different modules with one seed independent, and must never change.
    """

    def __init__(self, purpose: str, seed: int | Sequence[int] | None) -> None:
        super().__init__()
        self._unseeded = seed is None
        seed = ranks.random_seed() if seed is None else seed
        self._key = derive_key(purpose, *([seed] if isinstance(seed, int) else seed)) >> 1
        self._position = 0

    def get_extra_state(self) -> torch.Tensor:
        """Returns the random state, which `state_dict` stores."""
        numbers = [1, self._key, self._unseeded, self._position]
        return torch.tensor(numbers, dtype=torch.int64, device="cpu")

    def set_extra_state(self, state: Any) -> None:
        """Restores the random state for `load_state_dict`, or raises if it does not fit."""
        _, self._key, unseeded, self._position = self._checked_state(state, 1, [4])
        self._unseeded = bool(unseeded)

    def _checked_state(self, state: Any, newest_version: int, lengths: Container[int]) -> list[int]:
        subject = f"the state of {type(self).__name__}"
        if not isinstance(state, torch.Tensor) or (state.dtype, state.ndim) != (torch.int64, 1):
            raise ValueError(f"{subject} must be a 1-D int64 tensor, not {state!r:.100}")
        numbers = state.tolist()
        if numbers and numbers[0] > newest_version:
            raise ValueError(f"{subject} has format version {numbers[0]}: upgrade ofpipe")
        if len(numbers) not in lengths or min(numbers) < 0 or not numbers[0]:
            raise ValueError(f"{subject} is damaged or from another kind of module: {numbers}")
        return numbers


def local_key(key: int, is_unseeded: bool) -> int:
    """Returns the key that a module draws with on this rank and in this DataLoader worker."""
    if _TRACKER.is_bw:
        raise RuntimeError(
            "a module of ofpipe.nn would draw anew in the backward pass, and so give wrong "
            "gradients: call it outside activation checkpointing"
        )
    if is_unseeded:  # ranks often share torch.manual_seed, or one rank's checkpoint
        key = derive_key(key, "rank", ranks.rank_and_world_size()[0])
    # Workers start from copies of one module. Their seeds differ, also from epoch to epoch.
    if worker := get_worker_info():
        key = derive_key(key, "worker", worker.seed)
    return key


class CoinFlip(RandomModule, SourceModule):
    """Returns int8 `(batch_size,)` at each call, with 1 at the given `probability` and else 0.

    Args:
        random_seed: Fixes the flips. None draws a seed from torch's generator.
        device: Receives the result.
        placement: Must be None, as must `sbp`, since there are no global tensors.

    Example:
        flips = ofpipe.nn.CoinFlip(batch_size=8)()
    """

    def __init__(
        self,
        batch_size: int = 1,
        random_seed: int | None = None,
        probability: float = 0.5,
        device: torch.device | str | None = None,
        placement: None = None,
        sbp: None = None,
    ) -> None:
        _arguments.refuse_placement(placement, sbp)
        seed = _arguments.optional_seed("random_seed", random_seed)
        super().__init__("coin", seed)
        self.seed, self.has_seed = -1 if seed is None else seed, seed is not None
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        self.probability = checks.probability("probability", probability)
        self._device = torch.device("cpu" if device is None else device)

    @property
    def device(self) -> torch.device:
        """Tells which device receives the result."""
        return self._device

    @never_compiled
    def forward(self) -> torch.Tensor:
        """Returns the next flips."""
        counters = np.arange(self._position, self._position + self.batch_size)
        self._position += self.batch_size
        flips = uniforms(local_key(self._key, self._unseeded), counters, 1)[0] < self.probability
        return sent(torch.from_numpy(flips.astype(np.int8)), self._device)
