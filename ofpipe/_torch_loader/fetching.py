"""Makes each batch of one of torch's iterators with deferred images, and sends it on its way."""

import pickle
import socket
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import torch

from ofpipe._base.memory import BufferPool
from ofpipe._deferred import images, tensors
from ofpipe._deferred.exits import Tally
from ofpipe._deferred.patches import patches
from ofpipe._deferred.scope import Allocate, Scope, current
from ofpipe._deferred.trial import verdict
from ofpipe._sources.content_index import ContentIndex
from ofpipe._sources.index_folder import chosen_folder
from ofpipe._torch_loader import blocks
from ofpipe._torch_loader.generators import GlobalStates
from ofpipe._torch_loader.heap import Heap
from ofpipe._torch_loader.parcels import Call, packed
from ofpipe._torch_loader.stats import DataLoaderStats

Fetch = Callable[[Any], Any]

_LEAST_POOLED = 1 << 20  # malloc reuses smaller memory by itself
_POOLED_BUFFERS = 32
# Without workers, patching takes as long as a small batch of tensors. So after two batches
# without an image, only one in so many is looked at, until there is one.
_LOOKING_PERIOD = 32


class Task(NamedTuple):
    """What ofpipe's own DataLoader gives torch in place of a batch's indices."""

    number: int
    indices: Any


FILLER = Task(-1, None)  # it only takes a worker's turn


class Receipt:
    """Tells which task a batch is for, and what its worker's generators were, pickled."""

    __slots__ = ("at_start", "generators", "number", "worker")

    def __init__(self, number: int) -> None:
        self.number, self.worker = number, 0
        self.generators: bytes | None = None  # after the batch
        self.at_start: bytes | None = None  # of the epoch, with a worker's first batch


class Delivery(NamedTuple):
    """The answer to a Task. As a tuple it is pinned, with the batch in it."""

    batch: Any
    receipt: Receipt


class Link:
    """Joins one of torch's iterators with its workers, each of which has a copy.

    Attributes:
        generators: The states that each worker is to start from, where they are known.
    """

    _numbers = count()
    _by_number: ClassVar[WeakValueDictionary[int, "Link"]] = WeakValueDictionary()

    def __init__(self, stats: DataLoaderStats, has_workers: bool) -> None:
        self.stats, self._has_workers = stats, has_workers
        self.generators: Sequence[GlobalStates | None] = ()
        self._verdict, self._index_folder = verdict(), chosen_folder(None)
        self.inbox: blocks.Inbox | None = None
        self._sockets: tuple[socket.socket, ...] = ()
        if has_workers and blocks.IS_AVAILABLE:
            self._sockets = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
            for each in self._sockets:
                weakref.finalize(self, each.close).atexit = False  # a thread may still read
            self.inbox = blocks.Inbox(self._sockets[0])
        self._number, self._without_images = next(self._numbers), 0
        self._by_number[self._number] = self

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "inbox": None, "stats": None}

    @cached_property
    def _index(self) -> ContentIndex | None:
        return ContentIndex(self._index_folder) if self._index_folder else None

    @cached_property
    def _pool(self) -> BufferPool:
        return BufferPool(_POOLED_BUFFERS)

    @cached_property
    def _heap(self) -> Heap:
        return Heap()

    @cached_property
    def _outbox(self) -> blocks.Outbox | None:
        return blocks.Outbox(_worker(), self._sockets[1]) if self._sockets else None

    def begin_epoch(self) -> bytes | None:
        """Gives a worker's generators, once it has got those of a resumed run."""
        if not self._has_workers:
            return None
        if self.generators and (states := self.generators[_worker()]):
            states.restore()
        self.generators = ()
        return pickle.dumps(GlobalStates.now())

    def fetcher(self, fetch: Fetch, is_stream: bool, at_start: bytes | None) -> Fetch:
        """Gives what stands for torch's own `fetch` for one epoch."""

        def fetched(task: Any) -> Any:
            nonlocal at_start
            if type(task) is not Task:
                return self._batch(fetch, task, is_stream)
            receipt = Receipt(task.number)
            if task.number == FILLER.number:
                return Delivery(None, receipt)
            batch = self._batch(fetch, task.indices, is_stream)
            if self._has_workers:
                receipt.worker, receipt.generators = _worker(), pickle.dumps(GlobalStates.now())
                receipt.at_start, at_start = at_start, None
            return Delivery(batch, receipt)

        return fetched

    def _batch(self, fetch: Fetch, indices: Any, is_stream: bool) -> Any:
        if self._verdict.obstacle:
            return fetch(indices)
        if self._has_workers:
            with self._heap:
                return self._in_worker(fetch, indices, is_stream)
        self._without_images += 1
        if self._without_images > 2 and self._without_images % _LOOKING_PERIOD:
            self.stats.batches += 1
            return fetch(indices)
        return self._in_program(fetch, indices)

    def _in_program(self, fetch: Fetch, indices: Any) -> Any:
        scope = Scope(self._index, self._allocate)

        def made() -> Any:
            batch = None
            try:
                batch = fetch(indices)
            finally:
                batch = _make_survivors(scope, self._allocate, batch)
            return batch

        batch = patches.run(scope, made, self._verdict.untrusted)
        if scope.tally.images or scope.images or scope.tensors:
            self._without_images = 0
        self.stats.add(scope.tally)
        return batch

    def _allocate(self, size: int) -> torch.UntypedStorage:
        if size < _LEAST_POOLED:
            return torch.UntypedStorage(size, device="cpu")
        return blocks.storage_in(self._pool.take(size), 0, size)

    def _in_worker(self, fetch: Fetch, indices: Any, is_stream: bool) -> Any:
        outbox, size = self._outbox, 0
        sent: list[blocks.OwnBlock] = []
        scope = current.scope = Scope(self._index, outbox.allocate if outbox else self._allocate)
        patches.enter(self._verdict.untrusted)  # for good, since the process is the loader's
        try:
            batch = fetch(indices)
            if outbox:
                batch, pending, sent, size = packed(batch, outbox, self._lease)
                tensors.make_contents(pending)
                del pending
            # A stream holds on to images that later batches take, as in a buffer for shuffling.
            if not (is_stream and outbox):
                _make_survivors(scope, None)
        except BaseException:
            sent = []
            raise
        finally:
            current.scope = None
            if outbox:
                outbox.close(sent)
        return Call(_arrive, self._number, batch, size, scope.tally)

    def _lease(self, block: blocks.OwnBlock) -> Any:
        return _leased, (self._number, block.name)


def _worker() -> int:
    info = torch.utils.data.get_worker_info()
    return info.id if info else 0


def _make_survivors(scope: Scope, allocate: Allocate | None, batch: Any = None) -> Any:
    batch = tensors.make_survivors(scope, allocate, batch)
    images.make_survivors(scope)
    return batch


def _leased(link: int, name: blocks.BlockName) -> blocks.Memory:
    inbox = Link._by_number[link].inbox
    assert inbox
    return inbox.lease(name)


def _arrive(number: int, batch: Any, size: int, tally: Tally) -> Any:
    link = Link._by_number[number]
    link.stats.add(tally)
    if link.inbox:
        link.inbox.note_batch(size)
    return batch
