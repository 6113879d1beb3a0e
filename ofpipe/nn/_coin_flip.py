"""CoinFlip: which images to mirror."""

import numpy as np
import torch

from ofpipe._backends.transfer import sent
from ofpipe._base import checks
from ofpipe._plan.draws import uniforms
from ofpipe.nn import _arguments
from ofpipe.nn._module import SourceModule, never_compiled
from ofpipe.nn._random import RandomModule


class CoinFlip(RandomModule, SourceModule):
    """Each call returns int8 `(batch_size,)`, with 1 at the given probability and else 0.

    A `random_seed` of None draws one from torch's generator.

    Args:
        device: Where the result goes.
        placement, sbp: Must be None, since there are no global tensors.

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
        return self._device

    @never_compiled
    def forward(self) -> torch.Tensor:
        flips = uniforms(*self._next_draws(self.batch_size), 1)[0] < self.probability
        return sent(torch.from_numpy(flips.astype(np.int8)), self._device)
