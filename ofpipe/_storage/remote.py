"""Reads spans from object stores and web servers, where a request costs more than its bytes."""

import bisect
import threading
import time
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ofpipe import _core
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import PerProcess, Task, Workers
from ofpipe._storage.interface import BytesAndErrors, Integers, Storage
from ofpipe._storage.stores import CONCURRENT_REQUESTS, File

# One request may include unwanted bytes between its spans: so many in one gap, and in all gaps.
_LONGEST_GAP, _MOST_IN_GAPS = 1 << 18, 2 << 20
_LONGEST_REQUEST = 40 << 20

Span = tuple[int, int, int]


def wait_for(tasks: Collection[Task[None]], seconds: float) -> bool:
    """Tells whether all tasks have ended in time, and raises the error of any that has failed."""
    deadline = time.monotonic() + seconds
    for task in tasks:
        if task.wait(max(deadline - time.monotonic(), 0)):
            task.result()
    return all(task.is_done and not task.error for task in tasks)


class _RangeRequest:
    """Receives neighbouring spans. Each has its own memory, so that it can be freed alone."""

    task: Task[None]

    def __init__(self, spans: list[Span]) -> None:
        self.buffers: dict[Span, Any] = dict.fromkeys(spans)  # of the spans that are still held


class _HeldSpans:
    """Counts the holds on each span. The holds own it, so all is freed with the last of them.

    It has no object for each span, since those would bring on full garbage collections, each of
    which takes a tenth of a second once torch is imported.
    """

    def __init__(self, kept: dict[Span, _RangeRequest]) -> None:
        self.requests: dict[Span, _RangeRequest] = {}
        self.kept = kept  # the requests for whole files, which outlive this object
        self.holds: dict[weakref.ref[_RemoteHold], list[Span]] = {}
        self.counts = Counter[Span]()

    def sweep(self) -> None:
        """Frees what dropped holds had. A callback that did so could swallow a Ctrl-C."""
        for weak in [weak for weak in self.holds if not weak()]:
            for span in self.holds.pop(weak):
                self.counts[span] -= 1
                if not self.counts[span]:
                    self.counts.pop(span)
                    if request := self.requests.pop(span, None):
                        del request.buffers[span]

    def requests_for(self, spans: list[Span]) -> list[_RangeRequest | None]:
        return [self.requests.get(span) or self.kept.get(span) for span in spans]


@dataclass(eq=False)
class _RemoteHold:
    spans: list[Span]
    held: _HeldSpans

    def wait(self, seconds: float) -> bool:
        requests = set(self.held.requests_for(self.spans))
        return wait_for([request.task for request in requests if request], seconds)


