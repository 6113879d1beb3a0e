"""Reads, plans, decodes and augments a batch, in columns. Every entry point calls `load_batch`."""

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
from ofpipe._pipeline.augmenting import Augmenter
from ofpipe._pipeline.box_targets import BoxTargets
from ofpipe._pipeline.fields import FieldValues, put_rows
from ofpipe._pipeline.headers import read_headers
from ofpipe._pipeline.mask_targets import MaskTargets
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.slow_paths import fallback_cause
from ofpipe._pipeline.spec import OutputGeometry, Spec
from ofpipe._pipeline.typed_fields import Mask
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats
from ofpipe._sources.interface import CHUNK_BYTES, Needs, Source
from ofpipe._sources.samples import DONE, OPEN, SampleTable, indices_of

# Gets the positions of bad samples and the number of the attempt, and gives other samples' numbers.
Replacements = Callable[[Integers, int], Integers]

_MOST_REPLACEMENTS = 200  # for one position


@dataclass
class Batch:
    """Holds a row for each sample. A row with an error has neither an image nor fields."""

    numbers: Integers
    outputs: list[Output]  # for each copy of each OutputSpec
    fields: list[FieldValues]
    is_walked: Integers  # 1 for a scan that had no index
    is_progressive: Integers
    fallbacks: dict[int, str] = field(default_factory=dict)  # why a later back end had to take it
    errors: dict[int, DataError] = field(default_factory=dict)
    replaced: list[tuple[int, int, DataError]] = field(default_factory=list)  # row, number, why
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    step_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    samples: SampleTable | None = None  # the last chunk's, which for an ImageList is all
    augmenters: dict[int, Augmenter] = field(default_factory=dict)  # by output
    mixtures: Floats | None = None
    targets: list[MaskTargets | BoxTargets] = field(default_factory=list)

    def dense(self, block: int) -> list[Any]:
        """Returns for each output the tensor of the images between two bounds."""
        return [
            self.augmenters[i].dense(output, block, self.mixtures)
            if i in self.augmenters
            else output.dense(block)
            for i, output in enumerate(self.outputs)
        ]

    def or_raise(self) -> "Batch":
        """Returns the batch, or raises its first error."""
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
    replacements: Replacements | None = None,
    is_cancelled: Callable[[], bool] | None = None,
) -> Batch:
    """Reads, plans and decodes the samples, and gathers their fields.

    Args:
        positions: The plan draws by these positions in the epoch, by default the numbers.
        bounds: The rows between two of them get memory of their own.
        chunks: It yields those of `chunks_of`, for a caller who must know when each has its turn.
        replacements: It finds replacements for bad samples.
        is_cancelled: Once it returns True, CancelledError is raised soon.
    """
    positions = numbers if positions is None else positions
    bounds = bounds or (0, len(numbers))
    builder = _BatchBuilder(runtime, spec, source, numbers, positions, bounds, is_cancelled)
    builder.fill(chunks=chunks)
    if replacements and builder.batch.errors:
        builder.replace_bad_samples(replacements)
    if builder.batch.augmenters:
        builder.augment()
    return builder.batch


def chunks_of(
    runtime: Runtime, source: Source, numbers: Integers, scale: int = 1
) -> Iterable[slice]:
    """Yields the runs of samples that are read and decoded together."""
    return source.chunks(numbers, 2 * runtime.workers.count, scale * CHUNK_BYTES)


