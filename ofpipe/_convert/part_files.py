"""Writes planned parts, with their indexes and receipts, to the staging folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

from ofpipe._convert.packing import IMAGE_KEY, Packed, Packer
from ofpipe._convert.planning import PlannedPart
from ofpipe._convert.receipts import Receipt
from ofpipe._convert.staging import Staging
from ofpipe._errors import DataError
from ofpipe._records import index
from ofpipe._records.parts import INDEX_SUFFIX
from ofpipe._records.writer import close_durably, replace_file


def write_parts(
    parts: Sequence[PlannedPart],
    packer: Packer,
    staging: Staging,
    skip_bad: bool,
    advance: Callable[[int], None],
) -> None:
    def pack(job: tuple[int, list[int]]) -> tuple[int, Packed]:
        return job[0], packer.pack(job[1])

    # One stream of chunks over all parts keeps the threads busy while a part goes to disk.
    jobs = ((i, rows) for i, part in enumerate(parts) for rows in packer.chunks(part.rows))
    with closing(packer.checker.overlapped(pack, jobs)) as results:
        for i, group in groupby(results, lambda result: result[0]):
            stem, receipt = parts[i].stem, Receipt()
            sizes: list[int] = []
            entries: list[bytes] = []
            with _new_file(staging.path(stem, ".part")) as write:
                for _, packed in group:
                    if packed.receipt.skipped and not skip_bad:
                        raise stopping(packed.receipt.skipped)
                    write(packed.records)
                    sizes += map(len, packed.records)
                    entries += packed.entries
                    receipt.add(packed.receipt)
                    advance(len(packed.records) + len(packed.receipt.skipped))
                    if receipt.images + len(receipt.skipped) == len(parts[i].rows):
                        break  # or a failure in the next part would take this one with it
            table = index.pack_index(IMAGE_KEY, sizes, entries)
            receipt.index_size = len(table)
            replace_file(staging.path(stem, INDEX_SUFFIX), table)
            replace_file(staging.path(stem, ".receipt"), receipt.to_json().encode())
            packer.spool.drop(parts[i].number)


def stopping(bad: dict[int, DataError]) -> DataError:
    """The error for the first of some bad rows."""
    error = bad[min(bad)]
    cause = f"{error.cause} (--skip-bad goes on without it)"
    return DataError(cause, part=error.part, record=error.record, filename=error.filename)


@contextmanager
def _new_file(path: Path) -> Iterator[Callable[[list[bytes]], None]]:
    try:
        with open(path, "wb") as file:
            yield file.writelines
            close_durably(file)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