class _RemoteState:
    """Holds what a RemoteStorage has in one process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.allocate = bytearray if _core.missing_reason else _core.native.BlockPool().take
        self._held: weakref.ref[_HeldSpans] | None = None
        self._kept: dict[Span, _RangeRequest] = {}

    def held_spans(self) -> _HeldSpans:
        held = (self._held and self._held()) or _HeldSpans(self._kept)
        self._held = weakref.ref(held)
        held.sweep()
        return held


class RemoteStorage(Storage):
    is_slow = True

    def __init__(self, files: Sequence[File]) -> None:
        self._files, self._kept_sizes = files, dict[int, int]()
        self._workers = Workers(CONCURRENT_REQUESTS, awaited_at_exit=False)
        self._state = PerProcess(_RemoteState)
        self._buffers = BufferPool(kept=4)

    def keep(self, files: Integers) -> None:
        self._kept_sizes = {file: size for file, _, size in files.tolist()}

    def hold(self, spans: Integers) -> _RemoteHold:
        with (state := self._state.get()).lock:
            hold = _RemoteHold(self._covering(spans), state.held_spans())
            hold.held.counts.update(hold.spans)
            hold.held.holds[weakref.ref(hold)] = hold.spans
        return hold

    def _covering(self, spans: Integers) -> list[Span]:
        """Returns the spans to request: none for an empty one, and all of a file that is kept."""
        found: list[Span] = [*zip(*spans[spans[:, 2] > 0].T.tolist(), strict=True)]
        kept = self._kept_sizes
        return [(s[0], 0, kept[s[0]]) if s[0] in kept else s for s in found] if kept else found

    def fetch(self, spans: Integers) -> None:
        self._request(self._covering(spans))

    def _request(self, spans: list[Span]) -> None:
        """Starts the requests that have not been made yet, or have failed."""
        with (state := self._state.get()).lock:
            held = state.held_spans()
            pairs = zip(spans, held.requests_for(spans), strict=True)
            missing = {span for span, request in pairs if not request or request.task.error}
            for run in _neighbours(sorted(filter(held.counts.get, missing))):
                request = _RangeRequest(run)
                request.task = self._workers.start(partial(self._receive, weakref.ref(request)))
                home = held.kept if run[0][0] in self._kept_sizes else held.requests
                home.update(dict.fromkeys(run, request))

    def _receive(self, weak: weakref.ref[_RangeRequest]) -> None:
        """Makes the request, and keeps the bytes of those spans that someone still holds."""

        def wanted() -> dict[Span, Any]:
            return request.buffers if (request := weak()) else {}

        if not (spans := [*wanted()]):
            return
        allocate = self._state.get().allocate
        ends = [*accumulate((offset + length for _, offset, length in spans), max)]

        def copy_to_spans(at: int, data: memoryview) -> None:
            buffers, end = wanted(), at + len(data)
            for i in range(bisect.bisect_right(ends, at), len(spans)):
                _, offset, length = span = spans[i]
                if offset >= end:
                    return
                low, high = max(at, offset), min(end, offset + length)
                if low < high and span in buffers:
                    if (buffer := buffers.get(span)) is None:
                        buffer = buffers[span] = allocate(length)
                    memoryview(buffer)[low - offset : high - offset] = data[low - at : high - at]

        self._files[spans[0][0]].stream(spans[0][1], ends[-1], copy_to_spans)

    def read(self, spans: Integers) -> BytesAndErrors:
        memory = self._buffers.take(int(spans[:, 2].sum()))
        self.read_into(memory.data, spans[:, 2].cumsum(), spans)
        return memory, np.zeros(len(spans), np.int64)

    def read_into(self, memory: memoryview, ends: Integers, spans: Integers) -> None:
        """Copies each span into `memory`, so that it ends at the given offset."""
        starts = (ends - spans[:, 2]).tolist()
        for start, end, buffer in zip(starts, ends.tolist(), self.read_apart(spans), strict=True):
            memory[start:end] = buffer

    def read_apart(self, spans: Integers) -> list[Any]:
        hold = self.hold(spans)
        self._request(hold.spans)
        while not hold.wait(0.1):
            pass
        rows, buffers = np.flatnonzero(spans[:, 2]).tolist(), list[Any]([b""] * len(spans))
        requests = hold.held.requests_for(hold.spans)
        for row, span, request in zip(rows, hold.spans, requests, strict=True):
            assert request
            buffers[row] = request.buffers[span]
            if span[0] in self._kept_sizes:
                _, offset, length = spans[row].tolist()
                buffers[row] = memoryview(buffers[row])[offset : offset + length]
        return buffers


def _neighbours(spans: list[Span]) -> Iterator[list[Span]]:
    """Cuts sorted spans into runs, each of which is worth one request."""
    run: list[Span] = []
    end = in_gaps = 0
    for span in spans:
        file, offset, length = span
        gap = max(offset - end, 0)
        if run and (
            file != run[0][0]
            or gap > min(_LONGEST_GAP, _MOST_IN_GAPS - in_gaps)
            or offset + length - run[0][1] > _LONGEST_REQUEST
        ):
            yield run
            run = []
        end, in_gaps = (max(end, offset + length), in_gaps + gap) if run else (offset + length, 0)
        run.append(span)
    if run:
        yield run
