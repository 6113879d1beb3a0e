"""Makes the index ahead of loading: beside parts, or in the folder where loading would."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ofpipe import _core
from ofpipe._base.errors import DataError, MachineError, printable, warn
from ofpipe._base.ordered_map import OrderedMap
from ofpipe._base.permissions import PRIVATE, share_like
from ofpipe._convert.checking import ImageChecker, index_entry
from ofpipe._listing.unreadable import moved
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

Progress = Callable[[int, int], None]  # gets the amount done and the total

_CHUNK_BYTES = 16 << 20
_REMEDY = "If the data is as it should be, `force=True` makes the index anew"


@dataclass
class IndexReport:
    """Tells what `build_index` did. It counts the images only of the parts that it indexed."""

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
    """Makes the index ahead of the first epoch, and returns a report. The data stays untouched.

    The index of parts goes into `ofpipe-index/` beside them, and that of images which are loaded
    in place into the user's cache folder. A bad image is reported and gets no seek points. A part
    that is broken, gone or different from its index raises `DataError`.

    Args:
        data: It may be whatever `ImageLoader` takes, on a local or mounted disk.
        image_key: It names the feature that holds the image file.
        force: Each index is made anew, from the data as it is now.
        num_threads: By default there is one thread for each CPU.
        progress: It is called with the number of bytes done and their total.
        index_dir: The index goes into this folder, even that of parts. Give the loader the same.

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
    advance = progress_counter(progress, sum(part.size for part in parts))
    return _PartIndexer(image_key, force, ImageChecker(num_threads), advance).run(parts)


def progress_counter(progress: Progress | None, total: int) -> Callable[[int], None]:
    """Returns a function that adds an amount to what is done, and tells `progress` the sum."""
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        if progress:
            progress(done, total)

    return advance


def fill_index(
    source: StoredSource,
    numbers: Integers,
    checker: ImageChecker,
    force: bool = False,
    progress: Progress | None = None,
) -> IndexReport:
    """Makes the index that loading would make, for those samples."""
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
    check = partial(checker.check_samples, source)
    for batch in OrderedMap(check, chunks, checker.chunk_workers).results():
        if not source.index.is_storing:
            raise OSError(f"the index cannot be stored in {printable(str(report.folder))}")
        report.bad_images += [error for _, error in sorted(batch.errors.items())]
        report.images += len(batch.numbers) - len(batch.errors)
        done += len(batch.numbers)
        if progress:
            progress(source.size * done // len(numbers), source.size)
    report.size = source.index.stored.size
    return report


@dataclass
class _PartIndexer:
    """Writes an index beside each part that has no valid one."""

    image_key: str
    force: bool
    checker: ImageChecker
    advance: Callable[[int], None]
    report: IndexReport = field(default_factory=IndexReport)

    def run(self, parts: list[Part]) -> IndexReport:
        for folder in {Path(part.index_path).parent for part in parts}:
            for file in sorted(folder.glob(f"[!.]*{INDEX_SUFFIX}")):
                if os.path.exists(path := str(folder.parent / file.stem)):
                    continue
                if not self.force:
                    raise DataError(f"the part is gone, but has an index. {_REMEDY}", part=path)
                file.unlink()
                self._note_replaced(path, "the part is gone")
        for part in parts:
            if not self._keep_index(part):
                self._write_index(part)
            share_like(part.index_path, part.path)
        return self.report

    def _keep_index(self, part: Part) -> bool:
        """Tells whether the part's index is valid, and if so counts the part as done."""
        try:
            if (table := read_index_table(part)) is None:
                return False
            is_intact = not self.force and self._has_intact_entries(part)
        except index.DamagedIndexError as damage:
            self._note_replaced(part.name, f"damaged index: {damage}")
            return False
        except DataError as error:
            if self.force:
                return False
            if isinstance(error, index.NewerIndexError | MachineError):
                raise
            # The part differs from its index, and a new index would vouch for the damage.
            raise moved(DataError(f"{error.cause.split('. ')[0]}. {_REMEDY}"), error) from None
        if table.image_key != self.image_key:
            old, new = f"{table.image_key!r:.80}", f"{self.image_key!r:.80}"
            self._note_replaced(part.name, f"it was for the images under {old}, not {new}")
            loss = f"the images under {old} lose theirs to those under {new}"
            warn(f"a part has one index, so {loss}, and will load more slowly")
            return False
        if is_intact:
            self.report.records += len(table.record_sizes)
            self.report.parts_kept += 1
            self.advance(part.size)
        elif not self.force:
            self._note_replaced(part.name, "damaged index: an entry's checksum is wrong")
        return is_intact

    def _has_intact_entries(self, part: Part) -> bool:
        """Checks the entries of the part's index, and raises for a record with a wrong checksum."""
        source, is_intact = OFRecordSource(Catalog([part]), self.checker.engine), True
        threads = self.checker.workers.count
        for numbers in source.all_chunks(np.arange(len(source)), threads, _CHUNK_BYTES):
            samples = source.locate(numbers, Needs())
            for i in samples.failed():
                if samples.status[i] != Status.DAMAGED_ENTRY:
                    raise source.error(samples, i)
                is_intact = False
        return is_intact

    def _write_index(self, part: Part) -> None:
        sizes, entries = list[int](), list[bytes]()
        source = OFRecordSource(Catalog([part], use_index=False), self.checker.engine)
        for chunk in source.read_chunks(None, self.checker.workers.count, _CHUNK_BYTES):
            records = [unless_bad(record) for record in chunk]
            frames = [bytes(record.framed) for record in records]
            files, offsets = {}, {}
            for i, framed in enumerate(frames):
                try:
                    file, offsets[i] = locate_image(framed, self.image_key)
                except DecodeError as error:
                    raise records[i].error(NOT_PROTOBUF) from error
                if file is not None:
                    files[i] = file
            images, errors, *_ = self.checker.check_records(records, files)
            entries += [index_entry(frames[i], offsets[i], images.get(i)) for i in offsets]
            sizes += map(len, frames)
            self.report.images += len(images)
            self.report.bad_images += errors.values()
            self.advance(sum(map(len, frames)))
        content = index.pack_index(self.image_key, sizes, entries)
        replace_file(Path(part.index_path), content, PRIVATE)
        self.report.records += len(sizes)
        self.report.parts_indexed += 1

    def _note_replaced(self, part: str, reason: str) -> None:
        self.report.replaced.append(printable(f"{part}: {reason}"))
