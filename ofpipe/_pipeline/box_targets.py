"""Checks the boxes of one batch, and moves them with their images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._pipeline.fields import numbers_in
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputGeometry
from ofpipe._pipeline.typed_fields import Boxes
from ofpipe._plan.following import MovingBoxes
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats
from ofpipe._sources.interface import Column
from ofpipe._sources.samples import DONE, SampleTable


class BoxTargets:
    """Holds one field's boxes for each output of a batch."""

    def __init__(self, field: Boxes, runtime: Runtime, geometries: list[OutputGeometry]) -> None:
        self._field, self._runtime, self._geometries = field, runtime, geometries
        self.keys = [*field._keys, f"{field.key}/turned"] if field.upright else field._keys
        # For each output: the row in the batch, the corners and the label of each box.
        none, no_corners = np.empty(0, np.int64), np.empty((0, 2, 2), np.float32)
        self._boxes: list[list[Any]] = [[none, no_corners, none] for _ in geometries]

    def collect(self, columns: list[Column], samples: SampleTable) -> None:
        """Takes the boxes of the decoded samples from the columns of `keys`, and fails bad ones."""
        corners, labels, owners = self._checked(columns, samples)
        for i, geometry in enumerate(self._geometries):
            sizes, crops = geometry.sizes_and_crops(samples, self._field.upright)
            if self._field.upright:  # but the source may have turned some to fit the stored image
                turned = columns[-1].counts > 0
                sizes[turned] = samples.size[turned]
                crops[turned] = geometry.crops[samples.row[turned]]
            self._check_orientation(corners, owners, sizes, samples)
            boxes = MovingBoxes(corners, owners)
            boxes.crop(sizes, crops)
            if geometry.programs:
                boxes.run(geometry.programs.take(samples.row))
            moved = boxes.corners.astype(np.float32)
            is_kept = boxes.is_kept & (moved[:, 1] > moved[:, 0]).all(axis=1)
            # A row may come again, with a replacement for a sample whose other target was bad.
            is_other = ~np.isin(self._boxes[i][0], samples.row)
            found: list[Any] = [samples.row[owners], moved, labels]
            pairs = zip(self._boxes[i], found, strict=True)
            self._boxes[i] = [np.concatenate([old[is_other], new[is_kept]]) for old, new in pairs]

    def _check_orientation(
        self, corners: Floats, owners: Integers, sizes: NDArray[Any], samples: SampleTable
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
        self, columns: list[Column], samples: SampleTable
    ) -> tuple[Floats, Integers, Integers]:
        """Fails the samples with bad boxes, and returns each box's corners, label and sample."""
        feature, form = f"feature {self._field.key!r:.80}", self._field.format

        def still_good(suspects: Integers) -> list[int]:
            return [i for i in np.unique(suspects).tolist() if samples.status[i] == DONE]

        values, owners = numbers_in(self._field.key, columns[0], samples)
        counts = np.bincount(owners, minlength=len(samples))
        for i in still_good(owners[~np.isfinite(values)]):
            samples.fail(i, f"{feature} has a number that is not finite")
        for i in still_good(np.flatnonzero(counts % 4)):
            samples.fail(i, f"{feature} has {counts[i]} numbers, not 4 for each box")
        have_fractions = owners[(values > 0) & (values < 1)]
        for i in still_good(np.setdiff1d(have_fractions, owners[abs(values) > 1])):
            samples.fail(i, f"{feature} has fractions of the image; boxes must be in pixels")
        labels = None
        if (key := self._field.labels) is not None:
            labels, label_owners = numbers_in(key, columns[1], samples)
            found = np.bincount(label_owners, minlength=len(samples))
            for i in still_good(label_owners[labels % 1 != 0]):
                samples.fail(i, f"feature {key!r:.80} has a label that is no integer")
            for i in still_good(np.flatnonzero(4 * found != counts)):
                cause = f"it has {counts[i] // 4} boxes, but {found[i]} labels in {key!r:.80}"
                samples.fail(i, cause)
            labels = labels[samples.status[label_owners] == DONE].astype(np.int64)
        is_good = samples.status[owners] == DONE
        corners, owners = values[is_good].reshape(-1, 2, 2).astype(np.float64), owners[is_good][::4]
        if form == "cxcywh":
            corners[:, 0] -= corners[:, 1] / 2
        if form != "xyxy":
            corners[:, 1] += corners[:, 0]
        for i in still_good(owners[(corners[:, 1] < corners[:, 0]).any(axis=1)]):
            samples.fail(i, f"{feature} has a box of negative size; is its format {form!r}?")
        return corners, np.zeros_like(owners) if labels is None else labels, owners

    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        """Returns for each output a dict of tensors for each of those rows, on the device."""
        import torch  # not above: conversion uses the pipeline, and runs without it

        count = len(self._geometries[0].crops)
        wanted, batches = np.arange(count)[rows], []
        names = ["boxes"] if self._field.labels is None else ["boxes", "labels"]
        for owners, corners, labels in self._boxes:
            chosen = np.flatnonzero(np.isin(owners, wanted))
            chosen = chosen[owners[chosen].argsort(kind="stable")]
            counts = np.bincount(owners[chosen], minlength=count)[wanted].tolist()
            flat = {"boxes": corners[chosen].reshape(-1, 4), "labels": labels[chosen]}
            moved = (self._runtime.streams.moved(torch.from_numpy(flat[name])) for name in names)
            by_row = zip(*(each.unsafe_split_with_sizes(counts) for each in moved), strict=True)
            batches.append([dict(zip(names, sample, strict=True)) for sample in by_row])
        return batches
