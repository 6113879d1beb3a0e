"""Threads: where torch's loader would have worker processes."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.pin_memory import pin_memory

from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import Workers
from ofpipe._data_loader.batches import BatchMaker, Made, Request
from ofpipe._data_loader.pinning import PinnedPool
from ofpipe._data_loader.understanding import Understanding
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.transforms import call_seeded

# Small batches need to be several at once, or most threads would have no image.
_IMAGES_PER_THREAD, _MOST_BATCHES = 4, 16
# Large ones too, with many threads, since one thread plans and collates each. Past a few, the GIL
# is the limit.
_THREADS_PER_BATCH, _MOST_LARGE_BATCHES = 4, 4


@dataclass(frozen=True)
class WorkerOptions:
    """Those arguments of torch's loader that a trainer must not see, or it would fork."""

    num_workers: int = 0
    prefetch_factor: int | None = None
    persistent_workers: bool = False
    timeout: float = 0
    multiprocessing_context: Any = None


class Threads:
    def __init__(self, options: WorkerOptions, batch_size: int, collates: bool = False) -> None:
        """With `collates`, a function of the user's copies each batch, which outlasts decoding."""
        self.options, self.collates, count = options, collates, options.num_workers
        if_small = min(-(-_IMAGES_PER_THREAD * count // batch_size), _MOST_BATCHES)
        if_large = min(count // _THREADS_PER_BATCH, _MOST_LARGE_BATCHES)
        if collates:
            if_large = min(count, _MOST_BATCHES)
        self.depth = max(options.prefetch_factor or 1, if_small, if_large) if count else 0
        self.batches = Workers(self.depth)

    @cached_property
    def runtime(self) -> Runtime:
        runtime = Runtime(self.options.num_workers)
        runtime.buffers.keep(3 * (self.depth + 2))
        return runtime

    @cached_property
    def pinning_runtime(self) -> Runtime:
        runtime = Runtime(self.options.num_workers)
        runtime.buffers = PinnedPool()
        return runtime


class Jobs:
    """One epoch's batches in the making. Work stops when this is dropped."""

    def __init__(
        self,
        understanding: Understanding,
        threads: Threads,
        collate_fn: Callable[[Any], Any],
        pins: bool,
    ) -> None:
        self.depth, self._threads, self._process = threads.depth, threads, os.getpid()
        cancelled = threading.Event()
        weakref.finalize(self, _cancel, self._process, cancelled)
        device = torch.accelerator.current_device_index() if pins and _can_pin() else None
        in_place = device is not None and collate_fn is default_collate  # others copy anyway
        runtime = threads.pinning_runtime if in_place else threads.runtime
        maker = BatchMaker(understanding, runtime)
        self._make = partial(_make, maker, runtime.buffers, collate_fn, device, cancelled)

    def start(self, request: Request) -> Future[Made]:
        return self._threads.batches.submit(partial(self._make, request))

    def wait(self, job: Future[Made]) -> None:
        if os.getpid() != self._process:
            raise RuntimeError("this iteration began before a fork; start a new one in the child")
        timeout, began = self._threads.options.timeout, time.monotonic()
        while not job.done():
            if timeout and time.monotonic() - began > timeout:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            wait([job], timeout=0.1)


def _can_pin() -> bool:
    accelerator = torch.accelerator.is_available() and torch.accelerator.current_accelerator()
    return bool(accelerator and accelerator.type != "mps")


def _make(
    maker: BatchMaker,
    buffers: BufferPool,
    collate_fn: Callable[[Any], Any],
    pinning_device: int | None,
    cancelled: threading.Event,
    request: Request,
) -> Made:
    if pinning_device is not None:
        torch.accelerator.set_device_index(pinning_device)  # or each rank would also open GPU 0
    made = maker.make(request, cancelled)
    if isinstance(buffers, PinnedPool) and made.images is not None:
        made.images = buffers.adopted(made.images)
    if collate_fn is default_collate:
        batch = made.collate(collate_fn)
    else:
        batch = call_seeded("collate_fn", made.collate, request.seed("collate"), collate_fn)
    if pinning_device is not None:
        batch = pin_memory(batch)
    made.collated = collate_fn, batch
    return made


def _cancel(process: int, cancelled: threading.Event) -> None:
    if os.getpid() == process:  # in a forked child its lock may be held for good
        cancelled.set()
