"""Defines DataLoader: torch's own, which also reports on its speed and can be resumed."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice
from typing import Any, TypeVar

from torch.utils import data

from ofpipe._base.ranks import rank_and_world_size
from ofpipe._deferred.pillow_trial import trial_result
from ofpipe._torch_loader import hooks
from ofpipe._torch_loader.fetching import FILLER, WorkerLink
from ofpipe._torch_loader.generators import SamplerSnapshot, SamplerState
from ofpipe._torch_loader.resume_state import ResumeState
from ofpipe._torch_loader.sampler_epoch import SamplerEpoch
from ofpipe._torch_loader.stats import DataLoaderStats
from ofpipe._torch_loader.stream_digest import StreamDigest

T_co = TypeVar("T_co", covariant=True)


class _ResumeProgress:
    """Holds how far a loader has come. torch's iterators get it in place of the sampler."""

    def __init__(self) -> None:
        self.loaded: ResumeState | None = None  # until an epoch has gone past it
        self.epoch: SamplerEpoch | None = None  # the latest
        self.is_over = False  # the loop has asked that epoch for a batch past its last
        self.is_beginning = False  # while torch sets up that epoch
        self.rewind: SamplerSnapshot | None = None  # undoes the draw of a seed for new workers

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), {"loaded": self.loaded}

    def __iter__(self) -> Iterator[Any]:
        assert self.epoch
        return self.epoch.requests()


