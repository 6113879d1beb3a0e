"""Groups: one batch, or a few small ones that go through the pipeline together."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ofpipe._base.errors import DataError, MachineError
from ofpipe._image_loader.last_results import LastResults
from ofpipe._image_loader.layout import Layout
from ofpipe._image_loader.read_ahead import Group, ReadAhead
from ofpipe._image_loader.reading import Reading
from ofpipe._image_loader.settings import EpochSettings
from ofpipe._pipeline.batches import Batch, chunks_of, load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.seeding import call_seeded
from ofpipe._pipeline.spec import Spec
from ofpipe._pipeline.turns import is_thread_safe, turn
from ofpipe._plan.draws import derive_key, words
from ofpipe._plan.order import Integers, Order
from ofpipe._plan.split import BatchPlan
from ofpipe._sources.interface import CHUNK_BYTES

# A group costs Python as much as the core needs for an image or two, whatever its size. Larger ones
# cost more in first touches of memory than they save, unless there are more threads to feed.
_GROUP_SAMPLES, _GROUP_PIXELS, _GROUP_THREADS = 192, 192 * 224 * 224, 16
_NEARBY_STAND_INS = 8  # after so many bad ones, the blocks at hand may have no good sample


class ReadyBatch(NamedTuple):
    """One step's batch, and what the loader notes as it hands that over."""

    items: Any
    size: int
    skipped: list[tuple[int, DataError]]
    unindexed: int
    progressive: int  # less those among the fallbacks
    fallbacks: list[str]  # the cause of each
    seconds: dict[str, float]  # by stage; a group's all come with its first batch
    step_seconds: dict[str, float]  # of Python's functions, by name
    # On a GPU, the tensors that went into those functions, which may have kept them out of sight.
    inputs: tuple[Any, ...] = ()


