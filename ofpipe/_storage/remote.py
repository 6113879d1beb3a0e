"""Storage for object stores and slow disks, where a request costs more than its bytes."""

import bisect
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from ofpipe._base.encoded import Buffer
from ofpipe._base.threads import PerProcess, Workers, wait_for
from ofpipe._storage.interface import Fetched, Integers, Storage, joined
from ofpipe._storage.ranges import RangeSource

_CONCURRENT_REQUESTS = 16
_BRIDGED_GAP = 1 << 20  # about what arrives in the time that another request takes to start


class RangeStorage(Storage):
    """Reads what is asked for, and joins ranges that lie close together."""

    def __init__(self, source: RangeSource) -> None:
        self._source = source
        self._requests = Workers(_CONCURRENT_REQUESTS, awaited_at_exit=False)

    def read(self, spans: Integers) -> Fetched:
        wanted, began = spans.tolist(), time.perf_counter()
        requests: list[list[int]] = []
        request_of = {}
        for i in sorted(range(len(wanted)), key=wanted.__getitem__):
            file, start, length = wanted[i]
            if length:
                if (
                    not requests
                    or requests[-1][0] != file
                    or start > requests[-1][2] + _BRIDGED_GAP
                ):
                    requests.append([file, start, start])
                requests[-1][2] = max(requests[-1][2], start + length)
                request_of[i] = len(requests) - 1
        answers = self._requests.map(lambda request: self._source.read(*request), requests)
        pieces: list[Buffer] = [b""] * len(wanted)
        for i, request in request_of.items():
            start = wanted[i][1] - requests[request][1]
            pieces[i] = memoryview(answers[request])[start : start + wanted[i][2]]
        return joined(pieces, began)


@dataclass
class _Block:
    data: Future[bytes]
    unread: int  # spans


@dataclass
class _Resident:
    lock: threading.Lock = field(default_factory=threading.Lock)
    blocks: OrderedDict[tuple[int, int], _Block] = field(default_factory=OrderedDict)


class BlockStorage(Storage):
    """Reads whole blocks, and keeps each until all its spans have been taken.

    Args:
        blocks: Rows of (file, start, end, the number of spans in it), in the files' order.
        capacity: The most blocks to keep; beyond it the one unused for longest goes.
    """

    def __init__(self, source: RangeSource, blocks: Integers, capacity: int) -> None:
        self._source, self._capacity = source, capacity
        self._requests = Workers(_CONCURRENT_REQUESTS, awaited_at_exit=False)
        self._resident = PerProcess(_Resident)
        self._starts: dict[int, list[int]] = {}  # by file
        self._extents: dict[tuple[int, int], tuple[int, int]] = {}
        for file, start, end, count in blocks.tolist():
            self._starts.setdefault(file, []).append(start)
            self._extents[file, start] = end, count

    def expect(self, spans: Integers) -> None:
        for file, offset, length in spans.tolist():
            if length:
                self._block(file, offset, taken=0)

    def read(self, spans: Integers) -> Fetched:
        wanted, began = spans.tolist(), time.perf_counter()
        blocks = [
            self._block(file, offset, 1) if length else None for file, offset, length in wanted
        ]
        pieces: list[Buffer] = []
        for (_, offset, length), block in zip(wanted, blocks, strict=True):
            start = offset - block[0] if block else 0
            pieces.append(memoryview(wait_for(block[1]))[start : start + length] if block else b"")
        return joined(pieces, began)

    def _block(self, file: int, offset: int, taken: int) -> tuple[int, Future[bytes]]:
        starts = self._starts[file]
        start = starts[bisect.bisect_right(starts, offset) - 1]
        resident, key = self._resident.get(), (file, start)
        with resident.lock:
            block = resident.blocks.pop(key, None)
            if block is None or (block.data.done() and block.data.exception()):
                end, count = self._extents[key]
                block = _Block(self._requests.submit(partial(self._source.read, *key, end)), count)
            block.unread -= taken
            if block.unread > 0:
                resident.blocks[key] = block
            if len(resident.blocks) > self._capacity:
                resident.blocks.popitem(last=False)
        return start, block.data
