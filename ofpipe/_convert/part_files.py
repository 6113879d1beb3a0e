"""Writes planned parts, with their indexes and receipts, to the staging folder."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby

from ofpipe._base.errors import DataError
from ofpipe._base.threads import Workers
from ofpipe._convert.packing import IMAGE_KEY, Packed, Packer
from ofpipe._convert.planning import PlannedPart
from ofpipe._convert.receipts import Receipt
from ofpipe._convert.staging import StagingFolder
from ofpipe._records import index
from ofpipe._records.parts import INDEX_SUFFIX
from ofpipe._records.writer import replace_file


def write_parts(
    parts: Sequence[PlannedPart],
    packer: Packer,
    staging: StagingFolder,
    skip_bad: bool,
    advance: Callable[[int], None],
) -> None:
    def pack(job: tuple[int, list[int]]) -> tuple[int, Packed]:
        return job[0], packer.pack(job[1])

    def write(part: PlannedPart, chunks: Iterable[Packed]) -> Callable[[], None]:
        """Gives what is left to do once the records are written."""
        receipt = Receipt()
        sizes: list[int] = []
        entries: list[bytes] = []
        with open(staging.path(part.stem, ".part"), "wb") as file:
            for packed in chunks:
                if packed.receipt.skipped and not skip_bad:
                    raise stopping(packed.receipt.skipped)
                file.writelines(packed.records)
                sizes += map(len, packed.records)
                entries += packed.entries
                receipt.add(packed.receipt)
                advance(len(packed.records) + len(packed.receipt.skipped))
                if receipt.images + len(receipt.skipped) == len(part.rows):
                    break  # or a failure in the next part would take this one with it
        packer.spool.drop(part.number)
        table = index.pack_index(IMAGE_KEY, sizes, entries)
        return partial(_finish, staging, part.stem, table, receipt)

    # The threads stay busy: chunks run on across parts, and a part goes to disk during the next.
    jobs = ((i, rows) for i, part in enumerate(parts) for rows in packer.chunks(part.rows))
    finisher = Workers(1)
    finishing = finisher.start(lambda: None)
    try:
        with closing(packer.checker.overlapped(pack, jobs)) as results:
            for i, group in groupby(results, lambda result: result[0]):
                try:
                    rest = write(parts[i], (packed for _, packed in group))
                except BaseException:
                    staging.path(parts[i].stem, ".part").unlink(missing_ok=True)
                    raise
                finishing.result()
                finishing = finisher.start(rest)
    finally:
        finishing.wait()
    finishing.result()


def _finish(staging: StagingFolder, stem: str, table: bytes, receipt: Receipt) -> None:
    with open(staging.path(stem, ".part"), "ab") as file:
        os.fsync(file.fileno())
    receipt.index_size = len(table)
    replace_file(staging.path(stem, INDEX_SUFFIX), table)
    replace_file(staging.path(stem, ".receipt"), receipt.to_json().encode())


def stopping(bad: dict[int, DataError]) -> DataError:
    """The error for the first of some bad rows."""
    error = bad[min(bad)]
    cause = f"{error.cause} (`skip_bad=True` goes on without it)"
    return DataError(cause, part=error.part, record=error.record, filename=error.filename)
