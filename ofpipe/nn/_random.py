"""The random state of a module: a key, and how many draws it has used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info
from torch.utils.module_tracker import ModuleTracker

from ofpipe._base import ranks
from ofpipe._plan.draws import derive_key
from ofpipe.nn._module import DataModule

_TRACKER = ModuleTracker()


class RandomModule(DataModule):
    """Draws from `ofpipe._plan.draws`, with the key and counters that `_next_draws` hands out.

    The state is torch's "extra state" and no buffer, so casts and DistributedDataParallel leave
    it alone. It is an int64 tensor, which every checkpoint format can hold: version, key, whether
    there was no seed, position. docs/oneflow.md describes it; it must load in all later releases.
    """

    _newest_version = 1  # of the state

    def __init__(self, purpose: str, seed: int | Sequence[int] | None) -> None:
        """`purpose` keeps different modules with one seed independent, and must never change."""
        super().__init__()
        self._unseeded = seed is None
        seed = ranks.random_seed() if seed is None else seed
        self._key = derive_key(purpose, *([seed] if isinstance(seed, int) else seed)) >> 1
        self._position = 0

    def _next_draws(self, count: int) -> tuple[int, NDArray[np.int64]]:
        """The key and `count` fresh counters, for `uniforms` or `words`."""
        start = self._position
        self._position = start + count
        return self._key_here(), np.arange(start, start + count, dtype=np.int64)

    def _key_here(self) -> int:
        if _TRACKER.is_bw:
            raise RuntimeError(
                "a module of ofpipe.nn would draw anew in the backward pass, and so give wrong "
                "gradients: call it outside activation checkpointing"
            )
        key = self._key
        if self._unseeded:  # ranks often share torch.manual_seed, or one rank's checkpoint
            key = derive_key(key, "rank", ranks.rank_and_world_size()[0])
        # Workers start from copies of one module. Their seeds differ, also from epoch to epoch.
        if worker := get_worker_info():
            key = derive_key(key, "worker", worker.seed)
        return key

    def get_extra_state(self) -> torch.Tensor:
        numbers = [1, self._key, self._unseeded, self._position, *self._settings()]
        return torch.tensor(numbers, dtype=torch.int64, device="cpu")

    def set_extra_state(self, state: Any) -> None:
        subject = f"the state of {type(self).__name__}"
        if not isinstance(state, torch.Tensor) or (state.dtype, state.ndim) != (torch.int64, 1):
            raise ValueError(f"{subject} must be a 1-D int64 tensor, not {state!r:.100}")
        numbers = state.tolist()
        if numbers and numbers[0] > self._newest_version:
            raise ValueError(f"{subject} has format version {numbers[0]}: upgrade ofpipe")
        if not self._has_length(numbers) or min(numbers) < 0 or not numbers[0]:
            raise ValueError(f"{subject} is damaged or from another kind of module: {numbers}")
        self._take_settings(numbers)
        self._key, self._unseeded, self._position = numbers[1], bool(numbers[2]), numbers[3]

    def _settings(self) -> list[int]:
        """Stored after the position: whatever else gives it its meaning."""
        return []

    def _has_length(self, state: list[int]) -> bool:
        return len(state) == 4

    def _take_settings(self, state: list[int]) -> None:
        """Raises if the `_settings` in this state do not fit this module."""
