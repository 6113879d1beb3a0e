"""Pickles a batch in its worker, with the tensors' memory in blocks and not in the message."""

import ctypes
import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch

from ofpipe._deferred.tensors import Content, Deferred, plain_alias
from ofpipe._torch_loader.blocks import LEAST_SHARED, Outbox, OwnBlock, storage_in

Reduction = tuple[Callable[..., Any], tuple[Any, ...]]


class Call:
    """Whoever unpickles this gets the result of the call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduction = function, arguments

    def __reduce__(self) -> Reduction:
        return self._reduction


class Parcel(NamedTuple):
    """A pickled batch. The values of its deferred tensors are still to be written."""

    batch: Call
    pending: dict[Content, torch.Tensor]
    blocks: list[OwnBlock]
    size: int  # of its storages in those blocks


def packed(batch: Any, outbox: Outbox, lease: Callable[[OwnBlock], Reduction]) -> Parcel:
    """Takes the batch as torch's queue would. `lease` tells how a block is found on arrival."""
    file = io.BytesIO()
    packer = _Packer(file, outbox, lease)
    packer.dump(batch)
    return Parcel(Call(pickle.loads, file.getvalue()), packer.pending, packer.blocks, packer.size)


class _Packer(ForkingPickler):
    def __init__(
        self, file: io.BytesIO, outbox: Outbox, lease: Callable[[OwnBlock], Reduction]
    ) -> None:
        super().__init__(file)
        self._outbox, self._lease = outbox, lease
        self.pending: dict[Content, torch.Tensor] = {}
        self.blocks: list[OwnBlock] = []
        self.size = 0
        self._shown = 0  # the bytes of the last tensor, whose storage comes next

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Deferred):
            return _same, (plain_alias(value, self._memory_for(value._content)),)
        if isinstance(value, torch.Tensor):
            self._shown = value.numel() * value.element_size()
        elif type(value) is torch.UntypedStorage and value.device.type == "cpu":
            return self._storage(value)
        elif type(value) is OwnBlock:
            self.blocks.append(value)
            return self._lease(value)
        return NotImplemented

    def _memory_for(self, content: Content) -> torch.Tensor:
        if content.made is not None:
            return content.made
        if content not in self.pending:
            self.pending[content] = content.new_tensor(self._outbox.allocate_shared)
        return self.pending[content]

    def _storage(self, storage: torch.UntypedStorage) -> Any:
        size, place = storage.nbytes(), self._outbox.place_of(storage)
        if place is None:
            # torch's way shares the memory itself, and copies a large tensor only once.
            if not size or storage.is_shared() or size > max(LEAST_SHARED, 4 * self._shown):
                return NotImplemented
            if size < LEAST_SHARED:
                return _storage_of, (ctypes.string_at(storage.data_ptr(), size),)
            place = self._outbox.place_of(self._outbox.allocate(size).copy_(storage))
        assert place
        self.size += size
        return storage_in, (*place, size)


def _same(value: Any) -> Any:
    return value


def _storage_of(content: bytes) -> torch.UntypedStorage:
    storage = torch.UntypedStorage(len(content), device="cpu")
    ctypes.memmove(storage.data_ptr(), content, len(content))
    return storage