@dataclass
class _BatchBuilder:
    """Holds the arguments of one call of `load_batch`, and the batch that it is making."""

    runtime: Runtime
    spec: Spec
    source: Source
    numbers: Integers
    positions: Integers
    bounds: tuple[int, ...]
    is_cancelled: Callable[[], bool] | None

    def __post_init__(self) -> None:
        runtime, spec, bounds, count = self.runtime, self.spec, self.bounds, len(self.numbers)
        fields = [wanted.blank(count) for wanted in spec.fields]
        self.batch = batch = Batch(self.numbers.copy(), [], fields, *np.empty((2, count), np.int64))
        self._rows = np.arange(count)
        # For each of the batch's outputs: its OutputSpec, and which copy of that it is.
        self._copies = [(wanted, copy) for wanted in spec.outputs for copy in range(wanted.count)]
        for wanted in spec.outputs:
            if wanted.program_cache is None:
                settings = bounds, wanted.size, wanted.format, wanted.resampling
                batch.outputs += [runtime.output(*settings) for _ in range(wanted.count)]
                continue
            for programs in wanted.program_cache.programs(self.positions):
                augmenter = Augmenter(runtime, wanted, bounds, programs, bool(spec.mixing))
                batch.augmenters[len(batch.outputs)] = augmenter
                batch.outputs.append(augmenter.augmented)
        batch.targets = [
            MaskTargets(target, runtime, self.source, bounds, self._geometries())
            if isinstance(target, Mask)
            else BoxTargets(target, runtime, self._geometries())
            for target in spec.targets
        ]

    def _geometries(self) -> list[OutputGeometry]:
        programs = {i: augmenter.programs for i, augmenter in self.batch.augmenters.items()}
        return [
            OutputGeometry(self.batch.outputs[i].crops, programs.get(i), wanted.final_size)
            for i, (wanted, _) in enumerate(self._copies)
        ]

    def fill(
        self,
        rows: Integers | None = None,
        whole: bool = False,
        chunks: Iterable[slice] | None = None,
    ) -> None:
        """Loads those rows, or all. With `whole`, no sample is left in its file for the core.

        It works in chunks, so that large files take bounded memory and a cancelled batch soon ends.
        """
        spec, source, first = self.spec, self.source, self.runtime.chain.backends[0]
        whole |= spec.needs_whole_samples or not first.reads_files
        walks = first.needs_seek_points and not spec.headers_only
        orient = spec.apply_exif_orientation or bool(spec.targets)  # a source fits its boxes by it
        needs = Needs(whole, seek_points=walks, orientation=orient)
        numbers = self.batch.numbers if rows is None else self.batch.numbers[rows]
        for chunk in chunks or chunks_of(self.runtime, source, numbers, first.group_scale):
            self._stop_if_cancelled()
            chunk_rows = chunk if rows is None else rows[chunk]
            samples = source.locate(numbers[chunk], needs)
            samples.row[:] = self._rows[chunk_rows]
            read_headers(samples, self.runtime.engine, needs, orient)
            if not spec.headers_only:
                self._plan(samples, chunk_rows)
                self._decode(samples)
            if needs.seek_points:
                source.remember(samples)
            self._collect(samples, chunk_rows)

    def _plan(self, samples: SampleTable, rows: Integers | slice) -> None:
        """Gives each output a crop for each sample whose size is known."""
        known: Integers | slice = slice(None)
        if not samples.all_are(OPEN) or 0 in samples.size[:, 0].tolist():
            known = ((samples.status == OPEN) & (samples.size[:, 0] > 0)).nonzero()[0]
            rows = samples.row[known]
        sizes, orientations = samples.size[known].astype(np.int32), None
        if self.spec.apply_exif_orientation:
            orientations = samples.orientation[known]
            sizes = plan.upright_sizes(sizes, orientations)
        positions = self.positions[rows]
        for i, (wanted, copy) in enumerate(self._copies if len(sizes) else ()):
            counters = positions if wanted.count == 1 else positions * wanted.count + copy
            crops = wanted.plan(counters, sizes)
            if orientations is not None:
                crops[:, plan.ORIENTATION] = orientations
            self.batch.outputs[i].set_crops(rows, crops)
            if wanted.padding:
                self.batch.augmenters[i].set_margins(rows, wanted.margins(crops))

    def _decode(self, samples: SampleTable) -> None:
        """Offers the open samples to each back end in turn, and notes why the first left any."""
        for number, backend in enumerate(self.runtime.chain.backends):
            if samples.all_are(DONE):
                return
            if number:
                left = samples.status == OPEN if backend.reads_files else samples.open_in_memory()
                self._note_fallbacks(samples, indices_of(left))
            outputs = list(self.batch.outputs)
            for i, augmenter in self.batch.augmenters.items():
                outputs[i] = augmenter.output_for(backend, samples.row[samples.status == OPEN])
            try:
                backend.decode(samples, outputs, self.spec.to_rgb)
            except BackendError as error:
                if self.runtime.backend != "auto":  # the user has asked for this very back end
                    raise
                self.runtime.pass_over(backend, str(error))
            self._note_fallbacks(samples, samples.by_pillow)

    def _note_fallbacks(self, samples: SampleTable, chosen: list[int]) -> None:
        for i in chosen:
            self.batch.fallbacks[int(samples.row[i])] = fallback_cause(samples, i)

    def _collect(self, samples: SampleTable, rows: Integers | slice) -> None:
        """Takes the fields, errors and times of decoded samples into the batch."""
        batch, spec, source = self.batch, self.spec, self.source
        if spec.fields:
            columns = source.columns(samples, [wanted.key for wanted in spec.fields])
            for wanted, column, values in zip(spec.fields, columns, batch.fields, strict=True):
                put_rows(values, rows, wanted.rows(column, samples))
            if spec.mixing:
                spec.mixing.check(batch.fields[0][rows], samples)
        for targets in batch.targets:
            targets.collect(source.columns(samples, targets.keys), samples)
        if samples.blank and spec.outputs:  # skipping it would drop all samples like it
            i, cause = min(samples.blank.items())
            samples.fail(i, cause)
            named = source.error(samples, i)
            raise DoubtError(cause, part=named.part, record=named.record, filename=named.filename)
        for stage, seconds in samples.seconds.items():
            batch.seconds[stage] += seconds
        batch.is_walked[rows], batch.samples = samples.is_walked, samples
        batch.is_progressive[rows] = samples.is_progressive
        if samples.all_are(DONE):
            return
        samples.reopen_unread()
        for i in samples.failed():
            batch.errors[int(samples.row[i])] = source.error(samples, i)
            batch.fallbacks.pop(int(samples.row[i]), None)
        # The first back end has left these in their files, and the others read no files.
        if unread := indices_of((samples.status == OPEN) & (samples.file[:, 0] >= 0)):
            self.fill(samples.row[unread], whole=True)

    def replace_bad_samples(self, replacements: Replacements) -> None:
        """Loads other samples into the rows with bad data. Faults of the machine stay."""
        batch = self.batch
        for attempt in range(_MOST_REPLACEMENTS + 1):
            rows = sorted(r for r, why in batch.errors.items() if not isinstance(why, MachineError))
            if not rows:
                return
            batch.replaced += [(r, int(batch.numbers[r]), batch.errors.pop(r)) for r in rows]
            if attempt < _MOST_REPLACEMENTS:
                batch.numbers[rows] = replacements(self.positions[rows], attempt)
                self.fill(np.array(rows))
        raise DataError(f"found no good sample to stand in for {batch.replaced[0][2]}")

    def augment(self) -> None:
        """Does the augmenting and mixing that the back ends have left."""
        batch = self.batch
        good = np.setdiff1d(self._rows, list(batch.errors)) if batch.errors else self._rows
        if self.spec.mixing:
            batch.mixtures = self.spec.mixing.mixtures(self.positions, self.bounds, good)
        for i, augmenter in batch.augmenters.items():
            augmenter.run_programs(good, self._stop_if_cancelled)
            batch.outputs[i] = augmenter.finish(good, batch.mixtures)
            for name, seconds in augmenter.timings:
                totals = batch.seconds if name is None else batch.step_seconds
                totals[name or "augment"] += seconds

    def _stop_if_cancelled(self) -> None:
        stop_if_exiting()
        if self.is_cancelled and self.is_cancelled():
            raise CancelledError
