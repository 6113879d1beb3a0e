"""Targets: the masks and boxes of one batch, for each of its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.mask_files import decode_mask
from ofpipe._backends.pillow import failure_noted
from ofpipe._pipeline import mask_fill
from ofpipe._pipeline.fields import Field, numbers_in
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.typed_fields import Boxes, Mask
from ofpipe._plan.crops import Crops
from ofpipe._plan.following import MovingBoxes, adds_pixels, cropped_mask, moved_mask, without_turns
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats, Programs, Size
from ofpipe._sources.interface import Column, Source
from ofpipe._sources.samples import DONE, Samples, indices_of


class Way(NamedTuple):
    """How the images of one output come about. Crops and programs have a row for each sample."""

    crops: Crops
    programs: Programs | None
    size: Size

    def start(self, samples: Samples, upright: bool) -> tuple[NDArray[Any], Crops]:
        """For each sample, the size of the image that its target was drawn on, and its crop."""
        stored = samples.size, self.crops[samples.row]
        return without_turns(*stored) if upright else stored


class Targets(ABC):
    keys: list[str]

    @abstractmethod
    def collect(self, columns: list[Column], samples: Samples) -> None:
        """For the samples that are done. Those whose target is bad fail."""

    @abstractmethod
    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        """For each output, on the device. The rows lie in that block."""


def new_targets(
    field: Mask | Boxes,
    runtime: Runtime,
    source: Source,
    bounds: tuple[int, ...],
    ways: Sequence[Way],
) -> Targets:
    if isinstance(field, Mask):
        return _Masks(field, runtime, source, bounds, ways)
    return _Boxes(field, runtime, bounds[-1], ways)


class _Masks(Targets):
    def __init__(
        self,
        field: Any,
        runtime: Runtime,
        source: Source,
        bounds: tuple[int, ...],
        ways: Sequence[Way],
    ) -> None:
        self._field, self._runtime, self._bounds, self._ways = field, runtime, bounds, ways
        self._source, self.keys = source, [field.key]
        self._blocks = [
            [self._block(n, way.size) for n in np.diff(bounds).tolist()] for way in ways
        ]
        self._masks = [[mask for block in blocks for mask in block] for blocks in self._blocks]

    def _block(self, count: int, size: Size) -> Integers:
        memory = self._runtime.buffers.take(8 * count * size[0] * size[1])
        return memory.view(np.int64).reshape(count, *size)

    def collect(self, columns: list[Column], samples: Samples) -> None:
        field = self._field
        files = Field.of_bytes(field.key).rows(columns[0], samples)
        starts = [way.start(samples, field.upright) for way in self._ways]
        is_exact = field.interpolation == "nearest-exact"
        fill = mask_fill.DEFAULT_FILL if field.fill is None else field.fill
        is_unsure = field.fill is None and not mask_fill.holds_classes(self._source, field.key)
        padded: dict[int, NDArray[Any]] = {}

        def work(i: int) -> None:
            row, (width, height) = int(samples.row[i]), starts[0][0][i].tolist()
            with failure_noted(samples, i):
                stored = decode_mask(files[i], field.key, (width, height))
                for way, (_, crops), masks in zip(self._ways, starts, self._masks, strict=True):
                    mask = cropped_mask(stored, crops[i].tolist(), is_exact)
                    if way.programs:
                        operations = way.programs.before_erasures_of(row)
                        if is_unsure and adds_pixels(mask.shape, operations):
                            padded[i] = stored
                        mask = moved_mask(mask, operations, fill)
                    masks[row][...] = mask

        done = indices_of(samples.status == DONE)
        samples.seconds["decode"] += self._runtime.workers.time_each(work, done)
        for i, stored in sorted(padded.items()):
            if mask_fill.default_fill_is_taken(self._source, field.key, stored):
                samples.blank[i] = (
                    f"255 is an object in the masks under {field.key!r:.80}, and padding would get "
                    "it too: give Mask a fill, such as fill=0 or your loss's ignore_index, or "
                    "fill=255 if that value is to be ignored"
                )
                break

    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        import torch  # not above: conversion uses the pipeline, and runs without it

        kept = slice(None) if isinstance(rows, slice) else rows - self._bounds[block]
        masks = [torch.from_numpy(blocks[block][kept]) for blocks in self._blocks]
        return list(map(self._runtime.streams.moved, masks))


class _Boxes(Targets):
    def __init__(self, field: Any, runtime: Runtime, count: int, ways: Sequence[Way]) -> None:
        self._field, self._runtime, self._ways = field, runtime, ways
        self.keys = [*field._keys, *[f"{field.key}/turned"] * field.upright]
        self._count = count
        # For each output and call of collect: the row, the corners and the label of each box.
        self._found: list[list[tuple[Integers, Floats, Integers]]] = [[] for _ in ways]

    def collect(self, columns: list[Column], samples: Samples) -> None:
        corners, labels, owners = self._checked(columns, samples)
        for way, found in zip(self._ways, self._found, strict=True):
            boxes = MovingBoxes(corners, owners)
            sizes, crops = way.start(samples, self._field.upright)
            if self._field.upright:  # but not those that the data has turned to the stored image
                is_turned = columns[-1].counts[:, None] > 0
                stored = way.start(samples, False)
                sizes, crops = (
                    np.where(is_turned, stored[0], sizes),
                    np.where(is_turned, stored[1], crops),
                )
            self._check_frame(corners, owners, sizes, samples)
            boxes.crop(sizes, crops)
            if way.programs:
                boxes.run(way.programs.take(samples.row))
            moved = boxes.corners.astype(np.float32)
            kept = boxes.is_kept & (moved[:, 1] > moved[:, 0]).all(axis=1)
            # A row may come again, with a stand-in for a sample whose other target was bad.
            found[:] = [_where(~np.isin(each[0], samples.row), *each) for each in found]
            found.append(_where(kept, samples.row[owners], moved, labels))

    def _check_frame(
        self, corners: Floats, owners: Integers, sizes: NDArray[Any], samples: Samples
    ) -> None:
        """Notes the samples whose boxes fit only the other way up, where EXIF turns the image."""
        if not (is_turned := samples.orientation[owners] > 4).any():
            return
        ends, sides = 0.9 * corners[:, 1], sizes[owners]  # careless boxes stick out a little
        stick_out = owners[is_turned & (ends > sides).any(axis=1)]
        for i in np.setdiff1d(stick_out, owners[(ends > sides[:, ::-1]).any(axis=1)]).tolist():
            samples.blank[i] = (
                f"the boxes in {self._field.key!r:.80} fit the image only the other way up: if "
                "they were drawn on it as EXIF turns it, pass upright=True and "
                "apply_exif_orientation=True, and otherwise leave upright out"
            )

    def _checked(
        self, columns: list[Column], samples: Samples
    ) -> tuple[Floats, Integers, Integers]:
        """The corners, label and sample of each box of the good samples."""
        key, form = self._field.key, self._field.format

        def fail(bad: NDArray[Any], cause: Any) -> None:
            for i in np.unique(bad).tolist():
                if samples.status[i] == DONE:
                    samples.fail(i, cause(i))

        values, owners = numbers_in(key, columns[0], samples)
        counts = np.bincount(owners, minlength=len(samples))
        fail(
            owners[~np.isfinite(values)],
            lambda _: f"feature {key!r:.80} has a number that is not finite",
        )
        fail(
            (counts % 4).nonzero()[0],
            lambda i: f"feature {key!r:.80} has {counts[i]} numbers, not 4 for each box",
        )
        fail(
            np.setdiff1d(owners[(values > 0) & (values < 1)], owners[abs(values) > 1]),
            lambda _: f"feature {key!r:.80} has fractions of the image; boxes must be in pixels",
        )
        labels, label_owners = np.zeros(len(owners[::4])), None
        if (name := self._field.labels) is not None:
            labels, label_owners = numbers_in(name, columns[1], samples)
            found = np.bincount(label_owners, minlength=len(samples))
            fail(
                label_owners[~(labels % 1 == 0)],
                lambda _: f"feature {name!r:.80} has a label that is no integer",
            )
            fail(
                (4 * found != counts).nonzero()[0],
                lambda i: f"it has {counts[i] // 4} boxes, but {found[i]} labels in {name!r:.80}",
            )
        is_good = samples.status == DONE
        corners, owners = (
            values[is_good[owners]].reshape(-1, 2, 2).astype(np.float64),
            owners[is_good[owners]][::4],
        )
        labels = np.zeros(len(owners)) if label_owners is None else labels[is_good[label_owners]]
        if form == "cxcywh":
            corners[:, 0] -= corners[:, 1] / 2
        if form != "xyxy":
            corners[:, 1] += corners[:, 0]
        fail(
            owners[(corners[:, 1] < corners[:, 0]).any(axis=1)],
            lambda _: f"feature {key!r:.80} has a box of negative size; is its format {form!r}?",
        )
        return corners, labels.astype(np.int64), owners

    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        import torch

        wanted, batches = np.arange(self._count)[rows], []
        for found in self._found:
            owners, corners, labels = map(np.concatenate, zip(*found, strict=True))
            chosen = np.flatnonzero(np.isin(owners, wanted))
            chosen = chosen[owners[chosen].argsort(kind="stable")]
            counts = np.bincount(owners[chosen], minlength=self._count)[wanted].tolist()
            flat = {"boxes": corners[chosen].reshape(-1, 4), "labels": labels[chosen]}
            names = list(flat)[: len(self._field._keys)]
            moved = (self._runtime.streams.moved(torch.from_numpy(flat[name])) for name in names)
            pieces = zip(*(each.unsafe_split_with_sizes(counts) for each in moved), strict=True)
            batches.append([dict(zip(names, sample, strict=True)) for sample in pieces])
        return batches


def _where(chosen: NDArray[np.bool_], *columns: NDArray[Any]) -> Any:
    return tuple(column[chosen] for column in columns)
