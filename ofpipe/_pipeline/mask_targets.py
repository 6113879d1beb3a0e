"""Decodes the masks of one batch, and moves them with their images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.image_files.mask_files import decode_mask
from ofpipe._backends.image_files.pillow_files import UnclearImageError
from ofpipe._backends.pillow.backend import failure_noted
from ofpipe._pipeline import mask_fill
from ofpipe._pipeline.fields import Field
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputGeometry
from ofpipe._pipeline.typed_fields import Mask
from ofpipe._plan.crops import Crops
from ofpipe._plan.following import adds_pixels, cropped_mask, moved_mask
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import ARGUMENTS, Programs, Size
from ofpipe._sources.interface import Column, Source
from ofpipe._sources.samples import DONE, SampleTable, Status, indices_of

_NOT_TAKEN, _WRITTEN, _WRITTEN_WITH_FILL, _NO_MEMORY = range(4)  # the core's outcomes


class MaskTargets:
    """Holds one field's masks for each output of a batch.

    The core decodes gray and palette PNG files, and also moves the masks that Pillow has decoded.
    """

    def __init__(
        self,
        field: Mask,
        runtime: Runtime,
        source: Source,
        bounds: tuple[int, ...],
        geometries: list[OutputGeometry],
    ) -> None:
        self._field, self._runtime, self._source = field, runtime, source
        self._bounds, self._geometries, self.keys = bounds, geometries, [field.key]
        self._engine, self._is_exact = runtime.pixel_engine, field.interpolation == "nearest-exact"
        self._fill = mask_fill.DEFAULT_FILL if field.fill is None else field.fill
        counts = np.diff(bounds).tolist()
        self._blocks = [[self._block(n, each.size) for n in counts] for each in geometries]
        self._masks = [[mask for block in blocks for mask in block] for blocks in self._blocks]

    def _block(self, count: int, size: Size) -> Integers:
        memory = self._runtime.buffers.take(8 * count * size[0] * size[1])
        return memory.view(np.int64).reshape(count, *size)

    def collect(self, columns: list[Column], samples: SampleTable) -> None:
        """Takes the masks of the decoded samples from the column of `keys`, and fails bad ones."""
        key, upright = self._field.key, self._field.upright
        files = Field.of_bytes(key).rows(columns[0], samples)
        by_output = [each.sizes_and_crops(samples, upright) for each in self._geometries]
        sizes, crops = by_output[0][0], [output_crops for _, output_crops in by_output]
        outcomes = np.full(len(samples), _NOT_TAKEN, np.int8)

        def stored(i: int) -> NDArray[Any]:
            return decode_mask(files[i], key, tuple(sizes[i].tolist()), self._engine is not None)

        def in_core(chosen: list[int], masks: list[Any], are_files: bool) -> float:
            assert self._engine
            outputs = self._core_outputs([each[chosen] for each in crops], samples.row[chosen])
            given = masks, are_files, sizes[chosen].astype(np.int32), outputs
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
                    outcomes[i] = self._move(stored(i), own_crops, int(samples.row[i]))

        done = indices_of(samples.status == DONE)
        if self._engine:
            samples.seconds["decode"] += in_core(done, [files[i] for i in done], True)
        if rest := [i for i in done if outcomes[i] == _NOT_TAKEN]:
            samples.seconds["decode"] += self._runtime.workers.time_each(decode_in_python, rest)
        samples.status[outcomes == _NO_MEMORY] = Status.NO_MEMORY
        for i in indices_of(outcomes == _WRITTEN_WITH_FILL):
            if samples.blank or not self._doubts_fill():
                break
            with failure_noted(samples, i):
                if mask_fill.default_fill_is_taken(self._source, key, stored(i)):
                    raise UnclearImageError(
                        f"255 is an object in the masks under {key!r:.80}, and padding would get "
                        "it too: give Mask a fill, such as fill=0 or your loss's ignore_index, or "
                        "fill=255 if that value is to be ignored"
                    )

    def _doubts_fill(self) -> bool:
        """Tells whether the fill is the default, and might still prove to be an object's value."""
        field = self._field
        return field.fill is None and not mask_fill.holds_classes(self._source, field.key)

    def _core_outputs(self, crops: list[Crops], rows: Integers) -> list[Any]:
        """Returns for each output the crops, programs and memory of those rows, for the core."""
        none = Programs(np.empty((0, 1 + ARGUMENTS)), np.zeros((len(rows), 3), np.int64))
        outputs = []
        for geometry, own_crops, masks in zip(self._geometries, crops, self._masks, strict=True):
            programs = geometry.programs.take(rows) if geometry.programs else none
            results = [masks[row] for row in rows.tolist()]
            outputs.append((own_crops, programs.operations, programs.spans(), results))
        return outputs

    def _move(self, stored: NDArray[Any], crops: list[list[int]], row: int) -> int:
        """Writes one mask to each output without the core, and returns the outcome."""
        outcome = _WRITTEN
        for geometry, crop, masks in zip(self._geometries, crops, self._masks, strict=True):
            mask = cropped_mask(stored, crop, self._is_exact)
            if geometry.programs:
                operations = geometry.programs.before_erasures_of(row)
                if self._doubts_fill() and adds_pixels(mask.shape, operations):
                    outcome = _WRITTEN_WITH_FILL
                mask = moved_mask(mask, operations, self._fill)
            masks[row][...] = mask
        return outcome

    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        """Returns for each output the masks of those rows of that block, on the device."""
        import torch  # not above: conversion uses the pipeline, and runs without it

        kept = slice(None) if isinstance(rows, slice) else rows - self._bounds[block]
        masks = [torch.from_numpy(blocks[block][kept]) for blocks in self._blocks]
        return list(map(self._runtime.streams.moved, masks))
