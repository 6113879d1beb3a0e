"""Pickles a batch in its worker, with the tensors' memory in blocks and not in the message."""

import ctypes
import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from ofpipe._deferred.tensors import DeferredTensor, TensorContent, make_contents, plain_alias
from ofpipe._torch_loader.blocks import LEAST_SHARED, Outbox, Reduction


class CallOnArrival:
    """Turns into the result of a call when it is unpickled."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduction = function, arguments

    def __reduce__(self) -> Reduction:
        return self._reduction


def pickled(batch: Any, outbox: Outbox) -> CallOnArrival:
    """Pickles the batch as torch's queue would, and makes its deferred tensors in the blocks."""
    file = io.BytesIO()
    pickler = _BatchPickler(file, outbox)
    pickler.dump(batch)
    make_contents(pickler.unwritten)
    return CallOnArrival(pickle.loads, file.getvalue())


class _BatchPickler(ForkingPickler):
    def __init__(self, file: io.BytesIO, outbox: Outbox) -> None:
        super().__init__(file)
        self._outbox = outbox
        self.unwritten: dict[TensorContent, torch.Tensor] = {}
        self._tensor_bytes = 0  # of the last tensor, whose storage comes next

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, DeferredTensor):
            return _same, (plain_alias(value, self._memory_for(value._content)),)
        if isinstance(value, torch.Tensor):
            self._tensor_bytes = value.numel() * value.element_size()
        elif type(value) is torch.UntypedStorage and value.device.type == "cpu":
            return self._outbox.reduction_of(value) or self._reduction_of_copy(value)
        return NotImplemented

    def _memory_for(self, content: TensorContent) -> torch.Tensor:
        if content.made is not None:
            return content.made
        if content not in self.unwritten:
            self.unwritten[content] = content.empty_tensor(self._outbox.allocate_shared)
        return self.unwritten[content]

    def _reduction_of_copy(self, storage: torch.UntypedStorage) -> Any:
        size = storage.nbytes()
        # torch shares the storage itself, and so copies one that has many small views only once.
        if not size or storage.is_shared() or size > max(LEAST_SHARED, 4 * self._tensor_bytes):
            return NotImplemented
        if size < LEAST_SHARED:
            return _storage_of, (ctypes.string_at(storage.data_ptr(), size),)
        return self._outbox.reduction_of(self._outbox.allocate_shared(size).copy_(storage))


def _same(value: Any) -> Any:
    return value


def _storage_of(content: bytes) -> torch.UntypedStorage:
    storage = torch.UntypedStorage(len(content), device="cpu")
    ctypes.memmove(storage.data_ptr(), content, len(content))
    return storage
