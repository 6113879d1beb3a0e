"""Checks framing, checksums and every image whole, and finds all faults."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ofpipe._backends.pillow.rgb_conversion import RgbConversion
from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._convert.checking import ImageChecker
from ofpipe._convert.indexing import Progress
from ofpipe._inspect import reading
from ofpipe._records.description import read_classes
from ofpipe._records.parts import Locations, Part, find_parts
from ofpipe._records.record import Record
from ofpipe._sources.in_place import IMAGE_KEY
from ofpipe._sources.kinds import open_in_place
from ofpipe._sources.listed import ListedSource
from ofpipe._sources.ofrecord import unless_bad

_Chunk = Sequence[reading.AnyRecord | DataError]


@dataclass
class Verdict:
    parts: int = 0
    parts_with_checksums: int = 0
    records: int = 0
    images: int = 0
    faults: int = 0


@dataclass
class _Checked:
    faults: list[DataError]
    imageless: list[DataError]
    records: int
    images: int
    size: int


def verify(
    data: Locations,
    image_key: str,
    num_threads: int | None,
    report: Callable[[DataError], None],
    progress: Progress,
    to_rgb: RgbConversion,
) -> Verdict:
    """Gives each fault to `report`. A record without an image is one if other records have one."""
    verdict, checker = Verdict(), ImageChecker(num_threads, to_rgb)

    def fault(error: DataError) -> None:
        verdict.faults += 1
        report(error)

    def chunks_of(parts: list[Part]) -> Iterator[_Chunk | DataError]:
        for part in parts:
            state = reading.index_state(part)
            verdict.parts_with_checksums += state.name == "ok"
            yield from reading.salvaged_chunks(state, checker.engine)

    def check(chunk: _Chunk | DataError) -> _Checked:
        if isinstance(chunk, DataError):
            return _Checked([chunk], [], 0, 0, 0)
        return _check_records(chunk, image_key, checker)

    chunks: Iterator[_Chunk | DataError]
    if dataset := open_in_place(data, image_key):
        source, image_key = ListedSource(dataset, checker.engine), IMAGE_KEY
        chunks = source.read_chunks(np.arange(len(source)), chunk_bytes=reading.CHUNK_BYTES)
        size = source.size
    else:
        parts = _find_parts(data, fault)
        verdict.parts, size, chunks = len(parts), sum(p.size for p in parts), chunks_of(parts)
        try:
            read_classes(parts)
        except DataError as error:
            fault(error)
    done, imageless = 0, list[DataError]()
    for checked in checker.overlapped(check, chunks):
        verdict.records += checked.records
        verdict.images += checked.images
        imageless += checked.imageless
        for found in checked.faults + (imageless if verdict.images else []):
            fault(found)
        # Data with no images at all is valid, and must not fill the memory with errors.
        del imageless[0 if verdict.images else 100_000 :]
        done = size * verdict.records // len(dataset) if dataset else done + checked.size
        progress(done, size)
    return verdict


def _find_parts(data: Locations, fault: Callable[[DataError], None]) -> list[Part]:
    parts = find_parts(data, allow_missing=True)
    try:
        find_parts(data)
    except DoubtError as gap:
        fault(gap)
    except DataError as first:  # a part that the index knows is gone; there may be more
        assert first.part is not None
        for name in _gone_beside(first.part, parts):
            fault(DataError(first.cause, part=name))
    return parts


def _gone_beside(gone: str, parts: list[Part]) -> list[str]:
    folder = posixpath.dirname(gone)
    present = [part for part in parts if posixpath.dirname(part.name) == folder]
    if not present:
        return [gone]
    indexes = present[0].store.listing(posixpath.dirname(present[0].index_path))
    stems = [posixpath.splitext(name)[0] for name in indexes]
    known = {posixpath.join(folder, stem) for stem in stems if not stem.startswith(".")}
    return sorted(known - {part.name for part in present})


def _check_records(chunk: _Chunk, image_key: str, checker: ImageChecker) -> _Checked:
    faults: list[DataError] = []
    imageless, files, size = [], {}, 0
    for i, item in enumerate(chunk):
        try:
            record = unless_bad(item)
            size += len(record.framed) if isinstance(record, Record) else 0
            if image_key in (keys := record.keys()):
                # Without what the index says about it, so that all of it is looked at.
                files[i] = record.image(image_key).data
            else:
                imageless.append(
                    record.error(f"no feature {image_key!r:.80}; it has {listed(keys)}")
                )
        except DataError as error:
            faults.append(error.with_traceback(None))
    checked = checker.check_records(chunk, files)
    faults += (unless_bad(chunk[i]).error(cause) for i, cause in checked.blank.items())
    faults += checked.errors.values()
    faults.sort(key=lambda error: error.record or 0)
    return _Checked(faults, imageless, len(chunk), len(files), size)
