"""Hands batches from a background thread's CUDA stream to the training loop's."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from ofpipe._base.threads import PerProcess


class Delivery:
    """For the CPU, each method does nothing."""

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self._on_gpu = self.device.type == "cuda"
        self._per_thread = PerProcess(threading.local)

    def side_stream(self) -> contextlib.AbstractContextManager[None]:
        """Work inside runs beside the model's, and has finished when the block ends."""
        return self._own_stream() if self._on_gpu else contextlib.nullcontext()

    @contextlib.contextmanager
    def _own_stream(self) -> Iterator[None]:
        own = self._per_thread.get()
        with torch.cuda.device(self.device):  # a new thread starts out on device 0
            if not hasattr(own, "stream"):
                own.stream = torch.cuda.Stream()
            with torch.cuda.stream(own.stream):
                try:
                    yield
                finally:
                    own.stream.synchronize()

    def moved(self, items: Any) -> Any:
        """The tensors among nested lists, on the device."""
        if not self._on_gpu:
            return items
        if isinstance(items, list):
            return [self.moved(item) for item in items]
        return items.to(self.device) if isinstance(items, torch.Tensor) else items

    def claim(self, items: Any) -> None:
        """Keeps the side stream from reusing their memory while the caller's kernels read it."""
        if not self._on_gpu:
            return
        if isinstance(items, list):
            for item in items:
                self.claim(item)
        elif isinstance(items, torch.Tensor) and items.is_cuda:
            items.record_stream(torch.cuda.current_stream(self.device))
