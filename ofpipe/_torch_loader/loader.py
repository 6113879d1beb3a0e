"""DataLoader: torch's own, which also tells of its speed and can be resumed."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice
from typing import Any, TypeVar

from torch.utils import data

from ofpipe._base.ranks import rank_and_world_size
from ofpipe._deferred.trial import verdict
from ofpipe._torch_loader import hooks
from ofpipe._torch_loader.epoch import Epoch
from ofpipe._torch_loader.fetching import FILLER, Link
from ofpipe._torch_loader.generators import SamplerState, Snapshot
from ofpipe._torch_loader.seen import Seen
from ofpipe._torch_loader.state import State
from ofpipe._torch_loader.stats import DataLoaderStats

T_co = TypeVar("T_co", covariant=True)


class _Progress:
    """How far a loader has come. It is also the sampler that torch's iterators see."""

    def __init__(self) -> None:
        self.loaded: State | None = None  # until an epoch has gone past it
        self.epoch: Epoch | None = None  # the latest
        self.is_over = False
        self.is_beginning = False  # while torch sets up that epoch
        self.rewind: Snapshot | None = None  # for a run that goes on with new workers

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), {"loaded": self.loaded}

    def __iter__(self) -> Iterator[Any]:
        assert self.epoch
        return self.epoch.tasks()


