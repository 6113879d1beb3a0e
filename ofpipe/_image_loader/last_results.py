"""Notices a function of batches that returns the same memory each time."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

_PROBED_BYTES = 1024  # about so many bytes of a tensor are compared


class _Returned(NamedTuple):
    tensor: torch.Tensor  # held, so that no new tensor gets its address
    probe: torch.Tensor


class LastResults:
    """Stops a function that overwrites an earlier batch, which may still wait or be in use.

    It compares a few bytes, since copying every result would be as slow as most functions are.
    """

    def __init__(self) -> None:
        self._last: dict[str, dict[int, _Returned]] = {}  # by function, and by address

    def check(self, name: str, given: Any, returned: Any) -> None:
        last, inputs = self._last.get(name, {}), {*map(_address, _plain_tensors(given))}
        found = {
            tensor.data_ptr(): _Returned(tensor, _probe(tensor))
            for tensor in _plain_tensors(returned)
            if _address(tensor) not in inputs
        }
        self._last[name] = found
        # A constant tensor may come with each batch.
        if not all(found[at].probe.equal(last[at].probe) for at in found.keys() & last.keys()):
            raise RuntimeError(
                f"{name} has overwritten a tensor that it returned for an earlier batch, which "
                "was still waiting or in use: return a clone() of its buffer"
            )


def _plain_tensors(items: Any) -> Iterator[torch.Tensor]:
    """Yields the tensors in lists and dicts, less the kinds that may have no memory."""
    if type(items) is torch.Tensor:
        if items.layout == torch.strided and items.numel() and not items.is_meta:
            yield items
    elif isinstance(items, list | tuple | Mapping):
        for item in items.values() if isinstance(items, Mapping) else items:
            yield from _plain_tensors(item)


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _probe(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a copy of a few bytes from all over the tensor's memory."""
    memory = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    return memory[:: len(memory) // _PROBED_BYTES | 1].clone()
