"""Checks framing, checksums and every image whole, and finds all faults."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._base.ordered_map import OrderedMap
from ofpipe._convert.checking import ImageChecker
from ofpipe._convert.indexing import Progress
from ofpipe._inspect.records import CHUNK_BYTES, Chunk, index_state, salvaged_chunks
from ofpipe._records.description import read_classes
from ofpipe._records.parts import Locations, Part, find_parts
from ofpipe._records.record import Record
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset
from ofpipe._sources.listed import ListedSource
from ofpipe._sources.ofrecord import unless_bad

_MOST_IMAGELESS = 100_000  # data without any images is valid, and must not fill the memory


@dataclass
class VerificationReport:
    parts: int = 0
    parts_with_checksums: int = 0
    records: int = 0
    images: int = 0
    faults: int = 0


class _ChunkFindings(NamedTuple):
    faults: list[DataError]
    imageless: Sequence[DataError] = ()  # for the records that lack the image's feature
    records: int = 0
    images: int = 0
    size: int = 0


def verify(
    data: Locations | InPlaceDataset,
    image_key: str,
    checker: ImageChecker,
    on_fault: Callable[[DataError], None],
    progress: Progress,
) -> VerificationReport:
    """Gives each fault to `on_fault`. A missing image is a fault if other records have images."""
    report = VerificationReport()

    def fault(error: DataError) -> None:
        report.faults += 1
        on_fault(error)

    def chunks_of(parts: list[Part]) -> Iterator[Chunk | DataError]:
        for state in map(index_state, parts):
            report.parts_with_checksums += state.name == "ok"
            yield from salvaged_chunks(state, checker.engine)

    chunks: Iterator[Chunk | DataError]
    if isinstance(data, InPlaceDataset):
        source, image_key = ListedSource(data, checker.engine), IMAGE_KEY
        chunks, size = source.read_chunks(np.arange(len(data)), 1, CHUNK_BYTES), source.size
    else:
        parts = _find_parts(data, fault)
        report.parts, size, chunks = len(parts), sum(p.size for p in parts), chunks_of(parts)
    done, imageless = 0, list[DataError]()
    check = partial(_check_chunk, image_key, checker)
    for found in OrderedMap(check, chunks, checker.chunk_workers).results():
        report.records += found.records
        report.images += found.images
        imageless += found.imageless
        for error in found.faults + (imageless if report.images else []):
            fault(error)
        del imageless[0 if report.images else _MOST_IMAGELESS :]
        done = done + found.size if report.parts else size * report.records // len(source)
        progress(done, size)
    return report


def _find_parts(data: Locations, fault: Callable[[DataError], None]) -> list[Part]:
    """Returns the parts that are there. Reports missing ones, and a bad description."""
    parts = find_parts(data, allow_missing=True)
    try:
        find_parts(data)
    except DoubtError as gap:
        fault(gap)
    except DataError as first:  # a part that the index knows is gone; there may be more
        assert first.part is not None
        for name in _gone_beside(first.part, parts):
            fault(DataError(first.cause, part=name))
    try:
        read_classes(parts)
    except DataError as error:
        fault(error)
    return parts


def _gone_beside(gone: str, parts: list[Part]) -> list[str]:
    """Returns all parts in the folder of `gone` of which only the index is left."""
    folder = posixpath.dirname(gone)
    present = [part for part in parts if posixpath.dirname(part.name) == folder]
    if not present:
        return [gone]
    indexes = present[0].store.listing(posixpath.dirname(present[0].index_path))
    stems = [posixpath.splitext(name)[0] for name in indexes]
    known = {posixpath.join(folder, stem) for stem in stems if not stem.startswith(".")}
    return sorted(known - {part.name for part in present})


def _check_chunk(image_key: str, checker: ImageChecker, chunk: Chunk | DataError) -> _ChunkFindings:
    if isinstance(chunk, DataError):  # it concerns a whole part
        return _ChunkFindings([chunk])
    faults, imageless, files, size = [], [], {}, 0
    for i, item in enumerate(chunk):
        try:
            record = unless_bad(item)
            size += len(record.framed) if isinstance(record, Record) else 0
            if image_key in (keys := record.keys()):
                # Take only the bytes, so that nothing is skipped on the index's word.
                files[i] = record.image(image_key).data
            else:
                cause = f"no feature {image_key!r:.80}; it has {listed(keys)}"
                imageless.append(record.error(cause))
        except DataError as error:
            faults.append(error.with_traceback(None))
    checked = checker.check_records(chunk, files)
    faults += (unless_bad(chunk[i]).error(cause) for i, cause in checked.blank.items())
    faults += checked.errors.values()
    faults.sort(key=lambda error: error.record or 0)
    return _ChunkFindings(faults, imageless, len(chunk), len(files), size)
