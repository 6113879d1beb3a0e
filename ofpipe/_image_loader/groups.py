"""Loads groups, each of which is one batch or a few small ones, through the pipeline."""

import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ofpipe._augment.program_cache import PositionRange
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.ordered_map import OrderedMap
from ofpipe._base.threads import Workers
from ofpipe._image_loader.last_results import LastResults
from ofpipe._image_loader.read_ahead import BatchGroup, ReadAhead
from ofpipe._image_loader.read_policy import ReadPolicy
from ofpipe._image_loader.recipe import BatchRecipe
from ofpipe._image_loader.settings import EpochSettings
from ofpipe._pipeline.batches import Batch, chunks_of, load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.seeding import call_seeded
from ofpipe._pipeline.slow_paths import NO_INDEX, PROGRESSIVE
from ofpipe._pipeline.spec import Spec
from ofpipe._pipeline.turns import is_thread_safe, turn
from ofpipe._plan.draws import derive_key, words
from ofpipe._plan.order import Integers, Order
from ofpipe._plan.split import BatchPlan
from ofpipe._sources.interface import CHUNK_BYTES

# A group costs Python as much as the core needs for an image or two, whatever its size. Larger ones
# cost more in first touches of memory than they save, unless there are more threads to feed.
_GROUP_SAMPLES, _GROUP_PIXELS, _GROUP_THREADS = 192, 192 * 224 * 224, 16
_NEARBY_REPLACEMENTS = 8  # after so many bad ones, the blocks at hand may have no good sample


class ReadyBatch(NamedTuple):
    """Holds one batch, and what the loader notes as it hands that over."""

    items: Any
    size: int
    skipped: list[tuple[int, DataError]]
    slow_images: list[tuple[str, int]]  # causes, which may repeat, with their counts
    fallback_count: int
    seconds: dict[str, float]  # by stage; a group's all come with its first batch
    step_seconds: dict[str, float]  # of Python's functions, by name
    # On a GPU, the tensors that went into those functions, which may have kept them out of sight.
    inputs: tuple[Any, ...] = ()


LoadingGroups = OrderedMap[BatchGroup, list[ReadyBatch | Exception]]


