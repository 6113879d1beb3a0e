"""Storage for object stores and web servers, where a request costs more than its bytes."""

import bisect
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ofpipe import _core
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import PerProcess, Task, Workers, stop_if_exiting
from ofpipe._storage.interface import Fetched, Hold, Integers, Storage
from ofpipe._storage.stores import CONCURRENT_REQUESTS, File

_BRIDGED_GAP = 1 << 18
_MOST_BRIDGED, _LONGEST_JOINED = 2 << 20, 40 << 20  # in one request

Span = tuple[int, int, int]


class Requests:
    """A Hold on requests that are under way."""

    def __init__(self, tasks: Iterable[Task[None]]) -> None:
        self._tasks = set(tasks)

    def wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        for task in self._tasks:
            if task.wait(max(deadline - time.monotonic(), 0)):
                task.result()
        return all(task.is_done and not task.error for task in self._tasks)


def wait_until_here(hold: Hold) -> None:
    while not hold.wait(0.1):
        stop_if_exiting()


class _Request:
    """Gets neighbouring spans. Each has its own memory, so a block is freed record by record."""

    task: Task[None]

    def __init__(self, spans: list[Span]) -> None:
        self.data: dict[Span, Any] = dict.fromkeys(spans)  # while held


class _Ledger:
    """Counts the holds on each span. The holds own it, so all is freed with the last of them.

    It has no object for each span, since those would bring on full garbage collections, each of
    which takes a tenth of a second once torch is imported.
    """

    def __init__(self, kept: dict[Span, _Request]) -> None:
        self.requests: dict[Span, _Request] = {}
        self.kept = kept  # the requests for whole files, which outlive it
        self._holds: dict[weakref.ref[_Held], list[Span]] = {}
        self.counts = Counter[Span]()

    def add(self, held: "_Held") -> None:
        self.counts.update(held.spans)
        self._holds[weakref.ref(held)] = held.spans

    def sweep(self) -> None:
        """Frees what dropped holds had. A callback that did so could swallow a Ctrl-C."""
        for weak in [weak for weak in self._holds if not weak()]:
            for span in self._holds.pop(weak):
                self.counts[span] -= 1
                if not self.counts[span]:
                    self.counts.pop(span)
                    if request := self.requests.pop(span, None):
                        del request.data[span]

    def requests_for(self, spans: list[Span]) -> list[_Request | None]:
        return [self.requests.get(span) or self.kept.get(span) for span in spans]


@dataclass(eq=False)
class _Held:
    spans: list[Span]
    ledger: _Ledger

    def wait(self, seconds: float) -> bool:
        requests = set(self.ledger.requests_for(self.spans))
        return Requests(request.task for request in requests if request).wait(seconds)


@dataclass
class _State:
    lock: threading.Lock = field(default_factory=threading.Lock)
    ledger: weakref.ref[_Ledger] | None = None
    kept: dict[Span, _Request] = field(default_factory=dict)
    blocks: "_core.native.BlockPool | None" = field(
        default_factory=lambda: None if _core.missing_reason else _core.native.BlockPool()
    )

    def swept_ledger(self) -> _Ledger:
        ledger = (self.ledger and self.ledger()) or _Ledger(self.kept)
        self.ledger = weakref.ref(ledger)
        ledger.sweep()
        return ledger


