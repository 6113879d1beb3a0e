"""Hands one epoch's batches to the training loop."""

import os
import threading
import time
import weakref
from collections import deque
from typing import Any

import torch

from ofpipe._base.errors import FailedTries, MachineError
from ofpipe._base.threads import PerProcess
from ofpipe._image_loader.epochs import Epochs
from ofpipe._image_loader.groups import GroupLoader, LoadingGroups, ReadyBatch
from ofpipe._image_loader.progress import EpochProgress
from ofpipe._pipeline.turns import turn_given_up
from ofpipe._plan.split import BatchPlan

_NOT_THE_BATCHS_FAULT = (MachineError, MemoryError, torch.OutOfMemoryError)
_SEED_CHECKS = (1, 3)  # after so many batches, so that a look does not count

_Outcomes = deque[tuple[BatchPlan, ReadyBatch | BaseException]]


class BatchIterator:
    """Gives an epoch's batches. It begins at the first `next`, so an unused one costs nothing.

    After an error of a batch's own, the next call goes on with the next batch. After a fault of
    the machine or an interrupt, it makes the same batch again.
    """

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        self._lock = PerProcess(threading.Lock)
        self._begun: tuple[EpochProgress, GroupLoader] | None = None
        # The groups in the making, the batches that are done, and a hold on spare buffers.
        self._work: tuple[LoadingGroups, _Outcomes, object] | None = None
        self._position, self._process, self._last_return = 0, 0, 0.0
        self._tries = FailedTries()

    def __iter__(self) -> "BatchIterator":
        return self

    def __next__(self) -> Any:
        before = None
        try:
            with turn_given_up(), self._lock.get(), self._tries:
                called = time.perf_counter()
                progress, loader = self._begun or self._begin(called)
                before = self._position, progress.position, progress.batches
                return self._next_items(progress, loader, called)
        except KeyboardInterrupt:
            if before:  # the batch may have been counted already
                self._position, progress.position, progress.batches = before
                self._work = None
            raise

    def _begin(self, now: float) -> tuple[EpochProgress, GroupLoader]:
        with self._epochs.lock.get():
            progress, loader = self._epochs.begin()
            self._position, self._process, self._last_return = progress.position, os.getpid(), now
            progress.iterator = weakref.ref(self)
            # With no call between these two, a Ctrl-C cannot part them.
            progress.began_at = progress.position
            self._begun = progress, loader
        return self._begun

    def _next_items(self, progress: EpochProgress, loader: GroupLoader, called: float) -> Any:
        epochs = self._epochs
        if os.getpid() != self._process:
            raise RuntimeError("this iteration began before a fork; start a new one in the child")
        if progress.batches:
            epochs.tracker.goes_on(progress)
        if progress.batches in _SEED_CHECKS:
            epochs.check_seed(progress)
        while (outcome := self._next_outcome(loader)) is not None:
            if isinstance(outcome, BaseException):
                try:
                    raise outcome
                finally:
                    del outcome  # the error's traceback holds this frame
            with epochs.lock.get():
                epochs.skipped.add(outcome.skipped)
            progress.position = self._position
            # A batch of only bad samples is empty. It is needed only to keep ranks in step.
            if outcome.size or epochs.world_size > 1:
                epochs.runtime.streams.claim((outcome.items, outcome.inputs))
                self._count(outcome, called)
                progress.batches += 1
                return outcome.items
        epochs.tracker.finish(progress)
        raise StopIteration

    def _next_outcome(self, loader: GroupLoader) -> ReadyBatch | BaseException | None:
        """Returns the next batch or its error, or None at the end of the epoch."""
        epochs = self._epochs
        # Only this call holds the work meanwhile, so whatever cuts it short calls the work off.
        work, self._work = self._work, None
        if work is None:
            plans = epochs.split.plans(loader.order, self._position)
            work = loader.start(plans, epochs.prefetchers), deque(), loader.enlarge_pool()
        groups, outcomes, _ = work
        if not outcomes:
            if not (taken := groups.take()):
                epochs.runtime.buffers.shrink()
                return None
            group, task = taken
            results = [task.error] * len(group.plans) if task.error else task.result()
            outcomes.extend(zip(group.plans, results, strict=True))
            with epochs.lock.get():
                epochs.stats.idle_seconds += groups.idle_seconds
        plan, outcome = outcomes.popleft()
        if not isinstance(outcome, _NOT_THE_BATCHS_FAULT):
            self._work, self._position = work, plan.end
        return outcome

    def _count(self, batch: ReadyBatch, called: float) -> None:
        with self._epochs.lock.get():
            stats, now = self._epochs.stats, time.perf_counter()
            stats.images += batch.size
            stats.batches += 1
            stats.wait_seconds += now - called
            stats.seconds += now - self._last_return
            self._last_return = now
            stats.read_seconds += batch.seconds.get("read", 0)
            stats.decode_seconds += batch.seconds.get("decode", 0)
            stats.augment_seconds += batch.seconds.get("augment", 0)
            for name, seconds in batch.step_seconds.items():
                stats.transform_seconds += seconds
                stats.python_steps[name] = stats.python_steps.get(name, 0) + seconds
            stats.fallback_images += batch.fallback_count
            for cause, count in batch.slow_images:
                stats.slow_images[cause] = stats.slow_images.get(cause, 0) + count
