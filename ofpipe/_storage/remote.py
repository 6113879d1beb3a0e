"""Storage for object stores and slow disks, where a request costs more than its bytes."""

import bisect
import threading
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ofpipe._base.errors import DataError
from ofpipe._base.threads import PerProcess, Workers, wait_for
from ofpipe._records.catalog import Catalog, Integers
from ofpipe._records.index import checksum
from ofpipe._storage.local import Fetched, Storage
from ofpipe._storage.ranges import RangeSource

_CONCURRENT_REQUESTS = 16
_BRIDGED_GAP = 1 << 20  # about what arrives in the time that another request takes to start


def _fetched(pieces: list[bytes]) -> Fetched:
    return Fetched([memoryview(piece) for piece in pieces], list(map(checksum, pieces)), {})


class RangeStorage(Storage):
    """Reads what is asked for, and joins ranges that lie close together."""

    def __init__(self, source: RangeSource) -> None:
        self._source = source
        self._requests = Workers(_CONCURRENT_REQUESTS, awaited_at_exit=False)

    def fetch(self, spans: Integers) -> Fetched:
        wanted = spans.tolist()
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
        pieces = [b""] * len(wanted)
        for i, request in request_of.items():
            start = wanted[i][1] - requests[request][1]
            pieces[i] = answers[request][start : start + wanted[i][2]]
        return _fetched(pieces)


@dataclass
class _Block:
    data: Future[bytes]
    unread: int  # records


@dataclass
class _Resident:
    lock: threading.Lock = field(default_factory=threading.Lock)
    blocks: OrderedDict[tuple[int, int], _Block] = field(default_factory=OrderedDict)


class BlockStorage(Storage):
    """Reads whole blocks of records, and keeps each until all its records have been taken.

    Args:
        bounds: The first record of each block, then the record count. No block spans two parts.
        capacity: The most blocks to keep; beyond it the one unused for longest goes.
    """

    def __init__(
        self, source: RangeSource, catalog: Catalog, bounds: Integers, capacity: int
    ) -> None:
        self._source, self._capacity = source, 2 * capacity  # the index entries count apart
        self._requests = Workers(_CONCURRENT_REQUESTS, awaited_at_exit=False)
        self._resident = PerProcess(_Resident)
        # By file: each block's start, and its end and record count.
        self._starts: dict[int, list[int]] = {}
        self._extents: dict[tuple[int, int], tuple[int, int]] = {}
        firsts, lasts = catalog.spans(bounds[:-1]), catalog.spans(bounds[1:] - 1)
        ends, counts = lasts[:, :, 1] + lasts[:, :, 2], np.diff(bounds).repeat(2)
        for (file, start, _), end, count in zip(
            firsts.reshape(-1, 3).tolist(), ends.ravel().tolist(), counts.tolist(), strict=True
        ):
            self._starts.setdefault(file, []).append(start)
            self._extents[file, start] = end, count

    def expect(self, spans: Integers) -> None:
        for file, offset, length in spans.tolist():
            if length:
                self._block(file, offset, taken=0)

    def fetch(self, spans: Integers) -> Fetched:
        wanted = spans.tolist()
        blocks = [
            self._block(file, offset, 1) if length else None for file, offset, length in wanted
        ]
        pieces = []
        for (_, offset, length), block in zip(wanted, blocks, strict=True):
            start = offset - block[0] if block else 0
            pieces.append(wait_for(block[1])[start : start + length] if block else b"")
        return _fetched(pieces)

    def _block(self, file: int, offset: int, taken: int) -> tuple[int, Future[bytes]]:
        starts = self._starts[file]
        start = starts[bisect.bisect_right(starts, offset) - 1]
        resident, key = self._resident.get(), (file, start)
        with resident.lock:
            block = resident.blocks.pop(key, None)
            if block is None or (
                block.data.done() and isinstance(block.data.exception(), DataError)
            ):
                end, count = self._extents[key]
                block = _Block(self._requests.submit(partial(self._source.read, *key, end)), count)
            block.unread -= taken
            if block.unread > 0:
                resident.blocks[key] = block
            if len(resident.blocks) > self._capacity:
                resident.blocks.popitem(last=False)
        return start, block.data