class GroupLoader:
    """Loads the groups of one epoch, with the settings that the loader had at its start."""

    def __init__(
        self,
        runtime: Runtime,
        reading: ReadPolicy,
        settings: EpochSettings,
        recipe: BatchRecipe,
        order: Order,
        key: int,
        ahead: PositionRange,
    ) -> None:
        self._runtime, self._reading, self._settings = runtime, reading, settings
        self.order, self._key, self._layout = order, key, recipe.layout
        self._spec_of, self._functions = recipe.specs(key, ahead), recipe.batch_functions()
        self._last_results = LastResults()

    def start(self, plans: Iterator[BatchPlan], workers: Workers) -> LoadingGroups:
        """Lets each worker load one group at a time. The work stops when the result is dropped."""
        chunks = partial(chunks_of, self._runtime, self._reading.source)
        ahead = ReadAhead(self._reading, self._grouped(plans), chunks)
        load = partial(self._load, ahead, lambda: alive() is None)
        groups = OrderedMap(load, iter(ahead.next_group, None), workers)
        alive: weakref.ref[Any] = weakref.ref(groups)  # a finalizer would swallow a Ctrl-C
        return groups

    def enlarge_pool(self) -> object:
        """Keeps the buffers of all groups in flight while the result lives, then two batches'."""
        spec, buffers = self._spec_of(0), self._runtime.buffers
        copies = sum(output.count for output in spec.outputs)
        augments = any(output.program_cache for output in spec.outputs)
        stages = len(spec.targets) + (3 if augments else 1)
        batches = (self._settings.prefetch + 2) * self._batches_per_group()
        buffers.keep(2 * copies)
        return buffers.enlarge(4 + batches * copies * stages)

    def _grouped(self, plans: Iterator[BatchPlan]) -> Iterator[list[BatchPlan]]:
        size = self._batches_per_group()
        group = list(islice(plans, 1))  # so that the first batch comes soon
        while group:
            yield group
            group = list(islice(plans, size))

    def _batches_per_group(self) -> int:
        spec, source = self._spec_of(0), self._reading.source
        first = self._runtime.chain.backends[0]
        runs_python = any(
            out.program_cache and out.program_cache.dry_run.callables for out in spec.outputs
        )
        if not first.reads_files or runs_python or self.order.batches:
            return 1
        pixels = sum(out.count * out.size[0] * out.size[1] for out in spec.outputs if out.size)
        fitting = CHUNK_BYTES * len(source) // max(source.size, 1)
        scale = max(self._runtime.workers.count // _GROUP_THREADS, 1)
        if first.decodes_on_device:  # targets cost Python as much in any group, and masks are large
            scale = 1 if spec.targets else first.group_scale
        samples = scale * min(_GROUP_SAMPLES, _GROUP_PIXELS // pixels, fitting)
        return max(round(samples / self._settings.batch_size), 1)

    def _load(
        self, ahead: ReadAhead, is_cancelled: Callable[[], bool], group: BatchGroup
    ) -> list[ReadyBatch | Exception]:
        """Returns a batch or an error for each of the group's plans, in a background thread."""
        if is_cancelled():
            raise CancelledError
        plans, spec = group.plans, self._spec_of(group.plans[0].bucket)
        positions = np.concatenate([plan.positions for plan in plans])
        bounds = tuple(accumulate((len(plan.records) for plan in plans), initial=0))
        replaces = self._settings.on_error == "skip" and self._settings.train
        with self._runtime.streams.side_stream(), ahead.chunks(group, is_cancelled) as chunks:
            batch = load_batch(
                self._runtime,
                spec,
                self._reading.source,
                group.numbers,
                positions,
                bounds=bounds,
                chunks=chunks,
                replacements=self._replacements if replaces else None,
                is_cancelled=is_cancelled,
            )
            batch.seconds["read"] += group.waited
            made = [self._cut_out(spec, batch, i, *rows) for i, rows in enumerate(pairwise(bounds))]
            return list(map(self._call_functions, made, plans) if self._functions else made)

    def _replacements(self, positions: Integers, attempt: int) -> Integers:
        """Draws replacement samples by position, so that a resumed run makes the same choice."""
        draws = words(derive_key(self._key, "substitute", attempt), positions)
        if self.order.records_near and attempt < _NEARBY_REPLACEMENTS:
            return self.order.records_near(positions, draws)
        return self.order.records_at((draws % np.uint64(self.order.length)).astype(np.int64))

    def _cut_out(
        self, spec: Spec, batch: Batch, block: int, start: int, end: int
    ) -> ReadyBatch | DataError:
        """Returns the batch number `block` of a loaded group, which has those rows."""
        errors = {row: batch.errors[row] for row in sorted(batch.errors) if start <= row < end}
        faults = [error for error in errors.values() if isinstance(error, MachineError)]
        if faults or (errors and self._settings.on_error == "raise"):
            return [*faults, *errors.values()][0]
        skipped = [(number, why) for row, number, why in batch.replaced if start <= row < end]
        skipped += [(int(batch.numbers[row]), why) for row, why in errors.items()]
        rows: Integers | slice = slice(start, end)
        images = batch.dense(block)
        if errors:
            rows = np.setdiff1d(np.arange(start, end), list(errors))
            images = [tensor[(rows - start).tolist()] for tensor in images]
        fallbacks = {row: why for row, why in batch.fallbacks.items() if start <= row < end}
        slow = [(why, 1) for why in fallbacks.values()]
        for why, flags in (NO_INDEX, batch.is_walked), (PROGRESSIVE, batch.is_progressive):
            if count := np.count_nonzero(flags[rows]) - sum(flags[row] for row in fallbacks):
                slow.append((why, int(count)))
        items = self._layout.items(spec, batch, block, rows, images, self._runtime.streams)
        seconds = ({}, defaultdict(float)) if block else (batch.seconds, batch.step_seconds)
        return ReadyBatch(items, end - start - len(errors), skipped, slow, len(fallbacks), *seconds)

    def _call_functions(
        self, made: ReadyBatch | DataError, plan: BatchPlan
    ) -> ReadyBatch | Exception:
        if isinstance(made, DataError):
            return made
        for name, function in self._functions.items():
            (seed,) = words(derive_key(self._key, name), plan.positions[:1]).tolist()
            began = time.perf_counter()
            inputs = (*made.inputs, *self._runtime.streams.to_claim(made.items))
            try:
                with turn(not is_thread_safe(function)):
                    result = call_seeded(name, function, seed, made.items)
                    self._last_results.check(name, made.items, result)
            except Exception as error:  # it belongs to this batch, and not to its whole group
                return error
            made = made._replace(items=result, inputs=inputs)
            made.step_seconds[name] += time.perf_counter() - began
        return made
