"""Threads, buffers and open files: made on first use, and left out of a module's copies."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from ofpipe import _core
from ofpipe._base.host import default_thread_count, thread_count
from ofpipe._base.memory import BufferPool
from ofpipe._base.ranks import rank_and_world_size
from ofpipe._pipeline.runtime import Runtime, shared_runtime

T = TypeVar("T")

_SPARE_BATCHES = 2  # a reader has no end, so no moment comes at which more could be freed


class Transient(Generic[T]):
    """Holds a value for as long as it is asked for with the same key. A copy starts empty."""

    def __init__(self) -> None:
        self._held: tuple[Hashable, T] | None = None

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        held = self._held
        if held is None or held[0] != key:
            held = self._held = key, make()
        return held[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class Threads:
    """The `num_threads` of a module, and the runtime that it shares with all that have as many."""

    def __init__(self, num_threads: int | None) -> None:
        self._wanted = None if num_threads is None else thread_count(num_threads)
        self._default: Transient[int] = Transient()
        self._runtime: Transient[Runtime] = Transient()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Threads(state["_wanted"])))  # earlier releases had other members

    def count(self) -> int:
        """The size of the pool. A pool of one would only keep the caller waiting, so that is 0."""
        count = self._wanted
        if count is None and get_worker_info():  # a DataLoader's workers share the CPUs already
            return 0
        if count is None:  # the ranks may start after the first call
            count = self._default.get(rank_and_world_size(), default_thread_count)
        return count if count > 1 else 0

    def runtime(self, backend: str = "auto", device: str = "cpu") -> Runtime:
        key = self.count(), backend, device
        return self._runtime.get(key, lambda: _runtime_for(*key))


def _runtime_for(threads: int, backend: str, device: str) -> Runtime:
    runtime = shared_runtime(threads, backend, device)
    runtime.buffers.keep(_SPARE_BATCHES)
    return runtime


class PixelWork:
    """What a module needs to hand decoded images to the core."""

    def __init__(self, num_threads: int | None) -> None:
        self._threads = Threads(num_threads)
        self.buffers = BufferPool(_SPARE_BATCHES)

    def engine_for(self, image: torch.Tensor) -> "_core.native.Engine | None":
        """None where torch has to do the work."""
        engine = self._threads.runtime().engine
        return engine.get() if engine and image.is_cpu and image.dtype == torch.uint8 else None


def host_arrays(images: list[torch.Tensor] | torch.Tensor) -> list[NDArray[np.uint8]]:
    if isinstance(images, torch.Tensor):
        return list(images.contiguous().numpy())
    return [image.contiguous().numpy() for image in images]
