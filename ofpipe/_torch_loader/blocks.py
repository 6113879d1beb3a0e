"""Shared memory that workers write batches to, and use again once nothing refers to a batch.

A block is a file without a name, so it needs no /dev/shm, and it goes with its last user.
"""

import os
import socket
import struct
import threading
import time
import weakref
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe import _core

Memory = NDArray[np.uint8]
BlockName = tuple[int, int]  # the worker, and its own number for the block

IS_AVAILABLE = hasattr(os, "memfd_create") and not _core.missing_reason
LEAST_SHARED = 64 << 10  # a smaller storage travels in the message
_HEADER = 1 << 16  # whole pages on any machine, which start with:
_STATE = 0
_IS_KEPT = 1  # the worker itself still refers to the block
_USED = slice(8, 16)  # the end of what it has written
_FREE, _SENT, _RETIRED = 0, 1, 2
_NOTICE = struct.Struct("<qqq")  # of a new block: its name and size
_MOST_AT_ONCE = 64  # descriptors in one message
_GRACE_SECONDS = 0.1  # a shorter pause between epochs is not idling

_forks = [0]  # how many this process has made
_inboxes: "weakref.WeakSet[Inbox]" = weakref.WeakSet()


def _count_fork() -> None:
    _forks[0] += 1


def _forget_blocks() -> None:
    for inbox in _inboxes:
        inbox.blocks.clear()


os.register_at_fork(before=_count_fork, after_in_child=_forget_blocks)


def storage_in(lease: Memory, offset: int, size: int) -> torch.UntypedStorage:
    """Gives a storage that keeps this very array alive."""
    storage = torch.frombuffer(
        lease, dtype=torch.uint8, count=size, offset=offset
    ).untyped_storage()
    vars(storage)["_lease"] = lease  # NumPy's views still show it after `share_memory_`
    return storage


class OwnBlock:
    """A block as its worker sees it."""

    def __init__(self, name: BlockName, size: int) -> None:
        self.name, self.used = name, _HEADER
        self.file: Any = open(os.memfd_create("ofpipe"), "r+b", 0)  # noqa: SIM115
        self.file.truncate(_HEADER + size)
        self.memory = _core.native.map_shared(self.file.fileno(), _HEADER + size)
        self.address: int = self.memory.ctypes.data
        self.leases: list[weakref.ref[Memory]] = []