class DataLoader(data.DataLoader[T_co]):
    """Gives the very batches of torch's DataLoader, with its arguments, much faster on photos.

    Your dataset, transform and `collate_fn` run where torch runs them, and make every draw. Their
    Pillow images only note the calls on them, and the native core does that work as the batch is
    made.

    Each argument means what it means in torch: `dataset`, `batch_size`, `shuffle`, `sampler`,
    `batch_sampler`, `num_workers`, `collate_fn`, `pin_memory`, `drop_last`, `timeout`,
    `worker_init_fn`, `multiprocessing_context`, `generator`, `prefetch_factor`,
    `persistent_workers`, `pin_memory_device` and `in_order`.

    Example:
        transform = timm.data.create_transform(224, is_training=True)
        train = torchvision.datasets.ImageFolder("photos/", transform)
        for images, labels in ofpipe.DataLoader(train, 64, shuffle=True, num_workers=2):
            ...
    """

    _trainers_limit: float | None = None  # Lightning's, on the batches of an epoch

    # There is no `__init__`, since trainers read its signature and call it again.
    @cached_property
    def stats(self) -> DataLoaderStats:
        """Tells how many images stayed on the fast way, and which calls took the others off it."""
        return DataLoaderStats()

    @cached_property
    def _progress(self) -> _ResumeProgress:
        return _ResumeProgress()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "timeout":  # by which the patches of torch know this loader
            value = hooks.MarkedTimeout(value)
            value.stats = self.stats
        super().__setattr__(name, value)

    @property
    def backend(self) -> str:
        """Says who decodes: "native" for the core, or "torch" where no image can be deferred."""
        return "torch" if trial_result().obstacle else "native"

    @property
    def backend_reason(self) -> str:
        """Says what stands in the way of the native core, or which calls it leaves to Pillow."""
        obstacle, untrusted = trial_result()
        doubts = [f"this Pillow rounds otherwise in {name}" for name in sorted(untrusted)]
        exits = [f"images left the fast way at {cause}" for cause in self.stats.slow_images]
        return obstacle or "; ".join(doubts + exits[:1]) or "no image has left the fast way"

    def __len__(self) -> int:
        hooks.patch_lightning()  # it asks for the length before it loads a state
        return super().__len__()

    def __iter__(self) -> Any:
        return _DataLoaderIterator(self)

    @property
    def _index_sampler(self) -> Any:
        return self._progress if self._progress.is_beginning else super()._index_sampler

    def _begin(self) -> tuple[SamplerEpoch, Iterator[Any]]:
        """Starts an epoch from the loaded state, if any, and returns it with torch's iterator."""
        samplers, progress = SamplerState(self), self._progress
        is_stream = isinstance(self.dataset, data.IterableDataset)
        state, loader, expected = self._first_state(samplers, is_stream), self, None
        if progress.loaded:
            self._iterator = None  # persistent workers have their own generators
            progress.rewind = None if state.start or state.seed is None else samplers.snapshot()
        if is_stream and state.start:
            if len(state.workers or ()) != self.num_workers:
                loader = self._with_workers_of(state)
            expected = self._expected_digest(state, samplers)
        epoch = SamplerEpoch(super()._index_sampler, samplers, state, is_stream, self.in_order)
        progress.epoch, progress.is_over, progress.is_beginning = epoch, False, True
        try:
            if not state.start:
                return epoch, super().__iter__()
            with samplers.rewound_to(state.start):
                replies = data.DataLoader.__iter__(loader)
                if is_stream:
                    epoch.replay(replies, expected)
        finally:
            progress.is_beginning = False
        if is_stream:
            samplers.set_own_states(state.generators, state.samplers)
        if state.program and not loader.num_workers:
            state.program.restore()
        return epoch, replies

    def _first_state(self, samplers: SamplerState, is_stream: bool) -> ResumeState:
        """Returns the state that the next epoch starts from, with an entry for each worker."""
        if (state := self._progress.loaded) is None:
            state = self._between_epochs()
        elif not state.start or state.start.epochs != samplers.epochs():
            samplers.set_own_states(state.generators, state.samplers)
            state = state.between_epochs()
        if state.workers is not None and state.start and is_stream:
            return state  # its batches depend on the number of workers, so that stays
        has_workers = state.workers is not None and len(state.workers) == self.num_workers
        if has_workers and (state.start or self.persistent_workers):
            return state
        return replace(state, seed=None, workers=[None] * self.num_workers)

    def _expected_digest(self, state: ResumeState, samplers: SamplerState) -> StreamDigest | None:
        """Returns the digest that the replay of a stream must have, where that can be known.

        Another rank's state has neither it nor this rank's generators. It serves only if the
        order does not depend on those, which a pass with other generators tells.
        """
        if state.seen or not (state.is_borrowed or (self.persistent_workers and not state.seed)):
            return state.seen
        other = self._with_workers_of(state)
        other._progress = _ResumeProgress()
        with samplers.rewound_to(samplers.snapshot()):
            return reduce(StreamDigest.with_batch, islice(other, state.batches), StreamDigest())

    def _with_workers_of(self, state: ResumeState) -> "DataLoader[T_co]":
        other, count = copy.copy(self), len(state.workers or ())
        vars(other).update(num_workers=count, persistent_workers=False)
        vars(other).update(prefetch_factor=self.prefetch_factor or 2)
        other.timeout = self.timeout if count else 0
        return other

    def _before_workers_start(self, iterator: Any, link: WorkerLink) -> None:
        """Gives new workers the seed and generators of the saved ones. `hooks` calls it."""
        progress = self._progress
        if not progress.is_beginning or not (epoch := progress.epoch) or not self.num_workers:
            return
        if progress.rewind:  # the saved run kept its workers, and so drew no seed for them
            SamplerState(self).restore(progress.rewind)
        if epoch.seed is None:
            epoch.seed = iterator._base_seed
        iterator._base_seed, progress.rewind = epoch.seed, None
        link.generators = epoch.latest_generators()

    def _between_epochs(self) -> ResumeState:
        """Returns the present state without a position. Only persistent workers count in it."""
        state = ResumeState(None, None, rank_and_world_size()[0], **SamplerState(self).own_states())
        if self._iterator is None or (epoch := self._progress.epoch) is None:
            return state
        return replace(state, seed=epoch.seed, workers=epoch.latest_generators())

    def _with_lengths(self, state: ResumeState) -> ResumeState:
        """Adds the lengths without side effects, since a user's `__len__` may raise or draw."""
        samplers = SamplerState(self)
        lengths: Any = dict.fromkeys(["samples", "length"])
        before, stream_length = samplers.snapshot(), self._IterableDataset_len_called
        for name, sized in ("samples", self.dataset), ("length", self):
            with suppress(Exception):
                lengths[name] = len(sized)  # type: ignore[arg-type]
        self._IterableDataset_len_called = stream_length
        samplers.set_own_states(before.own["generators"], [])
        before.shared.restore()
        return replace(state, **lengths)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch that was handed over, in plain values.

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
        state = ResumeState.read(state_dict).fitted_to(current, self._trainers_limit)
        if state.start:
            SamplerState(self).set_epochs(state.start.epochs)
        self._progress.loaded, self._progress.epoch = state, None


class _DataLoaderIterator:
    """Wraps torch's own iterator for one epoch, and takes each batch out of its reply."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._progress = loader, loader._progress
        # A trainer may call set_epoch after iter(), and that decides whether a state still holds.
        self._begun = None if self._progress.loaded else loader._begin()

    def __iter__(self) -> "_DataLoaderIterator":
        return self

    def __len__(self) -> int:
        return len(self._loader._index_sampler)

    def __next__(self) -> Any:
        epoch, replies = self._begun = self._begun or self._loader._begin()
        progress = self._progress
        try:
            batch, origin = next(replies)
            while origin.number == FILLER.number:
                batch, origin = next(replies)
        except StopIteration:
            if epoch is progress.epoch:
                progress.loaded, progress.is_over = None, True
            raise
        epoch.hand_over(batch, origin)
        if epoch is progress.epoch:
            progress.loaded = None
        return batch

    _next_data = __next__  # some prefetchers call it

    def __getattr__(self, name: str) -> Any:
        """Forwards to torch's iterator, since scripts stop the workers through its attributes."""
        if not (begun := vars(self).get("_begun")):
            raise AttributeError(name)
        return getattr(begun[1], name)
