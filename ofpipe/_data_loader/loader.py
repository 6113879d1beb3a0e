"""DataLoader: its arguments, its choice between our pipeline and torch's, and its state."""

import math
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import nullcontext, suppress
from dataclasses import asdict, fields, replace
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch.utils import data

from ofpipe._base.ranks import rank_and_world_size
from ofpipe._data_loader.batches import start_of
from ofpipe._data_loader.datasets import unwrapped
from ofpipe._data_loader.iteration import Iteration, OwnBatches, Progress, TorchBatches
from ofpipe._data_loader.order import Drawers, Order, State
from ofpipe._data_loader.stand_ins import (
    AnnouncingBatchSampler,
    Collate,
    Delivery,
    FastDataset,
    Service,
)
from ofpipe._data_loader.threads import WorkerOptions
from ofpipe._data_loader.understanding import Understanding

_LIGHTNING = "lightning.", "pytorch_lightning."
_USUAL_BATCH = 32  # where a batch sampler does not tell


class DataLoader(data.DataLoader[Any]):
    """torch's DataLoader, with its arguments and rules, and much faster on the datasets it knows.

    Those are torchvision's ImageFolder and ImageNet, timm's image dataset and ofpipe's
    ImageDataset, also within Subset and ConcatDataset. It reads their transform, and does the same
    work in native threads. Any other dataset goes to torch's own loader, with one warning.
    `backend` and `backend_reason` say which way was taken. docs/data-loader.md has the details.

    Args:
        dataset: Any dataset that torch's loader takes.
        batch_size, shuffle, sampler, batch_sampler, drop_last, generator: As in torch. The data
            is split over ranks only by a sampler, such as DistributedSampler.
        num_workers: The number of decoding threads. With 0 the caller's own thread does the work.
        collate_fn, pin_memory: As in torch. Both run in the background.
        prefetch_factor: How many batches are made ahead, in all.
        timeout: The longest wait for a batch, in seconds, or 0 for no limit.
        worker_init_fn, multiprocessing_context, persistent_workers, pin_memory_device, in_order:
            They matter only where torch's own loader does the work.

    Example:
        transform = timm.data.create_transform(224, is_training=True)
        train = torchvision.datasets.ImageFolder("photos/", transform)
        for images, labels in ofpipe.DataLoader(train, 64, shuffle=True, num_workers=2):
            ...
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        options = WorkerOptions(
            num_workers, prefetch_factor, persistent_workers, timeout, multiprocessing_context
        )
        if type(dataset) is FastDataset and options == WorkerOptions():  # rebuilt by a trainer
            options = dataset._ofpipe_service.delivery.options
        super().__init__(
            unwrapped(dataset),
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            collate_fn=collate_fn.function if isinstance(collate_fn, Collate) else collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            worker_init_fn=worker_init_fn,
            generator=generator,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
            **vars(options),
        )
        self._hidden_options: WorkerOptions | None = None
        self._service = Service(unwrapped(dataset), self._delivery())
        self._progress, self._feed = Progress(), _Feed()
        self._torchs: data.DataLoader[Any] | None = None  # kept for its persistent workers
        self._seed_was_drawn: tuple[int, int] | None = None  # for them, and the epochs since
        (understanding := self._understanding()).warn_once()
        if not understanding.obstacle:
            self._show_stand_ins()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # A loader that a trainer builds from this one collates in the background too.
        if name == "collate_fn" and type(vars(self).get("dataset")) is FastDataset:
            vars(self)[name] = value if isinstance(value, Collate) else Collate(value)
            self._service.delivery = self._delivery()

    def _delivery(self) -> Delivery:
        names = [each.name for each in fields(WorkerOptions)]
        options = WorkerOptions(*(getattr(self, name) for name in names))
        if self._hidden_options:
            count = self.num_workers or self._hidden_options.num_workers
            options = replace(self._hidden_options, num_workers=count)
        size = getattr(self.batch_sampler, "batch_size", None)
        size = size if isinstance(size, int) and size > 0 else _USUAL_BATCH
        collate_fn = self.collate_fn
        collate_fn = collate_fn.function if isinstance(collate_fn, Collate) else collate_fn
        samplers = self.sampler, self.batch_sampler, getattr(self.batch_sampler, "sampler", None)
        has_epochs = any(hasattr(each, "set_epoch") for each in samplers)
        return Delivery(options, size, collate_fn, self.pin_memory, self.generator, has_epochs)

    def _understanding(self) -> Understanding:
        is_batched = self.batch_sampler is not None
        return self._service.understanding(None if is_batched else "batch_size is None")

    def _show_stand_ins(self) -> None:
        service, batches = self._service, self.batch_sampler
        # Lightning builds a loader that was made in one of its hooks again from the arguments,
        # and another type of batch sampler would clash with those.
        if type(batches) is data.BatchSampler and not hasattr(self, "__pl_saved_args"):
            batches = AnnouncingBatchSampler(batches.sampler, batches.batch_size, batches.drop_last)
        if type(batches) is AnnouncingBatchSampler:
            batches.service = service
        self._hidden_options, self.multiprocessing_context = service.delivery.options, None
        shown = asdict(WorkerOptions())
        del shown["multiprocessing_context"]
        collate_fn = Collate(self.collate_fn)
        vars(self).update(
            shown, dataset=FastDataset(service), batch_sampler=batches, collate_fn=collate_fn
        )

    @property
    def backend(self) -> str:
        """Who makes the batches: "native", or "torch" for torch's own loader."""
        return "torch" if self._understanding().obstacle else "native"

    @property
    def backend_reason(self) -> str:
        """What stands in the way of the native back end, or which steps run in Python."""
        understanding = self._understanding()
        doubts = "; ".join(understanding.doubts)
        return understanding.obstacle or doubts or "ofpipe knows the dataset and all of its steps"

    def check_worker_number_rationality(self) -> None:
        """Threads need no such warning, and torch's own loader gives it where that runs."""

    def __iter__(self) -> Any:
        # A trainer may call set_epoch after iter(), and that decides whether a state still holds.
        return Iteration(self._begin, self, is_lazy=self._progress.loaded is not None)

    def _begin(self) -> Iterator[Any]:
        (understanding := self._understanding()).warn_once()
        drawers, progress, delivery = Drawers(self), self._progress, self._delivery()
        state = progress.loaded
        if state is None or state.start is None or state.start["epochs"] != drawers.epochs():
            if state is not None:
                drawers.set_own_states(state.generators, state.samplers)
            seed = 0 if understanding.obstacle else self._new_seed(delivery.options)
            state = replace(self._between_epochs(), seed=seed)
        if isinstance(self.dataset, data.IterableDataset):
            torchs = partial(data.DataLoader.__iter__, weakref.proxy(self))
            progress.order = order = Order(torchs, drawers, state, has_indices=False)
            return TorchBatches(order, progress, order.begun())
        # Not a method: in a cycle, torch's workers would take seconds to stop.
        indices = partial(_indices_of, self.sampler, self.batch_sampler, not understanding.obstacle)
        progress.order = order = Order(indices, drawers, state, has_indices=True)
        if understanding.obstacle:
            self._feed.order = order
            with drawers.as_at(state.start) if state.start else nullcontext():
                return TorchBatches(order, progress, iter(self._torchs_loader(delivery)))
        start = start_of(state.seed, rank_and_world_size()[0])
        return OwnBatches(order, progress, self._service.jobs(understanding, delivery), start)

    def _new_seed(self, options: WorkerOptions) -> int:
        """Drawn just when torch draws its workers' seed, so that the sampler's order is torch's."""
        seed, epochs = self._seed_was_drawn or (None, 0)
        if seed is None or not options.persistent_workers:
            drawn = torch.empty(
                (), dtype=torch.int64, device=getattr(self.generator, "device", None)
            )
            seed, epochs = int(drawn.random_(generator=self.generator)), 0
        self._seed_was_drawn = seed, epochs + 1
        return start_of(seed, epochs)

    def _torchs_loader(self, delivery: Delivery) -> data.DataLoader[Any]:
        if self._torchs is not None:
            return self._torchs
        order: dict[str, Any] = {"batch_sampler": self._feed}
        if self.batch_sampler is None:
            order = {"sampler": self._feed, "batch_size": None}
        loader = data.DataLoader(
            self._service.dataset,
            collate_fn=delivery.collate_fn,
            pin_memory=self.pin_memory,
            worker_init_fn=self.worker_init_fn,
            generator=self.generator,
            pin_memory_device=self.pin_memory_device,
            in_order=self.in_order,
            **order,
            **vars(delivery.options),
        )
        self._torchs = loader if delivery.options.persistent_workers else None
        return loader

    def _between_epochs(self) -> State:
        samples = len(self.dataset) if isinstance(self.dataset, Sized) else None
        length = None
        with suppress(TypeError, NotImplementedError):  # an endless sampler
            length = len(self)
        return State(samples, length, rank_and_world_size()[0], **Drawers(self).own_states())

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed over, in plain values.

        Example:
            torch.save({"model": model.state_dict(), "loader": loader.state_dict()}, "last.pt")
        """
        progress = self._progress
        if progress.loaded:
            return progress.loaded.saved()
        if progress.order is None or not (state := progress.order.state()).start:
            return self._between_epochs().saved()
        return replace(state, **Drawers(self).own_states()).saved()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next iteration give the rest of the saved epoch, without decoding its start.

        Example:
            loader.load_state_dict(torch.load("last.pt")["loader"])
        """
        if not state_dict:  # as torchdata has it
            return
        limit = _lightnings_limit(sys._getframe(1), self)
        state = State.read(state_dict).fitted_to(self._between_epochs(), limit)
        if state.start:
            Drawers(self).set_epochs(state.start["epochs"])
        self._progress.loaded, self._progress.order = state, None


def _lightnings_limit(caller: FrameType, loader: DataLoader) -> float | None:
    """How many batches Lightning takes in an epoch, or None if the caller is someone else."""
    if not caller.f_globals.get("__name__", "").startswith(_LIGHTNING):
        return None
    combined = caller.f_locals.get("self")
    loaders, limits = getattr(combined, "flattened", ()), getattr(combined, "limits", None) or ()
    return next(
        (most for each, most in zip(loaders, limits, strict=False) if each is loader), math.inf
    )


def _indices_of(
    sampler: Iterable[Any], batch_sampler: Iterable[Any] | None, as_lists: bool
) -> Iterator[Any]:
    if type(batch_sampler) is AnnouncingBatchSampler:
        return data.BatchSampler.__iter__(batch_sampler)
    if batch_sampler is None:
        return iter(sampler)
    return map(list, batch_sampler) if as_lists else iter(batch_sampler)


class _Feed:
    """The sampler of torch's own loader, which may outlive an epoch."""

    order: Order

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()
