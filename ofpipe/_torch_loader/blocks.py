"""Carries batches from workers in shared blocks, which are reused once nothing refers to them.

A block is a file without a name, so it needs no /dev/shm, and it goes with its last user. A lease
is an array over a block, and every storage in that block keeps its lease alive.
"""

import os
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.memory import when_dropped

Memory = NDArray[np.uint8]
BlockName = tuple[int, ...]  # the numbers of the inbox, the worker and the block
Reduction = tuple[Callable[..., Any], tuple[Any, ...]]  # as `__reduce__` returns it

IS_AVAILABLE = hasattr(os, "memfd_create") and not _core.missing_reason
LEAST_SHARED = 64 << 10  # a smaller storage travels in the message
_HEADER = 1 << 16  # bytes, which are whole pages on any machine, and start with these fields:
_STATE = 0
_IS_KEPT = 1  # the worker itself still refers to the block
_USED = slice(8, 16)  # the end of what it has written
_FREE, _SENT, _RETIRED = 0, 1, 2  # the states; a retired block is never used again
_NOTICE = struct.Struct("<qqqq")  # of a new block: its name and size
_MOST_AT_ONCE = 64  # descriptors in one message
_GRACE_SECONDS = 0.1  # spare blocks outlast a pause between epochs that is shorter than this

_inboxes: "weakref.WeakValueDictionary[int, Inbox]" = weakref.WeakValueDictionary()


def storage_in(lease: Memory, offset: int, size: int) -> torch.UntypedStorage:
    """Returns a storage that keeps this very array alive."""
    tensor = torch.frombuffer(lease, dtype=torch.uint8, count=size, offset=offset)
    storage = tensor.untyped_storage()
    vars(storage)["_lease"] = lease  # NumPy's views still show it after `share_memory_`
    return storage


class Channel(socket.socket):
    """Carries the descriptors of new blocks. It closes when it is dropped, without a warning."""

    __del__ = socket.SocketType.close  # not in Python, which would swallow a Ctrl-C

    def __reduce__(self) -> Reduction:
        return _channel_of, (DupFd(self.fileno()),)


def _channel_of(descriptor: Any) -> Channel:
    return Channel(fileno=descriptor.detach())


class _OwnBlock:
    """Represents a block in its worker. Unpickling it in the training process gives a lease."""

    def __init__(self, name: BlockName, size: int) -> None:
        self.name, self.used = name, _HEADER
        self.file: Any = open(os.memfd_create("ofpipe"), "r+b", 0)  # noqa: SIM115
        self.file.truncate(size)
        self.memory = _core.native.map_shared(self.file.fileno(), size)
        self.address: int = self.memory.ctypes.data
        self.leases: list[weakref.ref[Memory]] = []

    def is_kept(self) -> bool:
        return any(lease() is not None for lease in self.leases)

    def __reduce__(self) -> Reduction:
        return _lease_of, (self.name,)


