"""Adds the index to parts that exist."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.message import DecodeError

from ofpipe._base.errors import DataError, MachineError, printable, warn
from ofpipe._base.growing import Growing
from ofpipe._convert.checking import ImageChecker, index_entry
from ofpipe._records import index
from ofpipe._records.catalog import Catalog, read_index_table
from ofpipe._records.parts import INDEX_SUFFIX, Locations, Part, find_parts
from ofpipe._records.record import NOT_PROTOBUF, Record, locate_image
from ofpipe._records.writer import replace_file
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad

Progress = Callable[[int, int], None]  # done, total


@dataclass
class IndexReport(Growing):
    """What `build_index` did. The counts of images are of the parts that it indexed."""

    records: int = 0
    parts_indexed: int = 0
    parts_kept: int = 0
    images: int = 0
    bad_images: list[DataError] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # why each old index had to go


def build_index(
    data: Locations,
    *,
    image_key: str = "encoded",
    force: bool = False,
    num_threads: int | None = None,
    progress: Progress | None = None,
) -> IndexReport:
    """Writes `ofpipe-index/` beside local parts, which it leaves untouched.

    An index whose checksums all match its part is kept, unless `force`. A bad image is reported
    and gets no seek points; a broken part raises DataError. `progress` gets bytes done and total.

    Args:
        data: The parts: a folder, file or glob, or a list of those.
        image_key: The feature that holds the image file.
        num_threads: By default one for each CPU.

    Example:
        report = ofpipe.build_index("data/")
        print(report.parts_indexed, report.bad_images)
    """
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

    for part in parts:
        if _can_keep_index(part, image_key, force, checker, report):
            advance(part.size)
        else:
            _index_part(part, image_key, checker, report, advance)
    for folder in {Path(part.index_path).parent for part in parts}:
        for file in sorted(folder.glob(f"[!.]*{INDEX_SUFFIX}")):
            if not (folder.parent / file.stem).exists():
                file.unlink()
                report.replaced.append(
                    f"{printable(str(folder.parent / file.stem))}: the part is gone"
                )
    return report


def _chunks(part: Part, use_index: bool, checker: ImageChecker) -> Iterator[list[Record]]:
    source = OFRecordSource(Catalog([part], use_index), checker.engine)
    for chunk in source.read_chunks(None, checker.workers.count, chunk_bytes=16 << 20):
        yield [unless_bad(record) for record in chunk]


def _can_keep_index(
    part: Part, image_key: str, force: bool, checker: ImageChecker, report: IndexReport
) -> bool:
    try:
        table = read_index_table(part)
        if table and table.image_key != image_key:
            cause = f"it was for the images under {table.image_key!r:.80}, not {image_key!r:.80}"
            report.replaced.append(printable(f"{part.name}: {cause}"))
            warn(
                f"a part has one index, so the images under {table.image_key!r:.80} lose theirs to "
                f"those under {image_key!r:.80}, and will load more slowly"
            )
        if force or table is None or table.image_key != image_key:
            return False
        report.records += sum(map(len, _chunks(part, True, checker)))
    except (index.DamagedIndexError, DataError) as error:
        if force:
            return False
        if isinstance(error, index.NewerIndexError | MachineError):
            raise
        is_stale = isinstance(error, DataError)
        cause = error.args[0].split(". ")[0] if is_stale else f"damaged index: {error}"
        report.replaced.append(printable(f"{part.name}: {cause}"))
        return False
    report.parts_kept += 1
    return True


def _index_part(
    part: Part,
    image_key: str,
    checker: ImageChecker,
    report: IndexReport,
    advance: Callable[[int], None],
) -> None:
    sizes: list[int] = []
    entries: list[bytes] = []
    for records in _chunks(part, False, checker):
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
    replace_file(Path(part.index_path), index.pack_index(image_key, sizes, entries))
    report.records += len(sizes)
    report.parts_indexed += 1