class RemoteStorage(Storage):
    def __init__(self, files: Sequence[File]) -> None:
        self._files, self._kept_sizes = files, dict[int, int]()
        self._requests = Workers(CONCURRENT_REQUESTS, awaited_at_exit=False)
        self._state = PerProcess(_State)
        self._buffers = BufferPool(kept=4)

    @property
    def is_slow(self) -> bool:
        return True

    def keep(self, files: Integers) -> None:
        self._kept_sizes = {file: size for file, _, size in files.tolist()}

    def hold(self, spans: Integers) -> _Held:
        with (state := self._state.get()).lock:
            held = _Held(self._covering(spans), ledger := state.swept_ledger())
            ledger.add(held)
        return held

    def _covering(self, spans: Integers) -> list[Span]:
        """Leaves out empty spans, and gives a kept file whole."""
        found: list[Span] = [*zip(*spans[spans[:, 2] > 0].T.tolist(), strict=True)]
        kept = self._kept_sizes
        return [(s[0], 0, kept[s[0]]) if s[0] in kept else s for s in found] if kept else found

    def fetch(self, spans: Integers) -> None:
        self._request(self._covering(spans))

    def _request(self, spans: list[Span]) -> None:
        """Starts the requests that have not been made yet, or have failed."""
        with (state := self._state.get()).lock:
            ledger = state.swept_ledger()
            pairs = zip(spans, ledger.requests_for(spans), strict=True)
            idle = {span for span, request in pairs if not request or request.task.error}
            for run in _neighbours(sorted(filter(ledger.counts.get, idle))):
                request = _Request(run)
                request.task = self._requests.start(partial(self._fill, weakref.ref(request)))
                home = ledger.kept if run[0][0] in self._kept_sizes else ledger.requests
                home.update(dict.fromkeys(run, request))

    def _fill(self, weak: weakref.ref[_Request]) -> None:
        """Receives the spans that someone still holds."""

        def wanted() -> dict[Span, Any]:
            return request.data if (request := weak()) else {}

        if not (spans := [*wanted()]):
            return
        take = blocks.take if (blocks := self._state.get().blocks) else bytearray
        ends = [*accumulate((offset + length for _, offset, length in spans), max)]

        def deal_out(at: int, data: memoryview) -> None:
            pieces, end = wanted(), at + len(data)
            for i in range(bisect.bisect_right(ends, at), len(spans)):
                _, offset, length = span = spans[i]
                if offset >= end:
                    return
                low, high = max(at, offset), min(end, offset + length)
                if low < high and span in pieces:
                    if (piece := pieces.get(span)) is None:
                        piece = pieces[span] = take(length)
                    memoryview(piece)[low - offset : high - offset] = data[low - at : high - at]

        self._files[spans[0][0]].stream(spans[0][1], ends[-1], deal_out)

    def read(self, spans: Integers) -> Fetched:
        lengths = spans[:, 2]
        memory = self._buffers.take(int(lengths.sum()))
        self.read_into(memory.data, lengths.cumsum() - lengths, spans)
        return Fetched(memory, np.zeros(len(spans), np.int64))

    def read_into(self, memory: memoryview, starts: Integers, spans: Integers) -> None:
        places = zip(starts.tolist(), spans[:, 2].tolist(), strict=True)
        for (start, length), piece in zip(places, self.read_apart(spans), strict=True):
            memory[start : start + length] = piece

    def read_apart(self, spans: Integers) -> list[Any]:
        held = self.hold(spans)
        self._request(held.spans)
        wait_until_here(held)
        rows, buffers = np.flatnonzero(spans[:, 2]).tolist(), list[Any]([b""] * len(spans))
        requests = held.ledger.requests_for(held.spans)
        for row, span, request in zip(rows, held.spans, requests, strict=True):
            assert request
            buffers[row] = request.data[span]
            if span[0] in self._kept_sizes:
                _, offset, length = spans[row].tolist()
                buffers[row] = memoryview(buffers[row])[offset : offset + length]
        return buffers


def _neighbours(spans: list[Span]) -> Iterator[list[Span]]:
    """Cuts sorted spans into runs, each of which is worth one request."""
    run: list[Span] = []
    end = bridged = 0
    for span in spans:
        file, offset, length = span
        gap = max(offset - end, 0)
        if run and (
            file != run[0][0]
            or gap > min(_BRIDGED_GAP, _MOST_BRIDGED - bridged)
            or offset + length - run[0][1] > _LONGEST_JOINED
        ):
            yield run
            run = []
        end, bridged = (max(end, offset + length), bridged + gap) if run else (offset + length, 0)
        run.append(span)
    if run:
        yield run
