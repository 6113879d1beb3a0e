"""What a dataset holds."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ofpipe._backends.pillow.rgb_conversion import AS_STORED, RgbConversion
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import DataError
from ofpipe._convert.checking import ImageChecker, ImageKind
from ofpipe._convert.indexing import Progress
from ofpipe._inspect import reading
from ofpipe._records.description import read_classes
from ofpipe._records.parts import Locations, find_parts
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset
from ofpipe._sources.index_folder import IndexDir, chosen_folder
from ofpipe._sources.kinds import open_in_place
from ofpipe._sources.listed import ListedSource
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad

_MOST_DECODED = 1000  # unless all records are read


def summarize(
    data: Locations | InPlaceDataset,
    image_key: str,
    sample: int | None,
    progress: Progress | None = None,
    index_dir: IndexDir = None,
    to_rgb: RgbConversion = AS_STORED,
) -> dict[str, Any]:
    """The object of `ofpipe info --json`. Reads at most `sample` records, or all for None."""
    checker = ImageChecker(None, to_rgb)
    source: ListedSource | OFRecordSource
    if listed := open_in_place(data, image_key):
        source = ListedSource(listed, checker.engine)
        totals, classes, image_key = _listed_totals(source, index_dir), listed.classes, IMAGE_KEY
    else:
        assert not isinstance(data, InPlaceDataset)
        states = [reading.index_state(part) for part in find_parts(data)]
        parts = [state.part for state in states]
        source = reading.open_parts(parts, checker.engine)
        totals, classes = _totals_of_parts(states), read_classes(parts)
    numbers = np.arange(len(source))
    if sample is not None and sample < len(numbers):
        numbers = np.sort(np.random.default_rng(0).choice(len(numbers), sample, replace=False))
    tally, done = _Tally(image_key, classes, checker, sample is None), 0
    for chunk in source.read_chunks(numbers, chunk_bytes=reading.CHUNK_BYTES):
        tally.add(chunk)
        done += len(chunk)
        if progress:
            progress(done, len(numbers))
    if listed:  # to be exact it would take a look at each file
        totals["bytes"] = int(source.lengths(numbers).sum()) * len(source) // len(numbers)
    return {
        "records": len(source),
        **totals,
        "records_read": len(numbers),
        "bad_records": tally.bad,
        "features": tally.features(),
        "classes": tally.classes(),
        "images": tally.images(),
    }


def _totals_of_parts(states: list[reading.IndexState]) -> dict[str, Any]:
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


def _listed_totals(source: ListedSource, index_dir: IndexDir) -> dict[str, Any]:
    if folder := chosen_folder(index_dir):
        source.store_index_in(folder)
    count = source.index.count(np.arange(len(source))) if source.index else 0
    index: dict[str, Any] = {
        "state": "ok" if count == len(source) else "partial" if count else "missing",
        "parts": {},
        "bytes": source.index.stored.size if source.index and count else 0,
        "records": count,
    }
    manifest = source.dataset._manifest
    found = {
        "passed_over": dict(+manifest.passed_over),
        "doubt": manifest.doubt and str(manifest.doubt),
    }
    return {"source": manifest.kind, "parts": 0, "bytes": 0, "index": index} | found


@dataclass
class _Tally:
    image_key: str
    stored_classes: list[str] | None
    checker: ImageChecker
    decodes_all: bool
    bad: int = 0
    doubtful: int = 0  # images that may be blank
    decoded: int = 0  # of those
    blank: Counter[str] = field(default_factory=Counter)  # by cause
    blank_examples: dict[str, str] = field(default_factory=dict)
    slow: int = 0
    rotated: int = 0
    shapes: Counter[tuple[str, str, int]] = field(default_factory=Counter)  # key, kind, length
    labels: Counter[int] = field(default_factory=Counter)
    names: dict[int, str | None] = field(default_factory=dict)
    formats: Counter[str] = field(default_factory=Counter)
    color_spaces: Counter[str] = field(default_factory=Counter)
    measures: "array[int]" = field(default_factory=lambda: array("q"))  # width, height, bytes

    def add(self, chunk: Sequence[reading.AnyRecord | DataError]) -> None:
        files = {}
        for i, item in enumerate(chunk):
            try:
                if self.image_key in self._add_features(record := unless_bad(item)):
                    files[i] = record.image(self.image_key).data
            except DataError:
                self.bad += 1
        images, errors, _ = self.checker.check_records(chunk, files, whole=False)
        self.bad += len(errors)
        kinds = {i: self._add_image(image) for i, image in images.items()}
        doubtful = [i for i, kind in kinds.items() if kind.is_deep or kind.has_alpha]
        chosen = doubtful if self.decodes_all else doubtful[: _MOST_DECODED - self.decoded]
        self.doubtful += len(doubtful)
        self.decoded += len(chosen)
        _, errors, blank = self.checker.check_records(chunk, {i: files[i] for i in chosen})
        self.bad += len(errors)
        for i, cause in blank.items():
            self.blank[cause] += 1
            self.blank_examples.setdefault(cause, reading.name_of(unless_bad(chunk[i])))

    def _add_features(self, record: reading.AnyRecord) -> list[str]:
        keys = record.keys()
        for key in keys:
            kind, values = record.values(key)
            self.shapes[str(key), (kind or "none").removesuffix("_list"), len(values)] += 1
        if (label := reading.label_of(record)) is not None:
            self.labels[label] += 1
            if label not in self.names:
                self.names[label] = reading.class_name(record, label, self.stored_classes)
        return keys

    def _add_image(self, image: EncodedImage) -> ImageKind:
        kind = self.checker.kind_of(image)
        self.formats[kind.format] += 1
        self.color_spaces[kind.color_space] += 1
        self.slow += not kind.is_baseline
        self.rotated += image.orientation > 1
        self.measures.extend([image.width, image.height, len(image.data)])
        return kind

    def features(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for (key, kind, length), count in sorted(self.shapes.items()):
            feature = found.setdefault(
                key, {"kinds": [], "records": 0, "min_length": length, "max_length": length}
            )
            feature["kinds"] += [] if kind in feature["kinds"] else [kind]
            feature["records"] += count
            feature["min_length"] = min(feature["min_length"], length)
            feature["max_length"] = max(feature["max_length"], length)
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
            "slow": self.slow,
            "rotated": self.rotated,
            "blank": [
                {"cause": cause, "images": count, "example": self.blank_examples[cause]}
                for cause, count in sorted(self.blank.items())
            ],
            "not_checked_for_blank": self.doubtful - self.decoded,
        }
