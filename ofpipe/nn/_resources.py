"""Gives modules their threads, buffers and open files, which copies of them leave out."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch.utils.data import get_worker_info

from ofpipe import _core
from ofpipe._base.errors import FailedTries
from ofpipe._base.host import default_thread_count, thread_count
from ofpipe._base.memory import BufferPool
from ofpipe._base.ranks import rank_and_world_size
from ofpipe._pipeline.runtime import Runtime, shared_runtime
from ofpipe.nn._module import DataModule

T = TypeVar("T")

_SPARE_BATCHES = 2  # a reader has no end, so no moment comes at which more could be freed


class _ResourceCache(dict[str, tuple[Hashable, Any]]):
    """Maps a resource's name to its key and value. It pickles as a plain, empty dict."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


class ThreadedModule(DataModule):
    """Takes `num_threads`, and makes its resources on first use."""

    _resource_cache: dict[str, tuple[Hashable, Any]] | None = None

    def _set_num_threads(self, num_threads: int | None) -> None:
        self._num_threads = None if num_threads is None else thread_count(num_threads)

    def _resource(self, name: str, make: Callable[[], T], key: Hashable = None) -> T:
        """Returns the resource of that name, which is made anew whenever `key` has changed."""
        if not isinstance(self._resource_cache, _ResourceCache):
            self._resource_cache = _ResourceCache()
        entry: tuple[Hashable, T] | None = self._resource_cache.get(name)
        if entry is None or entry[0] != key:
            entry = self._resource_cache[name] = key, make()
        return entry[1]

    def _pool_size(self) -> int:
        """Returns the number of background threads. A single one would gain nothing."""
        count = self._num_threads
        if count is None and get_worker_info():  # a DataLoader's workers share the CPUs already
            return 0
        if count is None:  # the ranks may start after the first call
            count = self._resource("default_threads", default_thread_count, rank_and_world_size())
        return count if count > 1 else 0

    def _shared_runtime(self, backend: str = "auto", device: str = "cpu") -> Runtime:
        """Returns the runtime that all modules with the same settings share."""
        settings = self._pool_size(), backend, device
        runtime = self._resource("runtime", lambda: shared_runtime(*settings), settings)
        runtime.buffers.keep(_SPARE_BATCHES)
        return runtime

    def _failed_tries(self) -> FailedTries:
        return self._resource("failed_tries", FailedTries)

    def _buffer_pool(self) -> BufferPool:
        return self._resource("buffers", lambda: BufferPool(_SPARE_BATCHES))

    def _engine_for(self, image: torch.Tensor) -> "_core.native.Engine | None":
        """Returns the core's engine, or None if torch has to work on such an image."""
        engine = self._shared_runtime().engine
        return engine.get() if engine and image.is_cpu and image.dtype == torch.uint8 else None
