"""The boxes of one batch, for each of its outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ofpipe._pipeline.fields import numbers_in
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.targets import OutputGeometry, Targets
from ofpipe._plan.following import MovingBoxes
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats
from ofpipe._sources.interface import Column
from ofpipe._sources.samples import DONE, SampleTable


class BoxTargets(Targets):
    def __init__(
        self, field: Any, runtime: Runtime, count: int, ways: Sequence[OutputGeometry]
    ) -> None:
        self._field, self._runtime, self._ways = field, runtime, ways
        self.keys = [*field._keys, *[f"{field.key}/turned"] * field.upright]
        self._count = count
        # For each output and call of collect: the row, the corners and the label of each box.
        self._found: list[list[tuple[Integers, Floats, Integers]]] = [[] for _ in ways]

    def collect(self, columns: list[Column], samples: SampleTable) -> None:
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