class Outbox:
    """A worker's blocks."""

    def __init__(self, worker: int, channel: socket.socket) -> None:
        self._names, self._channel = ((worker, number) for number in count()), channel
        self._blocks: list[OwnBlock] = []
        self._open: list[OwnBlock] = []  # those of the batch that is being made

    def allocate(self, size: int) -> torch.UntypedStorage:
        """Gives memory that travels without a copy, unless it is small."""
        if size < LEAST_SHARED:
            return torch.UntypedStorage(size, device="cpu")
        return self.allocate_shared(size)

    def allocate_shared(self, size: int) -> torch.UntypedStorage:
        # Only a few storages of about one size share a block, so that a script that keeps its
        # targets does not keep the images too. Pages cost nothing until they are written.
        room = _HEADER + 4 ** ((max(size, LEAST_SHARED).bit_length() + 3) // 2)
        fitting = (b for b in self._open if len(b.memory) == room and b.used + size <= room)
        block = next(fitting, None) or self._opened(room)
        offset, block.used = block.used, block.used - -size // 64 * 64
        block.leases.append(weakref.ref(lease := block.memory[:]))
        return storage_in(lease, offset, size)

    def _opened(self, room: int) -> OwnBlock:
        for block in self._blocks:
            is_free = len(block.memory) == room and block.memory[_STATE] == _FREE
            if is_free and block not in self._open and not self._is_kept(block):
                block.used, block.leases = _HEADER, []
                break
        else:
            self._blocks.append(block := OwnBlock(next(self._names), room - _HEADER))
        self._open.append(block)
        return block

    @staticmethod
    def _is_kept(block: OwnBlock) -> bool:
        return any(lease() is not None for lease in block.leases)

    def place_of(self, storage: torch.UntypedStorage) -> tuple[OwnBlock, int] | None:
        """Gives the block and offset of a storage that was allocated for this batch."""
        address = storage.data_ptr()
        for block in self._open:
            if 0 <= address - block.address < len(block.memory):
                return block, address - block.address
        return None

    def close(self, sent: Sequence[OwnBlock]) -> None:
        """Ends a batch, which refers to the `sent` blocks."""
        new = [block for block in sent if not block.file.closed]
        for start in range(0, len(new), _MOST_AT_ONCE):
            some = new[start : start + _MOST_AT_ONCE]
            notices = [_NOTICE.pack(*block.name, len(block.memory)) for block in some]
            socket.send_fds(self._channel, notices, [block.file.fileno() for block in some])
        for block in sent:
            block.file.close()
            block.memory[_STATE], block.memory[_USED].view(np.int64)[0] = _SENT, block.used
        self._open = []
        self._blocks = [block for block in self._blocks if block.memory[_STATE] != _RETIRED]
        for block in self._blocks:
            if block.leases:
                block.memory[_IS_KEPT] = is_kept = self._is_kept(block)
                block.leases = block.leases if is_kept else []


class _ReceivedBlock:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.written = memory, 0  # the most bytes that it has held
        self.watch: weakref.ref[Memory] | None = None  # of the lease
        self.forks = 0  # at the time of that


class Inbox:
    """The blocks of all workers, as the training process sees them."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self.blocks: dict[BlockName, _ReceivedBlock] = {}
        self._dropped: dict[BlockName, object] = {}  # whose leases have gone since `collect`
        self._largest_batch, self._is_idle = 0, False
        self._ended: float | None = None  # when the epoch did
        self._expects_more = False  # the last epoch began right after the one before
        self._lock = threading.RLock()
        _inboxes.add(self)

    def lease(self, name: BlockName) -> Memory:
        """Gives a block's memory, which its worker may write again once that array has gone."""
        while name not in self.blocks:
            self._receive()
        block = self.blocks[name]
        lease = block.memory[:]
        block.written = max(block.written, int(lease[_USED].view(np.int64)[0]) - _HEADER)
        block.forks = _forks[0]
        # No Python code runs in this callback, where a Ctrl-C would be printed and lost.
        block.watch = weakref.ref(lease, partial(self._dropped.__setitem__, name))
        return lease

    def collect(self) -> None:
        """Gives the blocks of dropped batches back. It comes before a worker gets a task."""
        with self._lock:
            while self._dropped:
                self.release(self._dropped.popitem()[0])

    def _receive(self) -> None:
        notices, files, *_ = socket.recv_fds(
            self._channel, _MOST_AT_ONCE * _NOTICE.size, _MOST_AT_ONCE
        )
        try:
            if len(files) * _NOTICE.size != len(notices):
                raise OSError("a batch was lost, since too many files are open: raise `ulimit -n`")
            for (*name, size), file in zip(_NOTICE.iter_unpack(notices), files, strict=True):
                self.blocks[name[0], name[1]] = _ReceivedBlock(_core.native.map_shared(file, size))
        finally:
            for file in files:
                os.close(file)

    def note_batch(self, size: int) -> None:
        self._largest_batch = max(self._largest_batch, size)

    def begin_epoch(self) -> None:
        """Comes before any worker gets a task."""
        with self._lock:
            self._expects_more = time.monotonic() - (self._ended or 0) < _GRACE_SECONDS
            self._ended, self._is_idle = None, False
            self.collect()

    def end_epoch(self) -> None:
        """Comes when no worker has a task. A freed block costs more to fill again than a batch."""
        if self._ended is None:
            self._ended = time.monotonic()
            if self._expects_more:
                timer = threading.Timer(_GRACE_SECONDS, self._rest, [self._ended])
                timer.daemon = False
                timer.start()
            else:
                self._rest(self._ended)

    def _rest(self, ended: float) -> None:
        """Frees all but two batches' worth, unless another epoch has begun."""
        with self._lock:
            if self._ended != ended:
                return
            self._is_idle = True
            for name, block in list(self.blocks.items()):  # nobody collects until the next epoch
                if block.watch and (lease := block.watch()) is not None:
                    block.watch = weakref.ref(lease, partial(_release, weakref.ref(self), name))
            self.collect()
            for name, block in list(self.blocks.items()):
                if block.memory[_STATE] == _FREE and self._spare_bytes() > 2 * self._largest_batch:
                    self._retire(name, is_unseen=True)

    def _spare_bytes(self) -> int:
        blocks = list(self.blocks.values())
        return sum(block.written for block in blocks if block.memory[_STATE] == _FREE)

    def release(self, name: BlockName) -> None:
        if (block := self.blocks.get(name)) is None:
            return
        if block.forks != _forks[0]:  # a child may still look at it
            self._retire(name, is_unseen=False)
        elif self._is_idle and self._spare_bytes() + block.written > 2 * self._largest_batch:
            self._retire(name, is_unseen=True)
        else:
            block.memory[_STATE] = _FREE

    def _retire(self, name: BlockName, is_unseen: bool) -> None:
        """An idle worker keeps its mapping, so pages that nobody can read go at once."""
        memory = self.blocks.pop(name).memory
        if is_unseen and not memory[_IS_KEPT]:
            _core.native.discard_pages(memory[_HEADER:])
        memory[_STATE] = _RETIRED


def _release(reference: "weakref.ref[Inbox]", name: BlockName, _: object) -> None:
    if inbox := reference():
        inbox.release(name)
