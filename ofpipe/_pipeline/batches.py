"""From sample numbers to a batch, in columns. Every front calls `load_batch`."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.output import Output
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.threads import stop_if_exiting
from ofpipe._pipeline import slow_paths
from ofpipe._pipeline.headers import complete
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import words
from ofpipe._plan.order import Integers
from ofpipe._sources.interface import Source
from ofpipe._sources.samples import OPEN, Samples, indices_of

# From the positions of bad samples and the number of the attempt, to other samples' numbers.
StandIns = Callable[[Integers, int], Integers]

_MOST_STAND_INS = 200
_FOR_TRANSFORMS = PixelFormat(channels_last=False)


@dataclass
class Batch:
    """A row per sample. One with an error has neither an image nor fields."""

    numbers: Integers
    outputs: list[Output]  # for each copy of each OutputSpec
    fields: list[NDArray[Any]]
    slow_paths: NDArray[np.object_]  # a cause, or None
    errors: dict[int, DataError] = field(default_factory=dict)
    replaced: list[tuple[int, int, DataError]] = field(default_factory=list)  # row, number, why
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    samples: Samples | None = None  # the last chunk's, which for an ImageList is all

    def or_raise(self) -> "Batch":
        if self.errors:
            raise self.errors.pop(min(self.errors))  # or error and batch would keep each other
        return self


def load_batch(
    runtime: Runtime,
    spec: Spec,
    source: Source,
    numbers: Integers,
    positions: Integers | None = None,
    *,
    bounds: tuple[int, ...] | None = None,
    stand_ins: StandIns | None = None,
    cancelled: threading.Event | None = None,
) -> Batch:
    """Reads, plans and decodes the samples, and gathers their fields.

    Args:
        positions: In the epoch, for the plan's draws. By default the numbers.
        bounds: The rows between two of them get memory of their own.
        stand_ins: Finds replacements for bad samples.
        cancelled: Once it is set, CancelledError is raised soon.
    """
    positions = numbers if positions is None else positions
    job = _Job(runtime, spec, source, numbers, positions, bounds or (0, len(numbers)), cancelled)
    job.fill(np.arange(len(numbers)))
    if stand_ins and job.batch.errors:
        job.replace_bad_samples(stand_ins)
    job.apply_transforms()
    return job.batch


class _Job:
    def __init__(
        self,
        runtime: Runtime,
        spec: Spec,
        source: Source,
        numbers: Integers,
        positions: Integers,
        bounds: tuple[int, ...],
        cancelled: threading.Event | None,
    ) -> None:
        self._runtime, self._spec, self._source = runtime, spec, source
        self._positions, self._bounds, self._cancelled = positions, bounds, cancelled
        outputs = [
            Output(bounds, wanted.size, _FOR_TRANSFORMS, wanted.resampling, runtime.buffers)
            if wanted.transform
            else runtime.output(bounds, wanted.size, wanted.format, wanted.resampling)
            for wanted in spec.outputs
            for _ in range(wanted.count)
        ]
        fields = [wanted.blank(len(numbers)) for wanted in spec.fields]
        self.batch = Batch(numbers.copy(), outputs, fields, np.empty(len(numbers), object))

    def fill(self, rows: Integers, in_memory: bool = False) -> None:
        """In chunks, so that large files take bounded memory and an abandoned batch soon stops."""
        spec, source, numbers = self._spec, self._source, self.batch.numbers[rows]
        in_memory |= spec.needs_whole_samples or not self._runtime.chain.backends[0].reads_files
        for chunk in source.chunks(numbers, 2 * self._runtime.workers.count):
            self._stop_if_cancelled()
            samples = source.locate(numbers[chunk], in_memory)
            samples.row[:] = rows[chunk]
            self._decode(samples)
            # The first back end has left these in their files, and the others read no files.
            unread = (samples.status == OPEN) & (samples.file[:, 0] >= 0)
            self._collect(samples)
            if unread.any():
                self.fill(samples.row[unread], in_memory=True)

    def _decode(self, samples: Samples) -> None:
        spec, causes = self._spec, self.batch.slow_paths
        first, *fallbacks = self._runtime.chain.backends
        walk = first.needs_seek_points and not spec.headers_only
        causes[samples.row] = None
        if walk:
            causes[samples.row[samples.seek_points[:, 2] == 0]] = slow_paths.NO_INDEX
        complete(samples, self._runtime.engine, walk, spec.apply_exif_orientation)
        if spec.headers_only:
            return
        self._plan(samples)
        first.decode(samples, self.batch.outputs)
        for backend in fallbacks:
            if left := indices_of(samples.open_in_memory()):
                for i in left:
                    causes[samples.row[i]] = slow_paths.fallback_cause(samples.encoded_image(i))
                backend.decode(samples, self.batch.outputs)

    def _plan(self, samples: Samples) -> None:
        known = ((samples.status == OPEN) & (samples.size[:, 0] > 0)).nonzero()[0]
        if not len(known):
            return
        rows, sizes, orientations = samples.row[known], samples.size[known].astype(np.int32), None
        if self._spec.apply_exif_orientation:
            orientations = samples.orientation[known]
            sizes = plan.upright_sizes(sizes, orientations)
        outputs = iter(self.batch.outputs)
        for wanted in self._spec.outputs:
            tiled = sizes if wanted.count == 1 else np.tile(sizes, (wanted.count, 1))
            crops = wanted.plan(self._counters(wanted, rows).ravel(), tiled)
            for copy in crops.reshape(wanted.count, len(rows), -1):
                if orientations is not None:
                    copy[:, plan.ORIENTATION] = orientations
                next(outputs).place(rows, copy)

    def _counters(self, wanted: OutputSpec, rows: Integers) -> Integers:
        """In shape (copies, rows)."""
        return self._positions[rows] * wanted.count + np.arange(wanted.count)[:, None]

    def _collect(self, samples: Samples) -> None:
        """Takes the fields, errors and times of decoded samples into the batch."""
        batch, fields = self.batch, self._spec.fields
        if fields:
            columns = self._source.columns(samples, [wanted.key for wanted in fields])
            for wanted, column, values in zip(fields, columns, batch.fields, strict=True):
                values[samples.row] = wanted.rows(column, samples)
        for i in samples.failed():
            batch.errors[int(samples.row[i])] = self._source.error(samples, i)
        for stage, seconds in samples.seconds.items():
            batch.seconds[stage] += seconds
        batch.samples = samples

    def replace_bad_samples(self, stand_ins: StandIns) -> None:
        batch = self.batch
        for attempt in range(_MOST_STAND_INS + 1):
            rows = sorted(r for r, why in batch.errors.items() if not isinstance(why, MachineError))
            if not rows:
                return
            batch.replaced += [(r, int(batch.numbers[r]), batch.errors.pop(r)) for r in rows]
            if attempt < _MOST_STAND_INS:
                batch.numbers[rows] = stand_ins(self._positions[rows], attempt)
                self.fill(np.array(rows))
        raise DataError(f"found no good sample to stand in for {batch.replaced[0][2]}")

    def apply_transforms(self) -> None:
        copies = [(wanted, c) for wanted in self._spec.outputs for c in range(wanted.count)]
        for i, (wanted, copy) in enumerate(copies):
            if wanted.transform:
                self.batch.outputs[i] = self._transformed(self.batch.outputs[i], wanted, copy)

    def _transformed(self, plain: Output, wanted: OutputSpec, copy: int) -> Output:
        from ofpipe._pipeline.transforms import transformed  # imports torch

        all_rows = np.arange(len(plain.crops))
        output = self._runtime.output(self._bounds, wanted.size, wanted.format, wanted.resampling)
        output.place(all_rows, plain.crops)
        seeds = words(wanted.transform_key, self._counters(wanted, all_rows)[copy]).tolist()

        def apply(row: int) -> None:
            self._stop_if_cancelled()
            assert wanted.transform
            output.put(row, transformed(wanted.transform, plain.array(row), seeds[row]))

        rows = [row for row in all_rows.tolist() if row not in self.batch.errors]
        self.batch.seconds["transform"] += self._runtime.workers.time_each(apply, rows)
        return output

    def _stop_if_cancelled(self) -> None:
        stop_if_exiting()
        if self._cancelled and self._cancelled.is_set():
            raise CancelledError
