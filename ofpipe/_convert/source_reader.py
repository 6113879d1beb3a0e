"""Lists a conversion's source, and reads its samples in any order."""

import os
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError, MachineError
from ofpipe._convert.mappings import MappingRows, undecoded
from ofpipe._convert.rows import RawSample, Rows
from ofpipe._convert.tfrecord import TFRecords
from ofpipe._listing import kinds
from ofpipe._listing.labels import ClassList, Label
from ofpipe._listing.listing import settled
from ofpipe._listing.manifest import IMAGE_KEY, Manifest
from ofpipe._listing.opening import read_manifest
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.unreadable import moved
from ofpipe._sources.samples import Integers


@contextmanager
def open_manifest(source: Any, options: ListingOptions) -> Iterator[Manifest]:
    """Lists a path or pattern, several of those, or an iterable of mappings."""
    rows, classes = undecoded([source] if isinstance(source, str | os.PathLike) else source)
    rest = iter(rows)
    if not (first := list(islice(rest, 1))):
        raise ValueError("the source is empty: it must name a path, or give mappings")
    if isinstance(first[0], str | os.PathLike):
        yield read_manifest([*map(os.fspath, chain(first, rest))], options)
        return
    with closing(MappingRows(classes, options)) as mappings:
        yield settled(mappings.take(chain(first, rest)), options, None)


def list_rows(source: kinds.FoundSource, options: ListingOptions) -> Manifest:
    """Lists TFRecord or Parquet files, which only a conversion reads."""
    if source.kind == kinds.TFRECORD:
        records = TFRecords(source.paths, options)
        return Manifest(source.kind, records.names, records)
    from ofpipe._convert.parquet import ParquetRows  # pyarrow is an extra

    return ParquetRows(source.paths, options).manifest()


class SampleReader:
    """Reads the rows of a manifest. After `spool`, several threads may call `read` at once."""

    def __init__(self, manifest: Manifest, classes: list[str] | str | None) -> None:
        self.manifest, self.sizes, self.versions = manifest, array("q"), array("q")
        self.classes, self._late_classes = manifest.classes, None
        # A TFRecord's label is known only once it is read, so the listing has not numbered it.
        if isinstance(classes, list) and not manifest.labels:
            self.classes, self._late_classes = list(classes), ClassList(classes)
        self.faults = {row: manifest.error(row, cause) for row, cause in manifest.faults.items()}
        for row in range(len(manifest)):
            size, version, fault = manifest.files.status(manifest.image(row))
            self.sizes.append(size)
            self.versions.append(version)
            if fault:
                self.faults.setdefault(row, manifest.error(row, fault))
        for files, _, rows, _, members in manifest.attached:
            for row, member in zip(rows.tolist(), members.tolist(), strict=True):
                size, version, fault = files.status(member)
                self.sizes[row] += size
                self.versions[row] = max(self.versions[row], version)
                if fault:
                    self.faults.setdefault(row, files.error(member, fault))

    def spool(self, rows_by_path: Mapping[Path, Integers]) -> None:
        """Copies those rows' members into scratch files, if the source cannot seek to them."""
        if not (source := self.manifest.files).is_streamed(None):
            return
        self._spool_paths = np.full(len(self.manifest), None)
        for path, wanted in rows_by_path.items():
            self._spool_paths[wanted] = path
        rows, members = self._spooled = array("q"), array("q")  # sorted by row
        for row in map(int, np.flatnonzero(self._spool_paths)):
            for files, member in self.manifest.files_at(row).values():
                if files.is_streamed(member) and row not in self.faults:
                    rows.append(row)
                    members.append(member)
        self._spool_ranges = np.zeros((len(rows), 2), np.int64)  # each one's offset and size
        for i, read in source.stream(members):
            try:
                with open(self._spool_paths[rows[i]], "ab") as file:
                    self._spool_ranges[i] = file.tell(), file.write(read())
            except MachineError:
                raise
            except DataError as error:
                self.faults.setdefault(rows[i], moved(error, source.error(members[i], "")))

    def read(self, row: int) -> RawSample:
        """Returns a row's image, features and label. Raises DataError for a bad row."""
        if row in self.faults:
            raise self.faults[row]
        manifest, found = self.manifest, {}
        try:
            for key, (files, member) in manifest.files_at(row).items():
                is_spooled = files.is_streamed(member)
                found[key] = self._read_spooled(row, member) if is_spooled else files.read(member)
            data = found.pop(IMAGE_KEY)
            if isinstance(files, Rows):
                sample = files.sample(row, data)
            else:
                sample = RawSample(manifest.names[row], data, manifest.fields_at(row) | found)
        except DataError as error:
            where = manifest.error(row, "") if key == IMAGE_KEY else files.error(member, "")
            raise moved(error, where) from error
        if manifest.labels:
            sample.label = manifest.labels[row]
        return sample

    def numbered(self, row: int, label: Label) -> Label:
        """Returns the label with its number. An error here is the options' fault, not the row's."""
        try:
            if self._late_classes:
                return self._late_classes.resolve(label)
        except DataError as error:
            raise self.manifest.error(row, error.cause) from error
        if label.number is None and label.name is not None:
            remedy = "a list in `classes=` must give its number"
            raise self.manifest.error(row, f"the label {label.name!r:.80} is a name: {remedy}")
        return label

    def _read_spooled(self, row: int, member: int) -> bytes:
        rows, members = self._spooled
        offset, size = self._spool_ranges[members.index(member, bisect_left(rows, row))]
        with open(self._spool_paths[row], "rb") as file:
            file.seek(offset)
            return file.read(size)
