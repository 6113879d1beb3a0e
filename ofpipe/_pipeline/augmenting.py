"""Augmenting: one output's way from resized pixels to finished images.

    back end -> plain -> programs -> first -> erasing and mixing -> finished

Steps are left out where they can be. A back end that augments writes `first` itself, which is
finished too unless something has to wait for the whole batch.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.interface import Backend
from ofpipe._backends.native import target_of
from ofpipe._backends.output import Output
from ofpipe._backends.pillow.operations import apply_operations
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec
from ofpipe._pipeline.turns import is_thread_safe
from ofpipe._plan.crops import Sizes
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats, OperationKind, Programs

Planes = NDArray[np.uint8]  # (3, height, width)
Laps = list[tuple[str | None, float]]  # seconds per thread: by callable, and under None the rest


class Augmenting:
    def __init__(
        self,
        runtime: Runtime,
        wanted: OutputSpec,
        bounds: tuple[int, ...],
        programs: Programs,
        mixes: bool,
    ) -> None:
        assert wanted.schedule and wanted.size
        self._runtime, self._wanted, self._bounds = runtime, wanted, bounds
        self.programs, self._outline = programs, wanted.schedule.dry_run
        self._engine = runtime.engine if runtime.chain.augments_in_core else None
        self._finishes_in_core = self._engine is not None and not runtime.delivers_on_device
        self._callables = self._outline.callables
        self._unsafe = {step for step in self._callables if not is_thread_safe(step.function)}
        needs_waiting = self._callables if self._finishes_in_core else self._outline.may_have_erased
        self._waits = mixes or bool(needs_waiting)
        # Gray stands in all three planes until the end.
        self._planar = PixelFormat(
            channels_last=False,
            gray_from_rgb=wanted.format.gray_from_rgb,
        )
        unfinished = (
            self._planar if self._finishes_in_core else replace(wanted.format, dtype="uint8")
        )
        self.first = self._new_output(unfinished if self._waits else wanted.format)
        self.first.programs = programs.before_erasures() if self._waits else programs
        self._is_plain = np.zeros(bounds[-1], bool)

    def _new_output(self, pixel_format: PixelFormat) -> Output:
        size = self._outline.size
        return self._runtime.output(self._bounds, size, pixel_format, self._wanted.resampling)

    @cached_property
    def _plain(self) -> Output:
        resampling, buffers = self._wanted.resampling, self._runtime.buffers
        return Output(self._bounds, None, self._planar, resampling, buffers)

    def set_margins(self, rows: Integers | slice, margins: Sizes) -> None:
        """For a step that begins with Margins."""
        self.programs.operations[self.programs.bounds[rows, 0], 1:3] = -margins

    def output_for(self, backend: Backend, rows: Integers) -> Output:
        """Where that back end is to write those rows."""
        self._is_plain[rows] = is_plain = bool(self._callables) or not backend.augments
        if not is_plain:
            return self.first
        if len(rows):
            self._plain.place(rows, self.first.crops[rows])
        return self._plain

    def run_programs(self, good: Integers, stop_if_cancelled: Callable[[], None]) -> Laps:
        """For the rows that no back end has augmented."""
        rows, laps, workers = good[self._is_plain[good]], Laps(), self._runtime.workers
        if not len(rows):
            return laps
        if self._engine:
            in_core = ~self.programs.take(rows).contain(OperationKind.PYTHON)
            seconds = self._in_core(self._plain, None, rows[in_core], self.first)
            rows, laps = rows[~in_core], [(None, seconds)]

        def run(row: int) -> Laps:
            stop_if_cancelled()
            return [(name, lap / max(workers.count, 1)) for name, lap in self._run_in_python(row)]

        return [*laps, *chain.from_iterable(workers.map(run, rows.tolist()))]

    def finish(self, good: Integers, mixtures: Floats | None) -> tuple[Output, float]:
        """Also gives the time. What is left for torch happens in `dense`."""
        if not (self._waits and self._finishes_in_core):
            return self.first, 0.0
        output = self._new_output(self._wanted.format)
        output.crops, output.programs = self.first.crops, self.programs.erasures()
        how = None if mixtures is None else np.ascontiguousarray(mixtures[:, :6])
        return output, self._in_core(self.first, self._outline.size, good, output, how)

    def dense(self, output: Output, block: int, mixtures: Floats | None) -> Any:
        if not self._waits or self._finishes_in_core:
            return output.dense(block)
        from ofpipe._pipeline.torch_finish import finished  # imports torch

        start, end = self._bounds[block : block + 2]
        if mixtures is not None:
            mixtures = mixtures[start:end].copy()
            mixtures[:, 0] = np.maximum(mixtures[:, 0] - start, 0)  # bad rows have no other
        erasures = self.programs.take(slice(start, end)).erasures()
        return finished(output.dense(block), self._wanted.format, erasures, mixtures)

    def _in_core(
        self, source: Output, size: Any, rows: Integers, output: Output, how: Floats | None = None
    ) -> float:
        assert self._engine
        engine = self._engine.get()
        return engine.augment(source.places, source.blocks, size, rows, target_of(output), how)

    def _run_in_python(self, row: int) -> Laps:
        from ofpipe._pipeline.transforms import call_steps  # imports torch

        planes, began = self._plain.array(row), time.perf_counter()
        laps = Laps()
        operations = self.programs.before_erasures_of(row).tolist()
        for is_python, run in groupby(operations, lambda each: each[0] == OperationKind.PYTHON):
            if is_python:
                calls = [(self._callables[int(number)], int(seed)) for _, number, seed, *_ in run]
                takes_turn = any(step in self._unsafe for step, _ in calls)
                planes = planes[: self._wanted.format.channels]
                planes = call_steps(calls, planes, laps.append, takes_turn)
                planes = (
                    np.broadcast_to(planes, (3, *planes.shape[1:])) if len(planes) == 1 else planes
                )
            else:
                planes = self._applied(planes, np.array(list(run)))
        self.first.put(row, planes.transpose(1, 2, 0))
        return [*laps, (None, time.perf_counter() - began - sum(lap for _, lap in laps))]

    def _applied(self, planes: Planes, operations: Floats) -> Planes:
        if not self._engine:
            return apply_operations(planes.transpose(1, 2, 0), operations).transpose(2, 0, 1)
        frames = operations[operations[:, 0] == OperationKind.REFRAME]
        size = frames[-1, [4, 3]].astype(int).tolist() if len(frames) else planes.shape[1:]
        result = np.empty((3, *size), np.uint8)
        self._engine.get().apply(np.ascontiguousarray(planes), operations, result)
        return result