class DataLoader(data.DataLoader[T_co]):
    """torch's DataLoader, with its arguments and its very batches, and much faster on photos.

    Your dataset, transform and `collate_fn` run where torch runs them, and make every draw. Their
    Pillow images only note the calls on them, and the native core does that work as the batch is
    made. docs/data-loader.md has the details.

    Args:
        dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn, pin_memory,
        drop_last, timeout, worker_init_fn, multiprocessing_context, generator, prefetch_factor,
        persistent_workers, pin_memory_device, in_order: Each means what it means in torch.

    Example:
        transform = timm.data.create_transform(224, is_training=True)
        train = torchvision.datasets.ImageFolder("photos/", transform)
        for images, labels in ofpipe.DataLoader(train, 64, shuffle=True, num_workers=2):
            ...
    """

    _trainers_limit: float | None = None  # of an epoch's batches

    # There is no `__init__`, since trainers read its signature and call it again.
    @cached_property
    def stats(self) -> DataLoaderStats:
        """How many images stayed on the fast way, and which calls took the others off it."""
        return DataLoaderStats()

    @cached_property
    def _progress(self) -> _Progress:
        return _Progress()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "timeout":
            value = hooks.MarkedTimeout(value)
            value.stats = self.stats
        super().__setattr__(name, value)

    @property
    def backend(self) -> str:
        """Who decodes JPEG files: "native", or "torch" where this is only torch's own loader."""
        return "torch" if verdict().obstacle else "native"

    @property
    def backend_reason(self) -> str:
        """What stands in the way of the native core, or which calls it leaves to Pillow."""
        obstacle, untrusted = verdict()
        doubts = [f"this Pillow rounds otherwise in {name}" for name in sorted(untrusted)]
        exits = [f"images left the fast way at {cause}" for cause in self.stats.slow_images]
        return obstacle or "; ".join(doubts + exits[:1]) or "no image has left the fast way"

    def __len__(self) -> int:
        hooks.patch_lightning()  # it asks for the length before it loads a state
        return super().__len__()

    def __iter__(self) -> Any:
        return _Iteration(self)

    @property
    def _index_sampler(self) -> Any:
        return self._progress if self._progress.is_beginning else super()._index_sampler

    def _begin(self) -> tuple[Epoch, Iterator[Any]]:
        samplers, progress = SamplerState(self), self._progress
        state, is_stream = (
            self._first_state(samplers),
            isinstance(self.dataset, data.IterableDataset),
        )
        loader = self
        if progress.loaded:
            self._iterator = None  # persistent workers have their own generators
            progress.rewind = None if state.start or state.seed is None else samplers.snapshot()
        if is_stream and state.start and len(state.workers or ()) != self.num_workers:
            loader = self._with_workers(len(state.workers or ()))
        expected = self._expected(state, samplers) if is_stream and state.start else None
        epoch = Epoch(super()._index_sampler, samplers, state, is_stream, self.in_order)
        progress.epoch, progress.is_over, progress.is_beginning = epoch, False, True
        try:
            if not state.start:
                return epoch, super().__iter__()
            with samplers.as_at(state.start):
                deliveries = data.DataLoader.__iter__(loader)
                if is_stream:
                    epoch.replay(deliveries, expected)
        finally:
            progress.is_beginning = False
        if is_stream:
            samplers.set_own_states(state.generators, state.samplers)
        if state.program and not loader.num_workers:
            state.program.restore()
        return epoch, deliveries

    def _first_state(self, samplers: SamplerState) -> State:
        """Gives the state that the next epoch starts from, with generators for each worker."""
        progress, unknown = self._progress, [None] * self.num_workers
        if (state := progress.loaded) is None:
            state = self._between_epochs()
        elif not state.start or state.start.epochs != samplers.epochs():
            samplers.set_own_states(state.generators, state.samplers)
            state = state.between_epochs()
        is_stream = isinstance(self.dataset, data.IterableDataset)
        if state.workers is not None and state.start and is_stream:
            return state  # its batches depend on the number of workers, so that stays
        has_workers = state.workers is not None and len(state.workers) == self.num_workers
        if has_workers and (state.start or self.persistent_workers):
            return state
        return replace(state, seed=None, workers=list(unknown))

    def _expected(self, state: State, samplers: SamplerState) -> Seen | None:
        """Gives what the replay of a stream must show, where that can be known.

        Another rank's state has neither that nor this rank's generators. It serves only if the
        order does not depend on those, which a pass with other generators tells.
        """
        if state.seen or not (state.is_borrowed or (self.persistent_workers and not state.seed)):
            return state.seen
        other = self._with_workers(len(state.workers or ()))
        other._progress = _Progress()
        with samplers.as_at(samplers.snapshot()):
            return reduce(Seen.with_batch, islice(other, state.batches), Seen())

    def _with_workers(self, count: int) -> "DataLoader[T_co]":
        other = copy.copy(self)
        vars(other).update(num_workers=count, persistent_workers=False)
        vars(other).update(prefetch_factor=self.prefetch_factor or 2)
        other.timeout = self.timeout if count else 0
        return other

    def _before_workers_start(self, iterator: Any, link: Link) -> None:
        progress = self._progress
        if not progress.is_beginning or not (epoch := progress.epoch) or not self.num_workers:
            return
        if progress.rewind:  # the saved run kept its workers, and so drew no seed for them
            SamplerState(self).restore(progress.rewind)
        if epoch.seed is None:
            epoch.seed = iterator._base_seed
        iterator._base_seed, progress.rewind = epoch.seed, None
        link.generators = epoch.latest_generators()

    def _between_epochs(self) -> State:
        state = State(None, None, rank_and_world_size()[0], **SamplerState(self).own_states())
        if self._iterator is None or (epoch := self._progress.epoch) is None:
            return state
        return replace(state, seed=epoch.seed, workers=epoch.latest_generators())

    def _with_lengths(self, state: State) -> State:
        """torch's iterators never ask for these, and a user's `__len__` may raise or draw."""
        samplers, lengths = SamplerState(self), dict.fromkeys(["samples", "length"])
        before, stream_length = samplers.snapshot(), self._IterableDataset_len_called
        for name, sized in ("samples", self.dataset), ("length", self):
            with suppress(Exception):
                lengths[name] = len(sized)  # type: ignore[arg-type]
        self._IterableDataset_len_called = stream_length
        samplers.restore_generators(before)
        return replace(state, **lengths)  # type: ignore[arg-type]

    def state_dict(self) -> dict[str, Any]:
        """Gives the position after the last batch that was handed over, in plain values.

        Example:
            torch.save({"model": model.state_dict(), "loader": loader.state_dict()}, "last.pt")
        """
        progress = self._progress
        if progress.loaded:
            return progress.loaded.saved()
        if progress.epoch is None or progress.is_over:
            return self._with_lengths(self._between_epochs()).saved()
        return self._with_lengths(progress.epoch.state()).saved()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next iteration give the rest of the saved epoch, without decoding its start.

        Example:
            loader.load_state_dict(torch.load("last.pt")["loader"])
        """
        if not state_dict:  # as torchdata has it
            return
        current = self._with_lengths(self._between_epochs())
        state = State.read(state_dict).fitted_to(current, self._trainers_limit)
        if state.start:
            SamplerState(self).set_epochs(state.start.epochs)
        self._progress.loaded, self._progress.epoch = state, None


class _Iteration:
    """One epoch: torch's own iterator, whose deliveries are opened here."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._progress = loader, loader._progress
        # A trainer may call set_epoch after iter(), and that decides whether a state still holds.
        self._begun = None if self._progress.loaded else loader._begin()

    def __iter__(self) -> "_Iteration":
        return self

    def __len__(self) -> int:
        return len(self._loader._index_sampler)

    def __next__(self) -> Any:
        epoch, deliveries = self._begun = self._begun or self._loader._begin()
        progress = self._progress
        try:
            batch, receipt = next(deliveries)
            while receipt.number == FILLER.number:
                batch, receipt = next(deliveries)
        except StopIteration:
            if epoch is progress.epoch:
                progress.loaded, progress.is_over = None, True
            raise
        epoch.hand_over(batch, receipt)
        if epoch is progress.epoch:
            progress.loaded = None
        return batch

    _next_data = __next__  # some prefetchers call it

    def __getattr__(self, name: str) -> Any:
        """Scripts stop the workers through torch's own attributes."""
        if not (begun := vars(self).get("_begun")):
            raise AttributeError(name)
        return getattr(begun[1], name)