@dataclass(frozen=True)
class GroupMaker:
    """All that stays the same for one epoch."""

    runtime: Runtime
    spec_of: Callable[[int | None], Spec]  # by bucket
    reading: Reading
    order: Order
    key: int
    layout: Layout
    settings: EpochSettings
    functions: dict[str, Callable[[Any], Any]]  # of a finished batch
    results: LastResults = field(default_factory=LastResults)

    def read_ahead(self, steps: Iterator[BatchPlan]) -> ReadAhead:
        chunks = partial(chunks_of, self.runtime, self.reading.source)
        return ReadAhead(self.reading, self._groups(steps), chunks)

    def enlarge_pool(self) -> object:
        """Keeps the buffers of all groups in flight while the result lives, then two batches'."""
        spec = self.spec_of(0 if self.order.batches else None)
        size, copies = self._batches_per_group(spec), sum(out.count for out in spec.outputs)
        stages = len(spec.targets) + (3 if any(out.schedule for out in spec.outputs) else 1)
        self.runtime.buffers.keep(2 * copies)
        return self.runtime.buffers.enlarge(
            4 + (self.settings.prefetch + 2) * size * copies * stages
        )

    def _groups(self, steps: Iterator[BatchPlan]) -> Iterator[list[BatchPlan]]:
        """The first is one batch, so that it comes soon."""
        size = self._batches_per_group(self.spec_of(0 if self.order.batches else None))
        group = list(islice(steps, 1))
        while group:
            yield group
            group = list(islice(steps, size))

    def _batches_per_group(self, spec: Spec) -> int:
        source, outputs = self.reading.source, spec.outputs
        first = self.runtime.chain.backends[0]
        runs_python = any(out.schedule and out.schedule.dry_run.callables for out in outputs)
        if not first.reads_files or runs_python or self.order.batches:
            return 1
        pixels = sum(out.count * out.size[0] * out.size[1] for out in outputs if out.size)
        fitting = CHUNK_BYTES * len(source) // max(source.size, 1)
        scale = max(self.runtime.workers.count // _GROUP_THREADS, 1)
        if first.decodes_on_device:  # targets cost Python as much in any group, and masks are large
            scale = 1 if spec.targets else first.group_scale
        samples = scale * min(_GROUP_SAMPLES, _GROUP_PIXELS // pixels, fitting)
        return max(round(samples / self.settings.batch_size), 1)

    def make(
        self, group: Group, ahead: ReadAhead, is_cancelled: Callable[[], bool]
    ) -> list[ReadyBatch | Exception]:
        """One result per step. Runs in a background thread."""
        if is_cancelled():
            raise CancelledError
        steps, spec = group.steps, self.spec_of(group.steps[0].bucket)
        positions = np.concatenate([step.positions for step in steps])
        bounds = tuple(accumulate((len(step.records) for step in steps), initial=0))
        replaces = self.settings.on_error == "skip" and self.settings.train
        with self.runtime.streams.side_stream(), ahead.chunks(group, is_cancelled) as chunks:
            batch = load_batch(
                self.runtime,
                spec,
                self.reading.source,
                group.numbers,
                positions,
                bounds=bounds,
                chunks=chunks,
                stand_ins=self._stand_ins if replaces else None,
                is_cancelled=is_cancelled,
            )
            batch.seconds["read"] += group.waited
            made = [
                self._delivery(spec, batch, i, *rows) for i, rows in enumerate(pairwise(bounds))
            ]
            if not self.functions:
                return list(made)
            return [self._passed_on(*pair) for pair in zip(made, steps, strict=True)]

    def _passed_on(self, made: ReadyBatch | DataError, step: BatchPlan) -> ReadyBatch | Exception:
        """Through the user's functions."""
        if isinstance(made, DataError):
            return made
        for name, function in self.functions.items():
            (seed,) = words(derive_key(self.key, name), step.positions[:1]).tolist()
            began = time.perf_counter()
            made = made._replace(inputs=(*made.inputs, *self.runtime.streams.to_claim(made.items)))
            try:
                with turn(not is_thread_safe(function)):
                    result = call_seeded(name, function, seed, made.items)
                    self.results.check(name, made.items, result)
                made = made._replace(items=result)
            except Exception as error:  # of this batch, and not of its whole group
                return error
            made.step_seconds[name] += time.perf_counter() - began
        return made

    def _stand_ins(self, positions: Integers, attempt: int) -> Integers:
        """Drawn by position, so that a resumed run makes the same choice."""
        draws = words(derive_key(self.key, "substitute", attempt), positions)
        if self.order.records_near and attempt < _NEARBY_STAND_INS:
            return self.order.records_near(positions, draws)
        return self.order.records_at((draws % np.uint64(self.order.length)).astype(np.int64))

    def _delivery(
        self, spec: Spec, batch: Batch, block: int, start: int, end: int
    ) -> ReadyBatch | DataError:
        errors = {row: batch.errors[row] for row in sorted(batch.errors) if start <= row < end}
        faults = [error for error in errors.values() if isinstance(error, MachineError)]
        if faults or (errors and self.settings.on_error == "raise"):
            return [*faults, *errors.values()][0]
        skipped = [(number, why) for row, number, why in batch.replaced if start <= row < end]
        skipped += [(int(batch.numbers[row]), why) for row, why in errors.items()]
        rows: Integers | slice = slice(start, end)
        images = batch.dense(block)
        if errors:
            rows = np.setdiff1d(np.arange(start, end), list(errors))
            images = [tensor[(rows - start).tolist()] for tensor in images]
        fallbacks = {row: why for row, why in batch.fallbacks.items() if start <= row < end}
        walked = _count(batch.is_walked, rows, fallbacks)
        progressive = _count(batch.is_progressive, rows, fallbacks)
        items = self.layout.items(spec, batch, block, rows, images)
        seconds = {} if block else batch.seconds
        steps = defaultdict(float) if block else batch.step_seconds
        size = end - start - len(errors)
        return ReadyBatch(
            items, size, skipped, walked, progressive, [*fallbacks.values()], seconds, steps
        )


def _count(flags: Integers, rows: Integers | slice, left_out: Iterable[int]) -> int:
    return int(np.count_nonzero(flags[rows]) - sum(map(flags.__getitem__, left_out)))
