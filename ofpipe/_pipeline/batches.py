"""From sample numbers to a batch, in columns. Every front calls `load_batch`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ofpipe._backends.interface import BackendError
from ofpipe._backends.output import Output
from ofpipe._base.errors import DataError, DoubtError, MachineError
from ofpipe._base.threads import stop_if_exiting
from ofpipe._pipeline.augmenting import Augmenting
from ofpipe._pipeline.box_targets import BoxTargets
from ofpipe._pipeline.fields import Rows, put_rows
from ofpipe._pipeline.headers import read_headers
from ofpipe._pipeline.mask_targets import MaskTargets
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.slow_paths import NOT_JPEG, REFUSED, fallback_cause
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._pipeline.targets import OutputGeometry, Targets
from ofpipe._pipeline.typed_fields import Mask
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats
from ofpipe._sources.interface import CHUNK_BYTES, Needs, Source
from ofpipe._sources.samples import DONE, OPEN, SampleTable, indices_of

# From the positions of bad samples and the number of the attempt, to other samples' numbers.
StandIns = Callable[[Integers, int], Integers]

_MOST_STAND_INS = 200


@dataclass
class Batch:
    """A row per sample. One with an error has neither an image nor fields."""

    numbers: Integers
    outputs: list[Output]  # for each copy of each OutputSpec
    fields: list[Rows]
    is_walked: Integers  # 1 for a scan that had no index
    is_progressive: Integers
    fallbacks: dict[int, str] = field(default_factory=dict)  # why a later back end had to take it
    errors: dict[int, DataError] = field(default_factory=dict)
    replaced: list[tuple[int, int, DataError]] = field(default_factory=list)  # row, number, why
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    step_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    samples: SampleTable | None = None  # the last chunk's, which for an ImageList is all
    augmenting: dict[int, Augmenting] = field(default_factory=dict)  # by output
    mixtures: Floats | None = None
    targets: list[Targets] = field(default_factory=list)

    def dense(self, block: int) -> list[Any]:
        """For each output, the tensor of the images between two bounds."""
        return [
            self.augmenting[i].dense(output, block, self.mixtures)
            if i in self.augmenting
            else output.dense(block)
            for i, output in enumerate(self.outputs)
        ]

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
    chunks: Iterable[slice] | None = None,
    stand_ins: StandIns | None = None,
    is_cancelled: Callable[[], bool] | None = None,
) -> Batch:
    """Reads, plans and decodes the samples, and gathers their fields.

    Args:
        positions: In the epoch, for the plan's draws. By default the numbers.
        bounds: The rows between two of them get memory of their own.
        chunks: Those of `chunks_of`, from someone who wants to know when each has its turn.
        stand_ins: Finds replacements for bad samples.
        is_cancelled: Once it says so, CancelledError is raised soon.
    """
    positions = numbers if positions is None else positions
    job = _Job(runtime, spec, source, numbers, positions, bounds or (0, len(numbers)), is_cancelled)
    job.fill(chunks=chunks)
    if stand_ins and job.batch.errors:
        job.replace_bad_samples(stand_ins)
    if job.batch.augmenting:
        job.augment()
    return job.batch


def chunks_of(
    runtime: Runtime, source: Source, numbers: Integers, scale: int = 1
) -> Iterable[slice]:
    """The runs of samples that are read and decoded together."""
    return source.chunks(numbers, 2 * runtime.workers.count, scale * CHUNK_BYTES)


class _Job:
    def __init__(
        self,
        runtime: Runtime,
        spec: Spec,
        source: Source,
        numbers: Integers,
        positions: Integers,
        bounds: tuple[int, ...],
        is_cancelled: Callable[[], bool] | None,
    ) -> None:
        self._runtime, self._spec, self._source = runtime, spec, source
        self._positions, self._bounds, self._is_cancelled = positions, bounds, is_cancelled
        fields = [wanted.blank(len(numbers)) for wanted in spec.fields]
        self._rows = np.arange(len(numbers))
        self.batch = Batch(numbers.copy(), [], fields, *np.empty((2, len(numbers)), np.int64))
        for wanted in spec.outputs:
            self._add_outputs(wanted)
        self.batch.targets = [
            MaskTargets(target, runtime, source, bounds, self._ways())
            if isinstance(target, Mask)
            else BoxTargets(target, runtime, bounds[-1], self._ways())
            for target in spec.targets
        ]

    def _ways(self) -> list[OutputGeometry]:
        programs = {i: augmenting.programs for i, augmenting in self.batch.augmenting.items()}
        return [
            OutputGeometry(output.crops, programs.get(i), wanted.final_size)
            for i, (wanted, _, output) in enumerate(self._outputs())
        ]

    def _add_outputs(self, wanted: OutputSpec) -> None:
        runtime, bounds, outputs = self._runtime, self._bounds, self.batch.outputs
        if wanted.schedule is None:
            settings = bounds, wanted.size, wanted.format, wanted.resampling
            outputs += [runtime.output(*settings) for _ in range(wanted.count)]
            return
        for programs in wanted.schedule.programs(self._positions):
            augmenting = Augmenting(runtime, wanted, bounds, programs, bool(self._spec.mixing))
            self.batch.augmenting[len(outputs)] = augmenting
            outputs.append(augmenting.first)

    def fill(
        self,
        rows: Integers | None = None,
        whole: bool = False,
        chunks: Iterable[slice] | None = None,
    ) -> None:
        """In chunks, so that large files take bounded memory and an abandoned batch soon stops."""
        spec, source, first = self._spec, self._source, self._runtime.chain.backends[0]
        whole |= spec.needs_whole_samples or not first.reads_files
        walks = first.needs_seek_points and not spec.headers_only
        orient = spec.apply_exif_orientation or bool(spec.targets)  # a source fits its boxes by it
        needs = Needs(whole, seek_points=walks, orientation=orient)
        numbers = self.batch.numbers if rows is None else self.batch.numbers[rows]
        for chunk in chunks or chunks_of(self._runtime, source, numbers, first.group_scale):
            self._stop_if_cancelled()
            places = chunk if rows is None else rows[chunk]
            samples = source.locate(numbers[chunk], needs)
            samples.row[:] = self._rows[places]
            read_headers(samples, self._runtime.engine, needs, orient)
            if not spec.headers_only:
                self._plan(samples, places)
                self._decode(samples)
            if needs.seek_points:
                source.remember(samples)
            self._collect(samples, places)

    def _doubt(self, samples: SampleTable, i: int, cause: str) -> DoubtError:
        """Makes the error for a sample that lacks an argument. Skipping would drop all its like."""
        samples.fail(i, cause)
        place = self._source.error(samples, i)
        return DoubtError(cause, part=place.part, record=place.record, filename=place.filename)

    def _plan(self, samples: SampleTable, rows: Integers | slice) -> None:
        known: Integers | slice = slice(None)
        if not samples.all_are(OPEN) or 0 in samples.size[:, 0].tolist():
            known = ((samples.status == OPEN) & (samples.size[:, 0] > 0)).nonzero()[0]
            rows = samples.row[known]
        sizes, orientations = samples.size[known].astype(np.int32), None
        if self._spec.apply_exif_orientation:
            orientations = samples.orientation[known]
            sizes = plan.upright_sizes(sizes, orientations)
        for i, (wanted, copy, output) in enumerate(self._outputs() if len(sizes) else ()):
            crops = wanted.plan(self._counters(wanted, copy, rows), sizes)
            if orientations is not None:
                crops[:, plan.ORIENTATION] = orientations
            output.place(rows, crops)
            if wanted.padding:
                self.batch.augmenting[i].set_margins(rows, wanted.margins(crops))

    def _decode(self, samples: SampleTable) -> None:
        for number, backend in enumerate(self._runtime.chain.backends):
            if samples.all_are(DONE):
                return
            for i in indices_of(samples.open_in_memory()) if number else ():
                self.batch.fallbacks[int(samples.row[i])] = fallback_cause(samples.encoded_image(i))
            if number and backend.reads_files:  # it reads these again
                unread = (samples.status == OPEN) & ~samples.open_in_memory()
                for i in indices_of(unread):
                    cause = NOT_JPEG if samples.is_png[i] else REFUSED
                    self.batch.fallbacks[int(samples.row[i])] = cause
            outputs = list(self.batch.outputs)
            rows = samples.row[samples.status == OPEN] if self.batch.augmenting else self._rows
            for i, augmenting in self.batch.augmenting.items():
                outputs[i] = augmenting.output_for(backend, rows)
            try:
                backend.decode(samples, outputs, self._spec.to_rgb)
            except BackendError as error:
                self._runtime.give_up(backend, error)
            for i in samples.by_pillow:
                self.batch.fallbacks[int(samples.row[i])] = fallback_cause(samples.encoded_image(i))

    def _outputs(self) -> list[tuple[OutputSpec, int, Output]]:
        copies = [(wanted, copy) for wanted in self._spec.outputs for copy in range(wanted.count)]
        return [(*copy, output) for copy, output in zip(copies, self.batch.outputs, strict=True)]

    def _counters(self, wanted: OutputSpec, copy: int, rows: Integers | slice) -> Integers:
        positions = self._positions[rows]
        return positions if wanted.count == 1 else positions * wanted.count + copy

    def _collect(self, samples: SampleTable, rows: Integers | slice) -> None:
        """Takes the fields, errors and times of decoded samples into the batch."""
        batch, fields = self.batch, self._spec.fields
        if fields:
            columns = self._source.columns(samples, [wanted.key for wanted in fields])
            for wanted, column, values in zip(fields, columns, batch.fields, strict=True):
                put_rows(values, rows, wanted.rows(column, samples))
            if self._spec.mixing:
                self._spec.mixing.check(batch.fields[0][rows], samples)
        for targets in batch.targets:
            targets.collect(self._source.columns(samples, targets.keys), samples)
        if samples.blank and self._spec.outputs:
            raise self._doubt(samples, *min(samples.blank.items()))
        for stage, seconds in samples.seconds.items():
            batch.seconds[stage] += seconds
        batch.is_walked[rows], batch.samples = samples.is_walked, samples
        batch.is_progressive[rows] = samples.is_progressive
        if samples.all_are(DONE):
            return
        samples.reopen_unread()
        for i in samples.failed():
            batch.errors[int(samples.row[i])] = self._source.error(samples, i)
            batch.fallbacks.pop(int(samples.row[i]), None)
        # The first back end has left these in their files, and the others read no files.
        if unread := indices_of((samples.status == OPEN) & (samples.file[:, 0] >= 0)):
            self.fill(samples.row[unread], whole=True)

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

    def augment(self) -> None:
        batch = self.batch
        good = np.setdiff1d(self._rows, list(batch.errors)) if batch.errors else self._rows
        if mixing := self._spec.mixing:
            batch.mixtures = mixing.mixtures(self._positions, self._bounds, good)
        for i, augmenting in batch.augmenting.items():
            for name, seconds in augmenting.run_programs(good, self._stop_if_cancelled):
                totals = batch.seconds if name is None else batch.step_seconds
                totals[name or "augment"] += seconds
            batch.outputs[i], seconds = augmenting.finish(good, batch.mixtures)
            batch.seconds["augment"] += seconds

    def _stop_if_cancelled(self) -> None:
        stop_if_exiting()
        if self._is_cancelled and self._is_cancelled():
            raise CancelledError
