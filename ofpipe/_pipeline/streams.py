"""Lends CUDA streams to background threads, and hands their batches to the training loop's stream.

torch is imported only for a GPU, since conversion runs without it.
"""

import contextlib
import ctypes
import gc
import inspect
import threading
from collections import deque
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import islice
from types import FrameType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.cuda.pinned_buffer import PinnedBuffer
from ofpipe._base.threads import PerProcess
from ofpipe._pipeline.devices import Device

if TYPE_CHECKING:
    import torch

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_CODE = type, ModuleType, FunctionType, FrameType  # these lead to the whole program
_DICT_VIEWS: tuple[Any, ...] = type({}.keys()), type({}.values()), type({}.items())
_COLLECTIONS = list, tuple, set, frozenset, deque, dict, *_DICT_VIEWS
_ITERATORS: tuple[Any, ...] = zip, map, enumerate, type(iter([])), type(iter(()))
_MOST_OBJECTS = 100_000  # a batch may point to something as large as its dataset
_MOST_STREAMS = 4  # for each device; further threads share them


class _StreamPool:
    """Holds the side streams of one device, for all loaders of the process.

    torch reuses freed memory only on the stream that it was taken on. So each further stream would
    keep memory of its own, and torch would in the end deal us the streams of other libraries.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: dict[torch.cuda.Stream, int] = {}

    @contextlib.contextmanager
    def lent(self) -> Iterator["torch.cuda.Stream"]:
        """Lends the first of the least busy streams. The pool's device must be the current one."""
        import torch

        users = self._users
        with self._lock:
            if all(users.values()) and len(users) < _MOST_STREAMS:
                users[torch.cuda.Stream(priority=-1)] = 0  # captures get those of low priority
            stream = min(users, key=users.__getitem__)
            users[stream] += 1
        try:
            yield stream
        finally:
            with self._lock:
                users[stream] -= 1


_pools: PerProcess[dict[str, _StreamPool]] = PerProcess(dict)


class Streams:
    """Moves one runtime's work to side streams and its batches back. On a CPU it does nothing."""

    def __init__(self, device: Device) -> None:
        self._device, self._on_gpu = device, device.is_gpu
        self._per_thread = PerProcess(threading.local)
        self._pinned = PerProcess(partial(PinnedBuffer, pinned=True))

    def side_stream(self) -> contextlib.AbstractContextManager[None]:
        """Runs a block's work beside the model's. It has finished when the outermost block ends."""
        if not self._on_gpu or self._is_inside():
            return contextlib.nullcontext()
        return self._on_side_stream()

    def _is_inside(self) -> bool:
        return getattr(self._per_thread.get(), "is_inside", False)

    @contextlib.contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        import torch

        from ofpipe._backends.transfer import sleep_until_done

        own, name = self._per_thread.get(), self._device.name
        with (
            torch.cuda.device(name),  # a new thread is on device 0
            _beside_captures(),
            _pools.get().setdefault(name, _StreamPool()).lent() as stream,
            torch.cuda.stream(stream),
        ):
            own.is_inside = True
            try:
                yield
            finally:
                own.is_inside = False
                sleep_until_done(stream)
                self._pinned.get().reuse()

    def take(self, size: int) -> NDArray[np.uint8]:
        """Returns memory to upload from. In `side_stream` it is pinned, and lasts only as long."""
        return self._pinned.get().take(size) if self._is_inside() else np.empty(size, np.uint8)

    def moved(self, items: Any) -> Any:
        """Returns a tensor or nested lists with each tensor on the device."""
        if not self._on_gpu or isinstance(items, bytes | str):
            return items
        if isinstance(items, list):
            return list(map(self.moved, items))
        from ofpipe._backends.transfer import sent

        return sent(items, self._device.name)

    def to_claim(self, items: Any) -> list["torch.Tensor"]:
        """Returns the tensors on a GPU that `items` holds now."""
        return [tensor for tensor in tensors_in(items) if tensor.is_cuda] if self._on_gpu else []

    def claim(self, items: Any) -> None:
        """Keeps the side stream from reusing their memory while the caller's kernels read it."""
        if tensors := self.to_claim(items):
            import torch

            stream = torch.cuda.current_stream(self._device.name)
            for tensor in tensors:
                tensor.record_stream(stream)


def tensors_in(items: Any) -> Iterator["torch.Tensor"]:
    """Yields the dense tensors in containers, dataclasses and attributes, the nearest first."""
    import torch

    found, seen = [items], {id(items)}
    for item in islice(found, _MOST_OBJECTS):  # the list grows meanwhile
        if isinstance(item, torch.Tensor):
            if item.layout == torch.strided:
                yield item
            elif item.is_sparse:
                yield from (item._indices(), item._values())
        # Numbers, strings and tuples of those are not tracked, and a dataset has millions.
        for held in filter(gc.is_tracked, _contents(item)):
            if id(held) not in seen:
                seen.add(id(held))
                found.append(held)


def _contents(item: Any) -> list[Any]:
    """Returns an object's elements, slots and `__dict__`, without calling a subclass's methods."""
    kind: Any = type(item)
    if issubclass(kind, _CODE):
        return []
    if kind is MappingProxyType:
        return list(item.items())
    if kind in _ITERATORS:
        return list(item.__reduce__())  # which holds what it iterates over
    if inspect.isgenerator(item):
        return list(inspect.getgeneratorlocals(item).values())
    contents = list(dict.values(item)) if issubclass(kind, dict) else []
    for base in _COLLECTIONS:
        if issubclass(kind, base):
            contents += base.__iter__(item)
    for slot in _slots_of(kind):
        with contextlib.suppress(AttributeError):  # it has not been set
            contents.append(slot.__get__(item))
    return contents


@lru_cache(maxsize=256)
def _slots_of(kind: Any) -> list[Any]:
    """Returns the descriptors of `__slots__` and `__dict__`, which run none of a class's code."""
    return [
        member
        for base in kind.__mro__
        for name, member in vars(base).items()
        if name == "__dict__" or isinstance(member, MemberDescriptorType)
    ]


@contextlib.contextmanager
def _beside_captures() -> Iterator[None]:
    """Lets this thread allocate and wait while another captures a CUDA graph.

    By default CUDA refuses such calls from any thread, and fails the capture too.
    """
    import torch

    if torch.version.cuda is None:  # ROCm
        yield
        return
    mode = ctypes.c_int(_RELAXED)
    _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
