"""Makes the index ahead: beside parts, or in the folder where loading would."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ofpipe import _core
from ofpipe._base.errors import DataError, MachineError, printable, warn
from ofpipe._base.permissions import PRIVATE, share_like
from ofpipe._convert.checking import ImageChecker, index_entry
from ofpipe._records import index
from ofpipe._records.catalog import Catalog, read_index_table
from ofpipe._records.parts import INDEX_SUFFIX, Location, Locations, Part, find_parts
from ofpipe._records.record import NOT_PROTOBUF, locate_image
from ofpipe._records.writer import replace_file
from ofpipe._sources.in_place import InPlaceDataset
from ofpipe._sources.index_folder import chosen_folder
from ofpipe._sources.interface import Needs, StoredSource
from ofpipe._sources.kinds import Request, open_in_place, open_source
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.samples import Integers, Status

Progress = Callable[[int, int], None]  # done, total

_CHUNK_BYTES = 16 << 20
_REMEDY = "If the data is as it should be, `force=True` makes the index anew"


@dataclass
class IndexReport:
    """What `build_index` did. The counts of images are of the parts that it indexed."""

    records: int = 0
    parts_indexed: int = 0
    parts_kept: int = 0
    images: int = 0
    bad_images: list[DataError] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # why each old index had to go
    folder: Path | None = None  # where the index went, unless it lies beside parts
    size: int = 0  # of that index, in bytes


def build_index(
    data: Locations | InPlaceDataset,
    *,
    image_key: str = "encoded",
    force: bool = False,
    num_threads: int | None = None,
    progress: Progress | None = None,
    index_dir: Location | None = None,
) -> IndexReport:
    """Makes the index ahead of the first epoch. The data stays untouched.

    That of parts goes into `ofpipe-index/` beside them, and that of images which are loaded in
    place into the user's cache folder. A bad image is reported and gets no seek points; a broken
    part raises DataError, as does one that is gone or differs from its index.

    Args:
        data: Whatever ImageLoader takes, on a local or mounted disk.
        image_key: The feature that holds the image file.
        force: Whether each index is made anew, from the data as it is now.
        num_threads: By default one for each CPU.
        progress: Gets the bytes done and their total.
        index_dir: Another folder for the index, also for that of parts. Give the loader the same.

    Example:
        report = ofpipe.build_index("photos/")
        print(report.images, report.bad_images)
    """
    if (listed := open_in_place(data, image_key, index_dir)) or index_dir is not None:
        checker = ImageChecker(num_threads)
        source = open_source(listed or data, Request(image_key, checker.engine, None, index_dir))
        return fill_index(source, np.arange(len(source)), checker, force, progress)
    assert not isinstance(data, InPlaceDataset)
    parts = find_parts(data, allow_missing=True)
    if remote := [part.name for part in parts if not part.is_local]:
        raise ValueError(f"only local parts can be indexed, not {printable(remote[0])}")
    checker, report = ImageChecker(num_threads), IndexReport()
    total, done = sum(part.size for part in parts), 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    for folder in {Path(part.index_path).parent for part in parts}:
        for file in sorted(folder.glob(f"[!.]*{INDEX_SUFFIX}")):
            if not (gone := folder.parent / file.stem).exists():
                if not force:
                    raise DataError(
                        f"the part is gone, but has an index. {_REMEDY}", part=str(gone)
                    )
                file.unlink()
                report.replaced.append(f"{printable(str(gone))}: the part is gone")
    for part in parts:
        if _can_keep_index(part, image_key, force, checker, report):
            advance(part.size)
        else:
            _index_part(part, image_key, checker, report, advance)
        share_like(part.index_path, part.path)
    return report


def fill_index(
    source: StoredSource,
    numbers: Integers,
    checker: ImageChecker,
    force: bool = False,
    progress: Progress | None = None,
) -> IndexReport:
    """The one that loading would make, for those samples."""
    if _core.missing_reason:
        raise RuntimeError(f"an index needs the native core: {_core.missing_reason}")
    if not source.is_local:
        raise ValueError(f"only local parts can be indexed, not {printable(source.name)}")
    if source.index is None and chosen_folder(None) is None:
        raise ValueError("OFPIPE_INDEX_DIR is off: unset it, or name a folder for the index")
    if source.index is None:
        return IndexReport(len(source), parts_kept=len(source.first_samples) - 1)
    if force:
        source.index.stored.remove()
    report, done = IndexReport(len(source), folder=source.index.stem.parent), 0
    chunks = source.all_chunks(numbers, checker.workers.count, _CHUNK_BYTES)
    for batch in checker.overlapped(partial(checker.check_samples, source), chunks):
        if not source.index.is_storing:
            raise OSError(f"the index cannot be stored in {printable(str(report.folder))}")
        report.bad_images += [error for _, error in sorted(batch.errors.items())]
        report.images += len(batch.numbers) - len(batch.errors)
        done += len(batch.numbers)
        if progress:
            progress(source.size * done // len(numbers), source.size)
    report.size = source.index.stored.size
    return report


def _can_keep_index(
    part: Part, image_key: str, force: bool, checker: ImageChecker, report: IndexReport
) -> bool:
    """Raises for a part that differs from its index, since a new one would vouch for the damage."""
    try:
        if (table := read_index_table(part)) is None:
            return False
        is_intact = not force and _check_records(part, checker)
    except index.DamagedIndexError as damage:
        report.replaced.append(printable(f"{part.name}: damaged index: {damage}"))
        return False
    except DataError as error:
        if force:
            return False
        if isinstance(error, index.NewerIndexError | MachineError):
            raise
        cause = f"{error.cause.split('. ')[0]}. {_REMEDY}"
        place = {"part": error.part, "filename": error.filename}
        raise DataError(cause, record=error.record, **place) from None
    if table.image_key != image_key:
        cause = f"it was for the images under {table.image_key!r:.80}, not {image_key!r:.80}"
        report.replaced.append(printable(f"{part.name}: {cause}"))
        warn(
            f"a part has one index, so the images under {table.image_key!r:.80} lose theirs to "
            f"those under {image_key!r:.80}, and will load more slowly"
        )
    elif is_intact:
        report.records += len(table.record_sizes)
        report.parts_kept += 1
        return True
    elif not force:
        report.replaced.append(
            printable(f"{part.name}: damaged index: an entry's checksum is wrong")
        )
    return False


def _check_records(part: Part, checker: ImageChecker) -> bool:
    """Raises for a record that fails its checksum. Tells whether the entries are intact too."""
    source, is_intact = OFRecordSource(Catalog([part]), checker.engine), True
    for numbers in source.all_chunks(np.arange(len(source)), checker.workers.count, _CHUNK_BYTES):
        samples = source.locate(numbers, Needs())
        for i in samples.failed():
            if samples.status[i] != Status.DAMAGED_ENTRY:
                raise source.error(samples, i)
            is_intact = False
    return is_intact


def _index_part(
    part: Part,
    image_key: str,
    checker: ImageChecker,
    report: IndexReport,
    advance: Callable[[int], None],
) -> None:
    sizes: list[int] = []
    entries: list[bytes] = []
    source = OFRecordSource(Catalog([part], use_index=False), checker.engine)
    for chunk in source.read_chunks(None, checker.workers.count, chunk_bytes=_CHUNK_BYTES):
        records = [unless_bad(record) for record in chunk]
        frames = [bytes(record.framed) for record in records]
        files, places = {}, []
        for i, framed in enumerate(frames):
            try:
                encoded, place = locate_image(framed, image_key)
            except DecodeError as error:
                raise records[i].error(NOT_PROTOBUF) from error
            places.append(place)
            if encoded is not None:
                files[i] = encoded
        images, errors, _ = checker.check_records(records, files)
        report.bad_images += errors.values()
        entries += [index_entry(frames[i], places[i], images.get(i)) for i in range(len(frames))]
        sizes += map(len, frames)
        report.images += len(images)
        advance(sum(map(len, frames)))
    replace_file(Path(part.index_path), index.pack_index(image_key, sizes, entries), PRIVATE)
    report.records += len(sizes)
    report.parts_indexed += 1
