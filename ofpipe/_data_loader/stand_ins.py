"""What a DataLoader shows as its dataset, collate_fn and batch sampler.

Accelerate and transformers build a plain loader from those three, so the speed lives in them.
"""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils.data import BatchSampler, SequentialSampler, default_collate, get_worker_info

from ofpipe._base.ranks import rank_and_world_size
from ofpipe._data_loader.batches import NO_MORE, BatchMaker, Made, Request, start_of
from ofpipe._data_loader.lookahead import Lookahead
from ofpipe._data_loader.order import digest
from ofpipe._data_loader.threads import Jobs, Threads, WorkerOptions
from ofpipe._data_loader.understanding import Memory, Understanding

_LEAST_REMEMBERED = 1 << 16  # batches, of those that come unannounced


@dataclass(frozen=True)
class Delivery:
    """How batches are to be made and handed over."""

    options: WorkerOptions
    batch_size: int
    collate_fn: Callable[[Any], Any]
    pin_memory: bool
    generator: torch.Generator | None
    sampler_has_epochs: bool


class Service:
    """Makes one dataset's batches, for its own loader or for one that was built from it."""

    def __init__(self, dataset: Any, delivery: Delivery) -> None:
        self.dataset, self.delivery, self.epoch = dataset, delivery, 0
        self._memory, self._threads = Memory(), Threads(delivery.options, delivery.batch_size)
        self._lookahead: tuple[int, Lookahead] | None = None  # with its process
        self._times_seen = Counter[Any]()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dataset, self.delivery)

    def understanding(self, obstacle: str | None = None) -> Understanding:
        return Understanding(self.dataset, self._memory, obstacle)

    def jobs(self, understanding: Understanding, delivery: Delivery) -> Jobs:
        collates = delivery.collate_fn is not default_collate
        if (delivery.options, collates) != (self._threads.options, self._threads.collates):
            self._threads = Threads(delivery.options, delivery.batch_size, collates)
        return Jobs(understanding, self._threads, delivery.collate_fn, delivery.pin_memory)

    def announce(self, batches: Iterator[list[Any]], sampler: Any) -> Iterator[list[Any]]:
        def new_jobs() -> Jobs:
            (understanding := self.understanding()).warn_once()
            return self.jobs(understanding, self.delivery)

        def start_for(first: Sequence[Any], has_skipped: bool) -> int:
            # A shuffled order tells the epochs apart by itself, even where a resumed trainer
            # has lost count of them.
            is_fixed = isinstance(sampler, SequentialSampler) or not getattr(sampler, "shuffle", 1)
            name = digest(first), getattr(sampler, "epoch", self.epoch) if is_fixed else 0
            self._times_seen[name] += not has_skipped
            return start_of(self._seed(), *name, max(self._times_seen[name], 1))

        sizes = self.delivery.batch_size, rank_and_world_size()[1]
        lookahead = Lookahead(batches, *sizes, new_jobs, start_for)
        self._lookahead = os.getpid(), lookahead
        return iter(lookahead)

    def samples(self, indices: Sequence[Any]) -> Made:
        process, lookahead = self._lookahead or (None, None)
        if lookahead and process == os.getpid() and (made := lookahead.take(indices)):
            return made
        (understanding := self.understanding()).warn_once()
        if get_worker_info() and self._threads.depth:  # its siblings have the other cores
            self._threads = Threads(WorkerOptions(), 1)
        seen, name = self._times_seen, digest(indices)
        seen[name] = seen.pop(name, 0) + 1
        if len(seen) > max(_LEAST_REMEMBERED, len(self.dataset) // max(len(indices), 1) + 1):
            del seen[next(iter(seen))]
        request = Request(indices, start_of(self._seed(), name, seen[name]), NO_MORE)
        return BatchMaker(understanding, self._threads.runtime).make(request)

    def _seed(self) -> int:
        generator = None if get_worker_info() else self.delivery.generator
        return (generator or torch.default_generator).initial_seed()


class FastDataset:
    """The user's dataset in all but `__getitems__`: attributes are read from it and set on it."""

    _ofpipe_service: Service

    def __init__(self, service: Service) -> None:
        vars(self)["_ofpipe_service"] = service

    def _ofpipe_original(self) -> Any:
        return self._ofpipe_service.dataset

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # for isinstance
        return type(self._ofpipe_original())

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return FastDataset, (self._ofpipe_service,)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_ofpipe"):
            raise AttributeError(name)
        # Scripts that find this method on a dataset leave the sampler's uncalled.
        if name == "set_epoch" and not self._ofpipe_service.delivery.sampler_has_epochs:
            return partial(setattr, self._ofpipe_service, "epoch")
        return getattr(self._ofpipe_original(), name)

    def __dir__(self) -> list[str]:
        return dir(self._ofpipe_original())

    def __copy__(self) -> Any:
        return copy.copy(self._ofpipe_original())

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._ofpipe_original(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._ofpipe_original(), name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(other == self._ofpipe_original())

    def __hash__(self) -> int:
        return hash(self._ofpipe_original())

    def __repr__(self) -> str:
        return repr(self._ofpipe_original())

    def __add__(self, other: Any) -> Any:
        return self._ofpipe_original() + other

    def __len__(self) -> int:
        return len(self._ofpipe_original())

    def __getitem__(self, index: Any) -> Any:
        return self._ofpipe_original()[index]

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        return self._ofpipe_service.samples(indices)


@dataclass(frozen=True)
class Collate:
    """The user's collate_fn, unless that has run in the background already."""

    function: Callable[[Any], Any]

    def __call__(self, samples: Any) -> Any:
        if isinstance(samples, Made):
            return samples.collate(self.function)
        return self.function(samples)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "function":
            raise AttributeError(name)
        return getattr(self.function, name)


class AnnouncingBatchSampler(BatchSampler):
    """torch's, but the service sees its batches coming."""

    service: Service | None = None

    def __iter__(self) -> Iterator[list[int]]:
        batches = super().__iter__()
        return self.service.announce(batches, self.sampler) if self.service else batches
