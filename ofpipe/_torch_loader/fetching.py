"""Makes each batch of one of torch's iterators with deferred images, and sends it on its way."""

import pickle
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import torch

from ofpipe._base.memory import BufferPool
from ofpipe._deferred import images, tensors
from ofpipe._deferred.exits import ImageCounts
from ofpipe._deferred.patches import patches
from ofpipe._deferred.pillow_trial import trial_result
from ofpipe._deferred.scope import Scope, current
from ofpipe._sources.content_index import ContentIndex
from ofpipe._sources.index_folder import chosen_folder
from ofpipe._torch_loader import blocks
from ofpipe._torch_loader.batch_pickling import CallOnArrival, pickled
from ofpipe._torch_loader.generators import GlobalStates
from ofpipe._torch_loader.heap import WorkerHeap
from ofpipe._torch_loader.stats import DataLoaderStats

Fetch = Callable[[Any], Any]

_LEAST_POOLED = 1 << 20  # malloc reuses smaller memory by itself
_POOLED_BUFFERS = 32
# Without workers, patching takes as long as a small batch of tensors. So after two batches
# without an image, only one in so many is patched, until one of those has an image.
_PATCHING_PERIOD = 32

_link_numbers = count()
_links: "weakref.WeakValueDictionary[int, WorkerLink]" = weakref.WeakValueDictionary()


class BatchRequest(NamedTuple):
    """Numbers a batch's indices. ofpipe's own DataLoader gives torch these in their place."""

    number: int
    indices: Any


FILLER = BatchRequest(-1, None)  # it only takes a worker's turn


@dataclass(slots=True)
class BatchOrigin:
    """Tells which request a batch is for, and has its worker's generators as pickles."""

    number: int
    worker: int = 0
    generators: bytes | None = None  # after the batch
    at_start: bytes | None = None  # of the epoch, with a worker's first batch


class BatchReply(NamedTuple):
    """Answers a request. It is a tuple, so that torch pins the batch in it."""

    batch: Any
    origin: BatchOrigin


class WorkerLink:
    """Joins one of torch's iterators with its workers, each of which has a copy of this."""

    def __init__(self, stats: DataLoaderStats, has_workers: bool) -> None:
        self.stats, self._has_workers = stats, has_workers
        self.generators: Sequence[GlobalStates | None] = ()  # that resumed workers start from
        self._trial, self._index_folder = trial_result(), chosen_folder(None)
        self._number, self._batches_without_images = next(_link_numbers), 0
        _links[self._number] = self
        self.inbox = blocks.Inbox(self._number) if has_workers and blocks.IS_AVAILABLE else None
        self._channel = self.inbox.workers_end if self.inbox else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "inbox": None, "stats": None}

    # These four are made by the process that fetches.
    @cached_property
    def _index(self) -> ContentIndex | None:
        return ContentIndex(self._index_folder) if self._index_folder else None

    @cached_property
    def _pool(self) -> BufferPool:
        return BufferPool(_POOLED_BUFFERS)

    @cached_property
    def _heap(self) -> WorkerHeap:
        return WorkerHeap()

    @cached_property
    def _outbox(self) -> blocks.Outbox | None:
        return blocks.Outbox(self._number, _worker(), self._channel) if self._channel else None

    def begin_epoch(self) -> bytes | None:
        """Sets a resumed worker's generators, and returns any worker's as a pickle."""
        if not self._has_workers:
            return None
        if self.generators and (states := self.generators[_worker()]):
            states.restore()
        self.generators = ()
        return pickle.dumps(GlobalStates.now())

    def wrap_fetch(self, fetch: Fetch, is_stream: bool, at_start: bytes | None) -> Fetch:
        """Returns the replacement for torch's own `fetch`, for one epoch."""

        def fetched(request: Any) -> Any:
            nonlocal at_start
            if type(request) is not BatchRequest:  # the loader is torch's own
                return self._batch(fetch, request, is_stream)
            origin = BatchOrigin(request.number)
            if request.number == FILLER.number:
                return BatchReply(None, origin)
            batch = self._batch(fetch, request.indices, is_stream)
            if self._has_workers:
                origin.worker, origin.generators = _worker(), pickle.dumps(GlobalStates.now())
                origin.at_start, at_start = at_start, None
            return BatchReply(batch, origin)

        return fetched

    def _batch(self, fetch: Fetch, indices: Any, is_stream: bool) -> Any:
        if self._trial.obstacle:
            return fetch(indices)
        if self._has_workers:
            with self._heap:
                return self._in_worker(fetch, indices, is_stream)
        self._batches_without_images += 1
        if self._batches_without_images > 2 and self._batches_without_images % _PATCHING_PERIOD:
            self.stats.batches += 1
            return fetch(indices)
        return self._in_program(fetch, indices)

    def _in_program(self, fetch: Fetch, indices: Any) -> Any:
        scope = Scope(self._index, self._allocate, self._trial.untrusted)

        def made() -> Any:
            batch = None
            try:
                batch = fetch(indices)
            finally:
                batch = tensors.make_survivors(scope, self._allocate, batch)
                images.make_survivors(scope)
            return batch

        batch = patches.run(scope, made)
        if scope.counts.images or scope.images or scope.tensors:
            self._batches_without_images = 0
        self.stats.add(scope.counts)
        return batch

    def _allocate(self, size: int) -> torch.UntypedStorage:
        if size < _LEAST_POOLED:
            return torch.UntypedStorage(size, device="cpu")
        return blocks.storage_in(self._pool.take(size), 0, size)

    def _in_worker(self, fetch: Fetch, indices: Any, is_stream: bool) -> CallOnArrival:
        outbox = self._outbox
        allocate = outbox.allocate if outbox else self._allocate
        scope = current.scope = Scope(self._index, allocate, self._trial.untrusted)
        patches.enter(scope.untrusted)  # for good, since the process is the loader's
        try:
            batch = pickled(fetch(indices), outbox) if outbox else fetch(indices)
            # A stream holds on to images that later batches take, as in a buffer for shuffling.
            if not (is_stream and outbox):
                tensors.make_survivors(scope, None)
                images.make_survivors(scope)
            size = outbox.send() if outbox else 0
        finally:
            current.scope = None
            if outbox:
                outbox.end_batch()
        return CallOnArrival(_arrive, self._number, batch, size, scope.counts)


def _worker() -> int:
    info = torch.utils.data.get_worker_info()
    return info.id if info else 0


def _arrive(number: int, batch: Any, size: int, counts: ImageCounts) -> Any:
    """Counts a batch in the training process, as torch takes it from the queue."""
    link = _links[number]
    link.stats.add(counts)
    if link.inbox:
        link.inbox.largest_batch = max(link.inbox.largest_batch, size)
    return batch
