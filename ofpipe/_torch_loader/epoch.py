"""Epoch: one pass over a user's sampler, and what it takes to go on with it in another run."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Any

from ofpipe._plan.draws import derive_key
from ofpipe._torch_loader.fetching import FILLER, Receipt, Task
from ofpipe._torch_loader.generators import GlobalStates, SamplerState, drawn_from
from ofpipe._torch_loader.seen import Seen
from ofpipe._torch_loader.state import State

BORROWED = (
    "the state is from another rank, and this rank's order is drawn from generators that it does "
    "not hold, so the rest of the epoch would repeat some samples and lack others: give each rank "
    "its own state, shuffle by a seed and the epoch alone, or save the state between epochs"
)


def _digest(indices: Any) -> int | None:
    text = repr(indices)
    return None if " at 0x" in text else derive_key(text) >> 1


def _is_digest_of(digest: int, indices: Any) -> bool:
    """Version 1 made a list of a batch's indices first."""
    return digest == _digest(indices) or (
        isinstance(indices, Iterable) and digest == _digest(list(indices))
    )


class Epoch:
    """Gives torch the tasks after those that `state` has seen, and follows their receipts.

    Args:
        is_stream: The dataset is iterable, so the sampler's indices mean nothing.
        in_order: As the loader's argument.
    """

    def __init__(
        self,
        sampler: Iterable[Any],
        samplers: SamplerState,
        state: State,
        is_stream: bool,
        in_order: bool,
    ) -> None:
        self.sampler, self._samplers, self._state = sampler, samplers, state
        self._is_stream, self._in_order = is_stream, in_order
        self._is_resumed = state.start is not None
        self._start, self._first_draw = state.start, state.first_draw
        if is_stream and not self._is_resumed:
            self._start = samplers.snapshot()
        self._batches, self._ahead = state.batches, set(state.ahead)
        self._drawn: dict[int, Any] = {}  # the indices of the tasks that are under way
        self._last: list[Any] = []  # those of the last batch
        self.seed, self.seen = state.seed, Seen()
        # The workers' generators. They stay pickled, as they arrive, until a state is saved.
        self._at_start: list[GlobalStates | bytes | None] = list(state.workers or ())
        self._latest = list(self._at_start)

    def tasks(self) -> Iterator[Task]:
        """With workers, torch asks for this twice, and drops the first."""
        if self._is_stream:
            return map(Task, repeat(0), self.sampler)
        if self._is_resumed:
            return self._resumed()
        self._start = self._samplers.snapshot()
        return self._fresh(iter(self.sampler))

    def _fresh(self, batches: Iterator[Any]) -> Iterator[Task]:
        self._first_draw = self._samplers.snapshot()
        yield from self._numbered(batches, 0)

    def _numbered(self, batches: Iterator[Any], first: int) -> Iterator[Task]:
        for number, indices in enumerate(batches, first):
            if number not in self._ahead:
                self._drawn[number] = indices
                yield Task(number, indices)

    def _resumed(self) -> Iterator[Task]:
        state, last = self._state, None
        assert state.start
        with self._samplers.as_at(state.start):
            before = self._samplers.generator_states()
            batches = iter(self.sampler)
            has_drawn = before != self._samplers.generator_states()
            if state.first_draw:
                self._samplers.restore(state.first_draw)
            before = self._samplers.generator_states()
            for last in islice(batches, state.batches):  # noqa: B007
                pass
            following = list(islice(batches, 0 if state.batches else 1))  # it draws at the first
            if state.is_borrowed and (has_drawn or before != self._samplers.generator_states()):
                raise ValueError(BORROWED)
            # Without workers the program's own generators go on from where they were saved.
            if self._latest or not state.program:
                batches = drawn_from(GlobalStates.now(), batches)
        if state.last is not None and not _is_digest_of(state.last, last):
            raise ValueError(
                "the sampler does not give the order of the saved epoch again, so the rest of it "
                "would repeat some samples and lack others: keep the sampler and the number of "
                "ranks as they were, give it state_dict and load_state_dict or set_epoch, or save "
                "the state between epochs"
            )
        # torch deals the tasks out in turn, and each batch must meet its own worker's generators.
        yield from [FILLER] * (state.batches % max(len(self._latest), 1))
        yield from self._numbered(chain(following, batches), state.batches)

    def replay(self, deliveries: Iterator[Any], expected: Seen | None) -> None:
        """Drops the batches of a stream that the saved run has had, and checks them."""
        for batch, _ in islice(deliveries, self._batches):
            self.seen = self.seen.with_batch(batch)
        if expected is None or self.seen.has_samples_of(expected):
            return
        raise ValueError(
            BORROWED
            if self._state.seen is None
            else "the IterableDataset does not give the samples of the saved epoch again, so the "
            "rest of it would repeat some and lack others: shuffle it with a seed and a generator "
            "that the training loop does not draw from, keep batch_size, in_order=True and the "
            "number of ranks, or save the state between epochs. If only its crops are new, let it "
            "yield each sample's name or number too"
        )

    def hand_over(self, batch: Any, receipt: Receipt) -> None:
        if receipt.generators:
            self._latest[receipt.worker] = receipt.generators
            self._at_start[receipt.worker] = receipt.at_start or self._at_start[receipt.worker]
        if self._is_stream:
            self._batches, self.seen = self._batches + 1, self.seen.with_batch(batch)
            return
        self._ahead.add(receipt.number)
        # In order, an earlier batch that has not come has raised.
        while self._batches in self._ahead or (self._in_order and self._batches < receipt.number):
            self._ahead.discard(self._batches)
            self._last = [self._drawn.pop(self._batches, None)]
            self._batches += 1

    def state(self) -> State:
        last = self._state.last
        if self._last:
            last = None if self._last[0] is None else _digest(self._last[0])
        return replace(
            self._state,
            **self._samplers.own_states(),
            start=self._start,
            first_draw=self._first_draw
            or (None if self._is_resumed else self._samplers.snapshot()),
            batches=self._batches,
            last=last,
            ahead=sorted(self._ahead),
            seed=self.seed,
            seen=self.seen if self._is_stream else None,
            # A stream is read again from its start.
            workers=_unpickled(self._at_start if self._is_stream else self._latest),
            program=None if self._latest else GlobalStates.now(),
        )

    def latest_generators(self) -> list[GlobalStates | None]:
        return _unpickled(self._latest)


def _unpickled(states: list[GlobalStates | bytes | None]) -> list[GlobalStates | None]:
    return [pickle.loads(each) if isinstance(each, bytes) else each for each in states]
