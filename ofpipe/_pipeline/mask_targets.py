"""The masks of one batch, for each of its outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.pillow.backend import failure_noted
from ofpipe._backends.pillow.mask_files import decode_mask
from ofpipe._backends.pillow.pillow_files import UnclearImageError
from ofpipe._pipeline import mask_fill
from ofpipe._pipeline.fields import Field
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.targets import OutputGeometry, Targets
from ofpipe._pipeline.typed_fields import Mask
from ofpipe._plan.crops import Crops
from ofpipe._plan.following import adds_pixels, cropped_mask, moved_mask
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import ARGUMENTS, Floats, Programs, Size
from ofpipe._sources.interface import Column, Source
from ofpipe._sources.samples import DONE, SampleTable, Status, indices_of

_NOT_TAKEN, _WRITTEN, _WRITTEN_WITH_FILL, _NO_MEMORY = range(4)  # the core's outcomes


class MaskTargets(Targets):
    """The core decodes gray PNG files and those with a palette, and moves the values of all."""

    def __init__(
        self,
        field: Mask,
        runtime: Runtime,
        source: Source,
        bounds: tuple[int, ...],
        ways: Sequence[OutputGeometry],
    ) -> None:
        self._field, self._runtime, self._bounds, self._ways = field, runtime, bounds, ways
        self._source, self.keys = source, [field.key]
        self._engine = runtime.engine if runtime.chain.augments_in_core else None
        self._is_exact = field.interpolation == "nearest-exact"
        self._fill = mask_fill.DEFAULT_FILL if field.fill is None else field.fill
        self._blocks = [
            [self._block(n, way.size) for n in np.diff(bounds).tolist()] for way in ways
        ]
        self._masks = [[mask for block in blocks for mask in block] for blocks in self._blocks]

    def _block(self, count: int, size: Size) -> Integers:
        memory = self._runtime.buffers.take(8 * count * size[0] * size[1])
        return memory.view(np.int64).reshape(count, *size)

    def collect(self, columns: list[Column], samples: SampleTable) -> None:
        key, upright = self._field.key, self._field.upright
        files = Field.of_bytes(key).rows(columns[0], samples)
        (sizes, *_), crops = zip(*(way.start(samples, upright) for way in self._ways), strict=True)
        outcomes = np.full(len(samples), _NOT_TAKEN, np.int8)

        def stored(i: int) -> NDArray[Any]:
            return decode_mask(files[i], key, tuple(sizes[i].tolist()), self._engine is not None)

        def in_core(chosen: list[int], masks: list[Any], are_files: bool) -> float:
            assert self._engine
            ways = self._for_core([each[chosen] for each in crops], samples.row[chosen])
            given = masks, are_files, sizes[chosen].astype(np.int32), ways
            found = np.empty(len(chosen), np.int8)
            seconds = self._engine.get().follow_masks(*given, self._is_exact, self._fill, found)
            outcomes[chosen] = found
            return seconds

        def decode_in_python(i: int) -> None:
            with failure_noted(samples, i):
                if self._engine:
                    in_core([i], [np.ascontiguousarray(stored(i), np.uint16)], False)
                else:
                    own_crops = [each[i].tolist() for each in crops]
                    outcomes[i] = self._follow(stored(i), own_crops, int(samples.row[i]))

        done = indices_of(samples.status == DONE)
        if self._engine:
            samples.seconds["decode"] += in_core(done, [files[i] for i in done], True)
        if rest := [i for i in done if outcomes[i] == _NOT_TAKEN]:
            samples.seconds["decode"] += self._runtime.workers.time_each(decode_in_python, rest)
        samples.status[outcomes == _NO_MEMORY] = Status.NO_MEMORY
        for i in indices_of(outcomes == _WRITTEN_WITH_FILL):
            if samples.blank or not self._may_be_taken():
                break
            with failure_noted(samples, i):
                if mask_fill.default_fill_is_taken(self._source, key, stored(i)):
                    raise UnclearImageError(
                        f"255 is an object in the masks under {key!r:.80}, and padding would get "
                        "it too: give Mask a fill, such as fill=0 or your loss's ignore_index, or "
                        "fill=255 if that value is to be ignored"
                    )

    def _may_be_taken(self) -> bool:
        """Tells whether the fill is the default, and might still prove to be an object's value."""
        field = self._field
        return field.fill is None and not mask_fill.holds_classes(self._source, field.key)

    def _for_core(
        self, crops: list[Crops], rows: Integers
    ) -> list[tuple[Crops, Floats, Integers, list[Integers]]]:
        none = Programs(np.empty((0, 1 + ARGUMENTS)), np.zeros((len(rows), 3), np.int64))
        ways = []
        for way, own_crops, masks in zip(self._ways, crops, self._masks, strict=True):
            programs = way.programs.take(rows) if way.programs else none
            results = [masks[row] for row in rows.tolist()]
            ways.append((own_crops, programs.operations, programs.spans(), results))
        return ways

    def _follow(self, stored: NDArray[Any], crops: list[list[int]], row: int) -> int:
        """Serves the Pillow back end. It notices the fill only where that may matter."""
        outcome = _WRITTEN
        for way, crop, masks in zip(self._ways, crops, self._masks, strict=True):
            mask = cropped_mask(stored, crop, self._is_exact)
            if way.programs:
                operations = way.programs.before_erasures_of(row)
                if self._may_be_taken() and adds_pixels(mask.shape, operations):
                    outcome = _WRITTEN_WITH_FILL
                mask = moved_mask(mask, operations, self._fill)
            masks[row][...] = mask
        return outcome

    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        import torch  # not above: conversion uses the pipeline, and runs without it

        kept = slice(None) if isinstance(rows, slice) else rows - self._bounds[block]
        masks = [torch.from_numpy(blocks[block][kept]) for blocks in self._blocks]
        return list(map(self._runtime.streams.moved, masks))
