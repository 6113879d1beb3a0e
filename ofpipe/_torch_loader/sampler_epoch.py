"""Follows one pass over a user's sampler, so that another run can go on with it."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Any

from ofpipe._plan.draws import derive_key
from ofpipe._torch_loader.fetching import FILLER, BatchOrigin, BatchRequest
from ofpipe._torch_loader.generators import GlobalStates, SamplerState, drawn_from
from ofpipe._torch_loader.resume_state import ResumeState
from ofpipe._torch_loader.stream_digest import StreamDigest

_BORROWED = (
    "the state is from another rank, and this rank's order is drawn from generators that it does "
    "not hold, so the rest of the epoch would repeat some samples and lack others: give each rank "
    "its own state, shuffle by a seed and the epoch alone, or save the state between epochs"
)


def _digest(indices: Any) -> int | None:
    """Returns a number for a batch's indices, or None if their text differs from run to run."""
    text = repr(indices)
    return None if " at 0x" in text else derive_key(text) >> 1


def _is_digest_of(digest: int, indices: Any) -> bool:
    """Tells whether the digest fits the indices, or their list, which version 1 digested."""
    return digest == _digest(indices) or (
        isinstance(indices, Iterable) and digest == _digest(list(indices))
    )


class SamplerEpoch:
    """Requests the batches that come after `state`, and records those that are handed over.

    Args:
        is_stream: It says that the dataset is iterable, so the sampler's indices mean nothing.
    """

    def __init__(
        self,
        sampler: Iterable[Any],
        samplers: SamplerState,
        state: ResumeState,
        is_stream: bool,
        in_order: bool,
    ) -> None:
        self._sampler, self._samplers, self._state = sampler, samplers, state
        self._is_stream, self._in_order = is_stream, in_order
        self._is_resumed = state.start is not None
        self._start, self._first_draw = state.start, state.first_draw
        if is_stream and not self._is_resumed:
            self._start = samplers.snapshot()
        self._batches, self._ahead = state.batches, set(state.ahead)
        self._drawn: dict[int, Any] = {}  # the indices of the requests that are under way
        self._last: Any = None  # those of the last batch
        self.seed, self.seen = state.seed, StreamDigest()
        # The workers' generators. They stay pickled, as they arrive, until a state is saved.
        self._at_start: list[GlobalStates | bytes | None] = list(state.workers or ())
        self._latest = list(self._at_start)

    def requests(self) -> Iterator[BatchRequest]:
        """Starts on the sampler. With workers, torch calls this twice and drops the first."""
        if self._is_stream:
            return map(BatchRequest, repeat(0), self._sampler)
        if self._is_resumed:
            return self._resumed()
        self._start = self._samplers.snapshot()
        return self._fresh(iter(self._sampler))

    def _fresh(self, batches: Iterator[Any]) -> Iterator[BatchRequest]:
        self._first_draw = self._samplers.snapshot()
        yield from self._numbered(batches, 0)

    def _numbered(self, batches: Iterator[Any], first: int) -> Iterator[BatchRequest]:
        for number, indices in enumerate(batches, first):
            if number not in self._ahead:
                self._drawn[number] = indices
                yield BatchRequest(number, indices)

    def _resumed(self) -> Iterator[BatchRequest]:
        """Draws the saved order again, checks it, and yields the rest of it."""
        state, last = self._state, None
        assert state.start
        with self._samplers.rewound_to(state.start):
            before = self._samplers.generator_states()
            batches = iter(self._sampler)
            has_drawn = before != self._samplers.generator_states()
            if state.first_draw:
                self._samplers.restore(state.first_draw)
            before = self._samplers.generator_states()
            for last in islice(batches, state.batches):  # noqa: B007
                pass
            # Most samplers draw at their first batch, so that one is taken here in any case.
            following = list(islice(batches, 0 if state.batches else 1))
            if state.is_borrowed and (has_drawn or before != self._samplers.generator_states()):
                raise ValueError(_BORROWED)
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
        # torch deals the requests out in turn, and each must meet its own worker's generators.
        yield from [FILLER] * (state.batches % max(len(self._latest), 1))
        yield from self._numbered(chain(following, batches), state.batches)

    def replay(self, replies: Iterator[Any], expected: StreamDigest | None) -> None:
        """Drops the batches of a stream that the saved run has had, and checks them."""
        for batch, _ in islice(replies, self._batches):
            self.seen = self.seen.with_batch(batch)
        if expected is None or self.seen.has_samples_of(expected):
            return
        raise ValueError(
            _BORROWED
            if self._state.seen is None
            else "the IterableDataset does not give the samples of the saved epoch again, so the "
            "rest of it would repeat some and lack others: shuffle it with a seed and a generator "
            "that the training loop does not draw from, keep batch_size, in_order=True and the "
            "number of ranks, or save the state between epochs. If only its crops are new, let it "
            "yield each sample's name or number too"
        )

    def hand_over(self, batch: Any, origin: BatchOrigin) -> None:
        """Records that the training loop gets this batch."""
        if origin.generators:
            self._latest[origin.worker] = origin.generators
            self._at_start[origin.worker] = origin.at_start or self._at_start[origin.worker]
        if self._is_stream:
            self._batches, self.seen = self._batches + 1, self.seen.with_batch(batch)
            return
        self._ahead.add(origin.number)
        # In order, an earlier batch that has not come has raised.
        while self._batches in self._ahead or (self._in_order and self._batches < origin.number):
            self._ahead.discard(self._batches)
            self._last = self._drawn.pop(self._batches, None)
            self._batches += 1

    def state(self) -> ResumeState:
        last, first_draw = self._state.last, self._first_draw
        if self._batches > self._state.batches:
            last = None if self._last is None else _digest(self._last)
        if not first_draw and not self._is_resumed:
            first_draw = self._samplers.snapshot()
        return replace(
            self._state,
            **self._samplers.own_states(),
            start=self._start,
            first_draw=first_draw,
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
