"""The device, and handing batches from a background thread's CUDA stream to the training loop's.

torch is imported only for a GPU, since conversion runs without it.
"""

import contextlib
import ctypes
import gc
import threading
from collections.abc import Iterator
from functools import cache
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._base import checks
from ofpipe._base.threads import PerProcess

if TYPE_CHECKING:
    import torch

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_CODE = type, ModuleType, FunctionType, FrameType  # these lead to the whole program
_MOST_OBJECTS = 100_000  # a batch may point to something as large as its dataset


def checked_device(device: object) -> str:
    """Gives "cpu", or "cuda:N" for a device that exists."""
    if device == "cpu":
        return "cpu"
    import torch

    try:
        parsed = torch.device(f"cuda:{device}" if isinstance(device, int) else str(device))
    except RuntimeError as error:
        raise ValueError(f"device must be 'cpu' or a CUDA device, not {device!r:.80}") from error
    if checks.choice("the device's type", parsed.type, ["cpu", "cuda"]) == "cpu":
        return "cpu"
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (parsed.index or 0) >= count:
        found = f"torch finds {count or 'no'} CUDA devices"
        raise RuntimeError(f"device={str(parsed)!r:.80} cannot be used: {found}")
    return f"cuda:{torch.cuda.current_device() if parsed.index is None else parsed.index}"


class Streams:
    """For the CPU, each method does nothing."""

    def __init__(self, device: str) -> None:
        self._device, self._on_gpu = device, device != "cpu"
        self._per_thread = PerProcess(threading.local)

    def side_stream(self) -> contextlib.AbstractContextManager[None]:
        """Work inside runs beside the model's, and has finished when the block ends."""
        return self._own_stream() if self._on_gpu else contextlib.nullcontext()

    @contextlib.contextmanager
    def _own_stream(self) -> Iterator[None]:
        import torch

        from ofpipe._backends.staging import Staging

        own = self._per_thread.get()
        with torch.cuda.device(self._device), _beside_captures():  # a new thread is on device 0
            if not hasattr(own, "stream"):
                # torch deals its streams in turn. Those of high priority are not dealt to captures.
                own.stream, own.staging = torch.cuda.Stream(priority=-1), Staging(pinned=True)
            with torch.cuda.stream(own.stream):
                own.is_inside = True
                try:
                    yield
                finally:
                    own.is_inside = False
                    own.stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
                    own.staging.reuse()

    def take(self, size: int) -> NDArray[np.uint8]:
        """Memory to upload from. Inside `side_stream` it is pinned, and lasts only as long."""
        own = self._per_thread.get()
        if getattr(own, "is_inside", False):
            return np.asarray(own.staging.take(size))
        return np.empty(size, np.uint8)

    def moved(self, items: Any) -> Any:
        """The tensors among nested lists, on the device."""
        if not self._on_gpu or isinstance(items, bytes | str):
            return items
        return list(map(self.moved, items)) if isinstance(items, list) else items.to(self._device)

    def to_claim(self, items: Any) -> list["torch.Tensor"]:
        """The tensors on a GPU that `items` holds now."""
        return [tensor for tensor in tensors_in(items) if tensor.is_cuda] if self._on_gpu else []

    def claim(self, items: Any) -> None:
        """Keeps the side stream from reusing their memory while the caller's kernels read it."""
        if tensors := self.to_claim(items):
            import torch

            stream = torch.cuda.current_stream(self._device)
            for tensor in tensors:
                tensor.record_stream(stream)


def tensors_in(items: Any) -> Iterator["torch.Tensor"]:
    """The dense tensors in containers, dataclasses and attributes, the nearest first."""
    import torch

    found, seen = [items], {id(items)}
    for item in islice(found, _MOST_OBJECTS):  # the list grows meanwhile
        if isinstance(item, torch.Tensor):
            if item.layout == torch.strided:
                yield item
            elif item.is_sparse:
                yield from (item._indices(), item._values())
        if isinstance(item, _CODE):
            continue
        for held in filter(gc.is_tracked, gc.get_referents(item)):  # numbers and texts are not
            if id(held) not in seen:
                seen.add(id(held))
                found.append(held)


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
