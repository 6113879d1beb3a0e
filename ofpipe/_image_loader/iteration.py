"""Iteration: hands one epoch's batches to the training loop."""

import os
import threading
import time
import weakref
from typing import Any

import torch

from ofpipe._base.errors import FailedTries, MachineError
from ofpipe._base.threads import PerProcess
from ofpipe._image_loader.epochs import Epochs
from ofpipe._image_loader.groups import GroupMaker, ReadyBatch
from ofpipe._image_loader.prefetch import Prefetcher
from ofpipe._image_loader.progress import Progress
from ofpipe._pipeline.slow_paths import NO_INDEX, PROGRESSIVE
from ofpipe._pipeline.turns import turn_given_up

_NOT_THE_BATCHS_FAULT = (MachineError, MemoryError, torch.OutOfMemoryError)
_SEED_CHECKS = (1, 3)  # after so many batches, so that a look does not count


class Iteration:
    """It begins at the first `next`, so an iterator that is never used costs nothing.

    After an error of a batch's own, the next call goes on with the next batch. After a fault of
    the machine or an interrupt, it makes the same batch again.
    """

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        self._lock = PerProcess(threading.Lock)
        self._begun: tuple[Progress, GroupMaker] | None = None
        self._prefetcher: Prefetcher | None = None
        self._position, self._process, self._last_return = 0, 0, 0.0
        self._tries = FailedTries()

    def __iter__(self) -> "Iteration":
        return self

    def __next__(self) -> Any:
        before = None
        try:
            with turn_given_up(), self._lock.get(), self._tries:
                called = time.perf_counter()
                progress, maker = self._begun or self._begin(called)
                before = self._position, progress.position, progress.batches
                return self._next_batch(progress, maker, called)
        except KeyboardInterrupt:
            if before:  # the batch may have been counted already
                self._position, progress.position, progress.batches = before
                self._prefetcher = None
            raise

    def _next_batch(self, progress: Progress, maker: GroupMaker, called: float) -> Any:
        epochs = self._epochs
        if os.getpid() != self._process:
            raise RuntimeError("this iteration began before a fork; start a new one in the child")
        if progress.batches:
            epochs.position.goes_on(progress)
        if progress.batches in _SEED_CHECKS:
            epochs.check_seed(progress)
        while delivery := self._next_delivery(progress, maker):
            # A batch of only bad samples is empty; just other ranks have a use for its step.
            if delivery.size or epochs.world_size > 1:
                epochs.runtime.streams.claim((delivery.items, delivery.inputs))
                self._count(delivery, called)
                progress.batches += 1
                return delivery.items
        epochs.position.finish(progress)
        raise StopIteration

    def _begin(self, now: float) -> tuple[Progress, GroupMaker]:
        with self._epochs.lock.get():
            progress, maker = self._epochs.begin()
            self._position, self._process, self._last_return = progress.position, os.getpid(), now
            progress.iterator = weakref.ref(self)
            # With no call between these two, a Ctrl-C cannot part them.
            progress.began_at = progress.position
            self._begun = progress, maker
        return self._begun

    def _next_delivery(self, progress: Progress, maker: GroupMaker) -> ReadyBatch | None:
        epochs = self._epochs
        # Held only here meanwhile, so that whatever cuts this call short starts a new one.
        prefetcher, self._prefetcher = self._prefetcher, None
        if prefetcher is None:
            steps = epochs.split.steps(maker.order, self._position)
            prefetcher = Prefetcher(maker, steps, epochs.prefetchers)
        if (made := prefetcher.next()) is None:
            epochs.runtime.buffers.shrink()
            return None
        step, outcome, idle_seconds = made
        if not isinstance(outcome, _NOT_THE_BATCHS_FAULT):
            self._prefetcher, self._position = prefetcher, step.end
        if isinstance(outcome, BaseException):
            try:
                raise outcome
            finally:
                del prefetcher, made, outcome  # the error's traceback holds this frame
        with epochs.lock.get():
            epochs.skipped.add(outcome.skipped)
            epochs.stats.idle_seconds += idle_seconds
        progress.position = step.end
        return outcome

    def _count(self, delivery: ReadyBatch, called: float) -> None:
        with self._epochs.lock.get():
            stats, now = self._epochs.stats, time.perf_counter()
            stats.images += delivery.size
            stats.batches += 1
            stats.wait_seconds += now - called
            stats.seconds += now - self._last_return
            self._last_return = now
            stats.read_seconds += delivery.seconds.get("read", 0)
            stats.decode_seconds += delivery.seconds.get("decode", 0)
            stats.augment_seconds += delivery.seconds.get("augment", 0)
            for name, seconds in delivery.step_seconds.items():
                stats.transform_seconds += seconds
                stats.python_steps[name] = stats.python_steps.get(name, 0) + seconds
            stats.fallback_images += len(delivery.fallbacks)
            slow = stats.slow_images
            for cause in delivery.fallbacks:
                slow[cause] = slow.get(cause, 0) + 1
            for cause, count in (NO_INDEX, delivery.unindexed), (PROGRESSIVE, delivery.progressive):
                if count:
                    slow[cause] = slow.get(cause, 0) + count