class Outbox:
    """Holds the blocks of one worker, and sends each to the inbox when it is first used."""

    def __init__(self, inbox: int, worker: int, channel: Channel) -> None:
        self._names, self._channel = ((inbox, worker, number) for number in count()), channel
        self._blocks: list[_OwnBlock] = []
        self._open: list[_OwnBlock] = []  # those of the batch that is being made
        self._to_send: dict[_OwnBlock, int] = {}  # with the bytes that the batch has in each

    def allocate(self, size: int) -> torch.UntypedStorage:
        """Returns memory that travels without a copy, unless it is small."""
        if size < LEAST_SHARED:
            return torch.UntypedStorage(size, device="cpu")
        return self.allocate_shared(size)

    def allocate_shared(self, size: int) -> torch.UntypedStorage:
        # Only a few storages of about one size share a block, so that a script that keeps its
        # targets does not keep the images too. Pages cost nothing until they are written.
        room = _HEADER + 4 ** ((max(size, LEAST_SHARED).bit_length() + 3) // 2)
        fitting = (b for b in self._open if len(b.memory) == room and b.used + size <= room)
        block = next(fitting, None) or self._open_block(room)
        offset, lease = block.used, block.memory[:]
        block.used += (size + 63) // 64 * 64
        block.leases.append(weakref.ref(lease))
        return storage_in(lease, offset, size)

    def _open_block(self, room: int) -> _OwnBlock:
        for block in self._blocks:
            is_free = len(block.memory) == room and block.memory[_STATE] == _FREE
            if is_free and block not in self._open and not block.is_kept():
                block.used, block.leases = _HEADER, []
                break
        else:
            self._blocks.append(block := _OwnBlock(next(self._names), room))
        self._open.append(block)
        return block

    def reduction_of(self, storage: torch.UntypedStorage) -> Reduction | None:
        """Tells pickle where a storage lies, if it was allocated in a block for this batch."""
        address, size = storage.data_ptr(), storage.nbytes()
        for block in self._open:
            if 0 <= (offset := address - block.address) < len(block.memory):
                self._to_send[block] = self._to_send.get(block, 0) + size
                return storage_in, (block, offset, size)
        return None

    def send(self) -> int:
        """Hands over the blocks that the pickled batch refers to, and returns its size in them."""
        new = [block for block in self._to_send if not block.file.closed]
        for start in range(0, len(new), _MOST_AT_ONCE):
            some = new[start : start + _MOST_AT_ONCE]
            notices = [_NOTICE.pack(*block.name, len(block.memory)) for block in some]
            socket.send_fds(self._channel, notices, [block.file.fileno() for block in some])
        for block in self._to_send:
            block.file.close()
            block.memory[_STATE], block.memory[_USED].view(np.int64)[0] = _SENT, block.used
        return sum(self._to_send.values())

    def end_batch(self) -> None:
        self._open, self._to_send = [], {}
        self._blocks = [block for block in self._blocks if block.memory[_STATE] != _RETIRED]
        for block in self._blocks:
            if block.leases:
                block.memory[_IS_KEPT] = is_kept = block.is_kept()
                block.leases = block.leases if is_kept else []


@dataclass
class _ReceivedBlock:
    memory: Memory
    written: int = 0  # the most bytes that it has held
    watch: Callable[[], Memory | None] = lambda: None  # returns the lease while that lives


class Inbox:
    """Holds the blocks of all workers in the training process.

    Dropping a lease marks its block as free, where the worker sees it.
    """

    def __init__(self, number: int) -> None:
        ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._channel, self.workers_end = map(_channel_of, ends)
        self._blocks: dict[BlockName, _ReceivedBlock] = {}
        self._discards: list[weakref.ref[Memory]] = []  # they free the pages of retired blocks
        self.largest_batch = 0
        self._ended: float | None = None  # when the epoch did
        self._expects_more = False  # the last epoch began right after the one before
        self._lock = threading.RLock()
        _inboxes[number] = self

    def lease(self, name: BlockName) -> Memory:
        while name not in self._blocks:
            self._receive()
        block = self._blocks[name]
        lease = block.memory[:]
        block.written = max(block.written, int(lease[_USED].view(np.int64)[0]) - _HEADER)
        block.watch = when_dropped(lease, map(block.memory.__setitem__, [_STATE], [_FREE]))
        return lease

    def _receive(self) -> None:
        most_bytes = _MOST_AT_ONCE * _NOTICE.size
        notices, files, *_ = socket.recv_fds(self._channel, most_bytes, _MOST_AT_ONCE)
        try:
            if len(files) * _NOTICE.size != len(notices):
                raise OSError("a batch was lost, since too many files are open: raise `ulimit -n`")
            for (*name, size), file in zip(_NOTICE.iter_unpack(notices), files, strict=True):
                self._blocks[tuple(name)] = _ReceivedBlock(_core.native.map_shared(file, size))
        finally:
            for file in files:
                os.close(file)

    def begin_epoch(self) -> None:
        """Ends the idle time. It must come before any worker gets a task."""
        with self._lock:
            self._expects_more = time.monotonic() - (self._ended or 0) < _GRACE_SECONDS
            self._ended = None

    def end_epoch(self) -> None:
        """Frees spare blocks, once no worker has a task.

        A fresh block costs more than its batch, so this waits a moment if epochs have no pauses.
        """
        if self._ended is None:
            self._ended = time.monotonic()
            if self._expects_more:
                timer = threading.Timer(_GRACE_SECONDS, self._trim, [self._ended])
                timer.daemon = False
                timer.start()
            else:
                self._trim(self._ended)

    def _trim(self, ended: float) -> None:
        """Retires all but two batches' worth of blocks, unless another epoch has begun."""
        with self._lock:
            if self._ended != ended:
                return
            self._discards = [watch for watch in self._discards if watch() is not None]
            room = 2 * self.largest_batch
            free_first = sorted(self._blocks.items(), key=lambda item: item[1].memory[_STATE])
            for name, block in free_first:
                lease = block.watch()
                if block.written <= room:
                    room -= block.written
                elif lease is not None or block.memory[_STATE] == _FREE:
                    self._retire(name)
                    self._discard(block.memory, lease)

    def _retire(self, name: BlockName) -> None:
        block = self._blocks.pop(name)
        del block.watch  # or dropping the lease would mark it as free
        block.memory[_STATE] = _RETIRED

    def _discard(self, memory: Memory, lease: Memory | None) -> None:
        """Frees a retired block's pages once nobody reads them, since an idle worker maps them."""
        if memory[_IS_KEPT]:
            return
        discard, pages = _core.native.discard_pages, memory[_HEADER:]
        if lease is None:
            discard(pages)
        else:
            self._discards.append(when_dropped(lease, map(discard, [pages])))

    def before_fork(self) -> None:
        """Leaves the batches that are alive as they are for good, since a child may read them."""
        with self._lock:
            self._discards.clear()
            for name, block in list(self._blocks.items()):
                if (_lease := block.watch()) is not None:  # held, so that it cannot go meanwhile
                    self._retire(name)


def _lease_of(name: BlockName) -> Memory:
    return _inboxes[name[0]].lease(name)


def _before_fork() -> None:
    for reference in _inboxes.valuerefs():  # a copy, since another thread may add one
        if inbox := reference():
            inbox.before_fork()


def _forget_inboxes() -> None:
    """Keeps a forked child from holding on to its parent's blocks."""
    while _inboxes:
        _inboxes.popitem()[1]._blocks.clear()


os.register_at_fork(before=_before_fork, after_in_child=_forget_inboxes)
