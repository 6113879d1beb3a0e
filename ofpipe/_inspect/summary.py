"""Sums up what a dataset holds, for `ofpipe info`."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError
from ofpipe._convert.checking import ImageChecker
from ofpipe._convert.indexing import Progress, progress_counter
from ofpipe._inspect import records
from ofpipe._records.catalog import Catalog
from ofpipe._records.description import read_classes
from ofpipe._records.parts import Locations, find_parts
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset
from ofpipe._sources.index_folder import IndexDir, chosen_folder
from ofpipe._sources.listed import ListedSource
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad

_MOST_DECODED = 1000  # images that are decoded to find blank ones, unless all records are read


def summarize(
    data: Locations | InPlaceDataset,
    image_key: str,
    checker: ImageChecker,
    sample: int | None,
    index_dir: IndexDir,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Returns the object of `ofpipe info --json`, from at most `sample` records, or from all."""
    source: ListedSource | OFRecordSource
    if isinstance(data, InPlaceDataset):
        source = ListedSource(data, checker.engine)
        totals, classes, image_key = _totals_in_place(source, index_dir), data.classes, IMAGE_KEY
    else:
        states = [records.index_state(part) for part in find_parts(data)]
        parts = [state.part for state in states]
        source = OFRecordSource(Catalog(parts), checker.engine)
        totals, classes = _totals_of_parts(states), read_classes(parts)
    numbers = np.arange(len(source))
    if sample is not None and sample < len(numbers):
        numbers = np.sort(np.random.default_rng(0).choice(len(numbers), sample, replace=False))
    statistics = _RecordStatistics(image_key, classes, checker, decodes_all=sample is None)
    advance = progress_counter(progress, len(numbers))
    for chunk in source.read_chunks(numbers, chunk_bytes=records.CHUNK_BYTES):
        statistics.add(chunk)
        advance(len(chunk))
    if isinstance(data, InPlaceDataset):  # an exact size would take a look at each file
        totals["bytes"] = int(source.lengths(numbers).sum()) * len(source) // len(numbers)
    return {
        "records": len(source),
        **totals,
        "records_read": len(numbers),
        "bad_records": statistics.bad,
        "features": statistics.features(),
        "classes": statistics.classes(),
        "images": statistics.images(),
    }


def _totals_of_parts(states: list[records.IndexState]) -> dict[str, Any]:
    index_parts = Counter(state.name for state in states)
    worst = next((name for name in ("stale", "damaged", "newer") if index_parts[name]), None)
    return {
        "parts": len(states),
        "bytes": sum(state.part.size for state in states),
        "index": {
            "state": worst or ("partial" if len(index_parts) > 1 else states[0].name),
            "parts": dict(index_parts),
            "bytes": sum(state.part.index_size or 0 for state in states),
        },
    }


def _totals_in_place(source: ListedSource, index_dir: IndexDir) -> dict[str, Any]:
    if folder := chosen_folder(index_dir):
        source.store_index_in(folder)
    count = source.index.count(np.arange(len(source))) if source.index else 0
    state = "ok" if count == len(source) else "partial" if count else "missing"
    size = source.index.stored.size if source.index and count else 0
    manifest = source.dataset._manifest
    return {
        "source": manifest.kind,
        "parts": 0,
        "bytes": 0,
        "index": {"state": state, "parts": {}, "bytes": size, "records": count},
        "passed_over": dict(+manifest.passed_over),
        "doubt": manifest.doubt and str(manifest.doubt),
    }


@dataclass
class _RecordStatistics:
    """Counts the features, labels and images of the records that it is given."""

    image_key: str
    stored_classes: list[str] | None
    checker: ImageChecker
    decodes_all: bool
    bad: int = 0
    doubtful: int = 0  # images that may be blank
    decoded: int = 0  # of those
    blank: dict[str, dict[str, Any]] = field(default_factory=dict)  # by cause
    baseline: int = 0
    slow: int = 0
    rotated: int = 0
    shapes: Counter[tuple[str, str, int]] = field(default_factory=Counter)  # key, kind, length
    labels: Counter[int] = field(default_factory=Counter)
    names: dict[int, str | None] = field(default_factory=dict)  # by label
    formats: Counter[str] = field(default_factory=Counter)
    color_spaces: Counter[str] = field(default_factory=Counter)
    measures: "array[int]" = field(default_factory=lambda: array("q"))  # width, height, bytes

    def add(self, chunk: records.Chunk) -> None:
        files, doubtful = {}, []
        for i, item in enumerate(chunk):
            try:
                if self.image_key in self._add_features(record := unless_bad(item)):
                    files[i] = record.image(self.image_key).data
            except DataError:
                self.bad += 1
        headers = self.checker.check_records(chunk, files, whole=False)
        for i, image in headers.images.items():
            kind = self.checker.kind_of(image, i in headers.core_pngs)
            self.formats[kind.format] += 1
            self.color_spaces[kind.color_space] += 1
            self.baseline += kind.is_baseline
            self.slow += kind.is_slow
            self.rotated += image.orientation > 1
            self.measures.extend([image.width, image.height, len(image.data)])
            if kind.is_deep or kind.has_alpha:
                doubtful.append(i)
        chosen = doubtful if self.decodes_all else doubtful[: _MOST_DECODED - self.decoded]
        self.doubtful += len(doubtful)
        self.decoded += len(chosen)
        whole = self.checker.check_records(chunk, {i: files[i] for i in chosen})
        self.bad += len(headers.errors) + len(whole.errors)
        for i, cause in whole.blank.items():
            if cause not in self.blank:
                where = (record := unless_bad(chunk[i])).error("")
                name = records.filename_of(record) or f"record {where.record} of {where.part}"
                self.blank[cause] = {"cause": cause, "images": 0, "example": name}
            self.blank[cause]["images"] += 1

    def _add_features(self, record: records.AnyRecord) -> list[str]:
        keys = record.keys()
        for key in keys:
            kind, values = record.values(key)
            self.shapes[str(key), (kind or "none").removesuffix("_list"), len(values)] += 1
        if (label := records.label_of(record)) is not None:
            self.labels[label] += 1
            if label not in self.names:
                self.names[label] = records.class_name(record, label, self.stored_classes)
        return keys

    def features(self) -> dict[str, Any]:
        found = {}
        for key, group in groupby(sorted(self.shapes), lambda shape: shape[0]):
            shapes = list(group)
            found[key] = {
                "kinds": sorted({kind for _, kind, _ in shapes}),
                "records": sum(self.shapes[shape] for shape in shapes),
                "min_length": min(length for *_, length in shapes),
                "max_length": max(length for *_, length in shapes),
            }
        return found

    def classes(self) -> list[dict[str, Any]]:
        names = dict(enumerate(self.stored_classes or [])) | self.names
        return [
            {"label": label, "name": names[label], "records": self.labels[label]}
            for label in sorted(names)
        ]

    def images(self) -> dict[str, Any] | None:
        if not self.measures:
            return None
        columns = np.array(self.measures).reshape(-1, 3).T
        spreads = {
            name: {"min": int(row.min()), "median": int(np.median(row)), "max": int(row.max())}
            for name, row in zip(["width", "height", "bytes"], columns, strict=True)
        }
        return {
            "count": columns.shape[1],
            **spreads,
            "formats": dict(self.formats.most_common()),
            "color_spaces": dict(self.color_spaces.most_common()),
            "baseline": self.baseline,
            "slow": self.slow,
            "rotated": self.rotated,
            "blank": [self.blank[cause] for cause in sorted(self.blank)],
            "not_checked_for_blank": self.doubtful - self.decoded,
        }
