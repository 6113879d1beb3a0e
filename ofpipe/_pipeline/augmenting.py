"""Takes the images of one output from resized pixels to finished ones.

    back end -> resized -> programs -> augmented -> erasing and mixing -> finished

Stages are left out where they can be. A back end that runs programs writes `augmented` itself,
and those images are finished too, unless something has to wait for the whole batch.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.interface import Backend
from ofpipe._backends.native import core_target
from ofpipe._backends.output import Output
from ofpipe._backends.pillow.operations import apply_operations
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec
from ofpipe._pipeline.turns import is_thread_safe
from ofpipe._plan.crops import Sizes
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats, OperationKind, Programs

Planes = NDArray[np.uint8]  # (3, height, width), with gray in all three


class Augmenter:
    """Runs the programs of one output for one batch, as far as the back ends do not."""

    def __init__(
        self,
        runtime: Runtime,
        wanted: OutputSpec,
        bounds: tuple[int, ...],
        programs: Programs,
        mixes: bool,
    ) -> None:
        assert wanted.program_cache
        self._runtime, self._wanted, self._bounds = runtime, wanted, bounds
        self.programs, self._engine = programs, runtime.pixel_engine
        self._callables = wanted.program_cache.dry_run.callables
        self._unsafe = {step for step in self._callables if not is_thread_safe(step.function)}
        self._planar = PixelFormat(channels_last=False, gray_from_rgb=wanted.format.gray_from_rgb)
        self._finishes_in_core = self._engine is not None and not runtime.delivers_on_device
        if self._finishes_in_core:
            self._finishes_later = mixes or bool(self._callables)
            unfinished = self._planar
        else:
            self._finishes_later = mixes or wanted.program_cache.dry_run.may_have_erased
            unfinished = replace(wanted.format, dtype="uint8")
        self.augmented = self._new_output(unfinished if self._finishes_later else wanted.format)
        self.augmented.programs = programs.before_erasures() if self._finishes_later else programs
        self._is_only_resized = np.zeros(bounds[-1], bool)
        # Seconds per thread, under the name of a user's function, or under None for our own work.
        self.timings: list[tuple[str | None, float]] = []

    def _new_output(self, pixel_format: PixelFormat) -> Output:
        size, resampling = self._wanted.final_size, self._wanted.resampling
        return self._runtime.output(self._bounds, size, pixel_format, resampling)

    @cached_property
    def _resized(self) -> Output:
        resampling, buffers = self._wanted.resampling, self._runtime.buffers
        return Output(self._bounds, None, self._planar, resampling, buffers)

    def set_margins(self, rows: Integers | slice, margins: Sizes) -> None:
        """Sets the left and top padding, in programs that start by padding the image."""
        self.programs.operations[self.programs.bounds[rows, 0], 1:3] = -margins

    def output_for(self, backend: Backend, rows: Integers) -> Output:
        """Returns the output that this back end is to write those rows to."""
        only_resizes = bool(self._callables) or not backend.augments
        self._is_only_resized[rows] = only_resizes
        if only_resizes and len(rows):
            self._resized.set_crops(rows, self.augmented.crops[rows])
        return self._resized if only_resizes else self.augmented

    def run_programs(self, good: Integers, stop_if_cancelled: Callable[[], None]) -> None:
        """Runs the programs of those good rows that no back end has augmented."""
        rows = good[self._is_only_resized[good]]
        if self._engine and len(rows):
            has_python = self.programs.take(rows).contain(OperationKind.PYTHON)
            self._run_in_core(self._resized, None, rows[~has_python], self.augmented, None)
            rows = rows[has_python]

        def run(row: int) -> None:
            stop_if_cancelled()
            self._run_in_python(row)

        if len(rows):
            self._runtime.workers.map(run, rows.tolist())

    def finish(self, good: Integers, mixtures: Floats | None) -> Output:
        """Erases, mixes and normalizes where the core is to do that. Else `dense` does it."""
        if not (self._finishes_later and self._finishes_in_core):
            return self.augmented
        output = self._new_output(self._wanted.format)
        output.crops, output.programs = self.augmented.crops, self.programs.erasures()
        mixes = None if mixtures is None else np.ascontiguousarray(mixtures[:, :6])
        self._run_in_core(self.augmented, self._wanted.final_size, good, output, mixes)
        return output

    def dense(self, output: Output, block: int, mixtures: Floats | None) -> Any:
        """Returns the finished images of one block of the output that `finish` has returned."""
        if not self._finishes_later or self._finishes_in_core:
            return output.dense(block)
        from ofpipe._pipeline.torch_finish import finished  # imports torch

        start, end = self._bounds[block : block + 2]
        if mixtures is not None:
            mixtures = mixtures[start:end].copy()
            mixtures[:, 0] = np.maximum(mixtures[:, 0] - start, 0)  # bad rows have no partner
        erasures = self.programs.take(slice(start, end)).erasures()
        return finished(output.dense(block), self._wanted.format, erasures, mixtures)

    def _run_in_core(
        self, source: Output, size: Any, rows: Integers, output: Output, mixes: Floats | None
    ) -> None:
        assert self._engine
        engine, target = self._engine.get(), core_target(output)
        seconds = engine.augment(source.locations, source.blocks, size, rows, target, mixes)
        self.timings.append((None, seconds))

    def _run_in_python(self, row: int) -> None:
        from ofpipe._pipeline.transforms import call_steps  # imports torch

        planes, began = self._resized.array(row), time.perf_counter()
        timings: list[tuple[str | None, float]] = []
        operations = self.programs.before_erasures_of(row).tolist()
        for is_python, run in groupby(operations, lambda each: each[0] == OperationKind.PYTHON):
            if not is_python:
                planes = self._applied(planes, np.array(list(run)))
                continue
            calls = [(self._callables[int(number)], int(seed)) for _, number, seed, *_ in run]
            takes_turn = any(step in self._unsafe for step, _ in calls)
            planes = call_steps(calls, planes[: self._wanted.format.channels], timings, takes_turn)
            if len(planes) == 1:
                planes = np.broadcast_to(planes, (3, *planes.shape[1:]))
        self.augmented.put(row, planes.transpose(1, 2, 0))
        timings.append((None, time.perf_counter() - began - sum(spent for _, spent in timings)))
        threads = max(self._runtime.workers.count, 1)
        self.timings.extend([(name, spent / threads) for name, spent in timings])

    def _applied(self, planes: Planes, operations: Floats) -> Planes:
        if not self._engine:
            return apply_operations(planes.transpose(1, 2, 0), operations).transpose(2, 0, 1)
        frames = operations[operations[:, 0] == OperationKind.REFRAME]
        size = frames[-1, [4, 3]].astype(int).tolist() if len(frames) else planes.shape[1:]
        result = np.empty((3, *size), np.uint8)
        self._engine.get().apply(np.ascontiguousarray(planes), operations, result)
        return result
