"""Storage for object stores and web servers, where a request costs more than its bytes."""

import bisect
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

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


@dataclass(eq=False)
class _Piece:
    """It has bytes of its own, so that a block is freed record by record."""

    span: Span
    request: Task[None] | None = None
    data: memoryview = field(default_factory=lambda: memoryview(b""))

    def is_idle(self) -> bool:
        return self.request is None or self.request.error is not None


@dataclass
class _Held:
    pieces: list[_Piece]

    def wait(self, seconds: float) -> bool:
        return Requests(piece.request for piece in self.pieces if piece.request).wait(seconds)


@dataclass
class _State:
    lock: threading.Lock = field(default_factory=threading.Lock)
    pieces: dict[Span, weakref.ref[_Piece]] = field(default_factory=dict)
    kept: dict[int, _Piece] = field(default_factory=dict)  # by file
    blocks: "_core.native.BlockPool | None" = field(
        default_factory=lambda: None if _core.missing_reason else _core.native.BlockPool()
    )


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
        state = self._state.get()
        with state.lock:
            return _Held([self._piece(state, *span) for span in spans.tolist() if span[2]])

    def _piece(self, state: _State, file: int, offset: int, length: int) -> _Piece:
        if file in self._kept_sizes:
            return state.kept.setdefault(file, _Piece((file, 0, self._kept_sizes[file])))
        weak = state.pieces.get(span := (file, offset, length))
        if not (piece := weak and weak()):
            # A WeakValueDictionary's callback would swallow a Ctrl-C that landed in it.
            state.pieces[span] = weakref.ref(piece := _Piece(span), partial(state.pieces.pop, span))
        return piece

    def fetch(self, spans: Integers) -> None:
        """Also those whose request has failed."""
        pieces = sorted(set(self.hold(spans).pieces), key=lambda piece: piece.span)
        with self._state.get().lock:
            for run in _neighbours([piece for piece in pieces if piece.is_idle()]):
                weak = [(piece.span, weakref.ref(piece)) for piece in run]
                request = self._requests.start(partial(self._fill, weak))
                for piece in run:
                    piece.request = request

    def _fill(self, run: list[tuple[Span, weakref.ref[_Piece]]]) -> None:
        """Of the pieces that someone still holds."""
        wanted = [(span, weak) for span, weak in run if weak()]
        if not wanted:
            return
        (file, start, _), blocks = wanted[0][0], self._state.get().blocks
        ends = [*accumulate((offset + length for (_, offset, length), _ in wanted), max)]

        def deal_out(at: int, data: memoryview) -> None:
            for i in range(bisect.bisect_right(ends, at), len(wanted)):
                (_, offset, length), piece = wanted[i][0], wanted[i][1]()
                if offset >= at + len(data):
                    return
                low, high = max(at, offset), min(at + len(data), offset + length)
                if piece and low < high:
                    if not piece.data:
                        memory = blocks.take(length) if blocks else np.empty(length, np.uint8)
                        piece.data = memory.data
                    piece.data[low - offset : high - offset] = data[low - at : high - at]

        self._files[file].stream(start, ends[-1], deal_out)

    def read(self, spans: Integers) -> Fetched:
        lengths = spans[:, 2]
        memory = self._buffers.take(int(lengths.sum()))
        self.read_into(memory.data, lengths.cumsum() - lengths, spans)
        return Fetched(memory, np.zeros(len(spans), np.int64))

    def read_into(self, memory: memoryview, starts: Integers, spans: Integers) -> None:
        held = self.hold(spans)
        self.fetch(spans)
        wait_until_here(held)
        places = np.column_stack([starts, spans[:, 1:]])[spans[:, 2] > 0].tolist()
        for piece, (start, offset, length) in zip(held.pieces, places, strict=True):
            within = offset - piece.span[1]
            memory[start : start + length] = piece.data[within : within + length]


def _neighbours(pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    """Cuts sorted pieces into runs, each of which is worth one request."""
    run: list[_Piece] = []
    end = bridged = 0
    for piece in pieces:
        file, offset, length = piece.span
        gap = max(offset - end, 0)
        if run and (
            file != run[0].span[0]
            or gap > min(_BRIDGED_GAP, _MOST_BRIDGED - bridged)
            or offset + length - run[0].span[1] > _LONGEST_JOINED
        ):
            yield run
            run = []
        end, bridged = (max(end, offset + length), bridged + gap) if run else (offset + length, 0)
        run.append(piece)
    if run:
        yield run
