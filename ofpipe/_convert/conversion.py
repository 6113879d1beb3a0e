"""Converts images from any source into indexed parts."""

import errno
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ofpipe._backends.image_files.rgb_conversion import Background
from ofpipe._base import checks
from ofpipe._base.errors import DataError, DoubtError, printable
from ofpipe._convert.checking import ImageChecker
from ofpipe._convert.indexing import Progress
from ofpipe._convert.packing import PartWriter
from ofpipe._convert.planning import PlannedPart, make_plan
from ofpipe._convert.recoding import Recoding
from ofpipe._convert.source_reader import SampleReader, list_rows, open_manifest
from ofpipe._convert.staging import SKIPPED_FILE, PartReceipt, StagingFolder
from ofpipe._listing.labels import NO_LABEL, classes_of
from ofpipe._listing.manifest import OWN_KEYS
from ofpipe._listing.opening import listing_options
from ofpipe._listing.tables.spreadsheets import csv_line
from ofpipe._records.description import DESCRIPTION_FILE, pack_description
from ofpipe._records.parts import Location, Locations
from ofpipe._version import __version__

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class ConversionReport:
    """Tells what `convert` did. While it is `waiting_for` ranks, it counts only its own parts."""

    source_kind: str
    images: int = 0
    parts: int = 0
    parts_reused: int = 0  # finished by an earlier run
    size: int = 0  # of the parts, in bytes
    classes: list[str] | None = None
    has_labels: bool = False
    reencoded: int = 0
    slow: int = 0  # images that are neither baseline JPEG nor a PNG that the core decodes
    rotated: int = 0  # images whose EXIF orientation turns or mirrors them
    skipped: list[DataError] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)  # by reason
    waiting_for: list[int] = field(default_factory=list)
    labels_from: str | None = None
    class_count: int = 0  # of the classes that have images
    examples: list[tuple[str, int, str | None]] = field(default_factory=list)  # file, label, class
    fields: list[str] = field(default_factory=list)  # the source's other features
    shrunk_fields: list[str] = field(default_factory=list)  # the masks and boxes among them


def convert(
    source: Locations | Iterable[Mapping[str, Any]],
    dest: Location,
    *,
    root: Location | None = None,
    labels: Location | Literal[False] | None = None,
    keep_order: bool = False,
    classes: Location | Sequence[str] | None = None,
    parts: int | None = None,
    part_bytes: int | None = None,
    max_side: int | None = None,
    quality: int | None = None,
    baseline: bool = False,
    bit_depth: int | None = None,
    value_range: tuple[float, float] | None = None,
    background: Background = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    image_key: str | None = None,
    label_key: str | None = None,
    masks: Location | None = None,
    boxes: Location | None = None,
    num_threads: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    progress: Progress | None = None,
) -> ConversionReport:
    """Writes images as OFRecord parts with an index, and returns a report of what it did.

    `dest` opens only once it is whole. After a failure, the same call goes on from the finished
    parts. `root`, `labels`, `classes`, `image_key`, `label_key`, `masks` and `boxes` list the
    source as they do for `InPlaceDataset`. `bit_depth`, `value_range` and `background` work as in
    `decode_image`, and their result is stored, so the dataset loads without them.

    Args:
        source: It names a folder, a list of paths and labels, COCO's JSON, image files, or tar,
            zip, TFRecord or Parquet files, by a path, a pattern or a list of those. It may also be
            any iterable of mappings that each hold an image.
        dest: The dataset goes into this local folder.
        keep_order: The records keep the source's order, and are not shuffled.
        parts: It sets the number of parts. By default each holds up to about 128 MiB.
        part_bytes: It sets the size of each part instead.
        max_side: Each image that has a longer side is shrunk, with its masks and boxes.
        quality: It sets the JPEG quality of what is encoded again. By itself, it re-encodes each
            image that gets smaller by it.
        baseline: Every image is stored as baseline JPEG, which decodes fastest.
        skip_bad: Bad images are left out, and listed in the report.
        overwrite: A dataset in `dest` is replaced.
        seed: It seeds the shuffle.
        num_threads: By default there is one thread for each CPU.
        rank: It says which of `world_size` processes this is, where several share the work.
        progress: It is called with the number of images done and their total.

    Raises:
        DataError: An image is bad and `skip_bad` is not set, or the source is damaged or unclear.
        FileExistsError: `dest` holds a dataset and `overwrite` is not set.

    Example:
        report = ofpipe.convert("photos/", "small/", max_side=512)
        print(report.images, report.classes)
    """
    if dest == "":
        raise ValueError("source and dest must each name a path")
    if "://" in os.fspath(dest):
        raise ValueError(f"dest must be a local folder, not {printable(os.fspath(dest))}")
    if parts is not None and part_bytes is not None:
        raise ValueError("give the number of parts or their size, not both")
    parts, part_bytes = _optional("parts", parts), _optional("part_bytes", part_bytes)
    checker = ImageChecker(
        num_threads, bit_depth=bit_depth, value_range=value_range, background=background
    )
    recoding = Recoding(
        _optional("max_side", max_side),
        _optional("quality", quality, 100),
        checks.flag("baseline", baseline),
        checker.to_rgb,
    )
    checks.flag("skip_bad", skip_bad)
    checks.flag("overwrite", overwrite)
    seed = checks.integer("seed", seed)
    order_seed = None if checks.flag("keep_order", keep_order) else seed
    world_size = checks.integer("world_size", world_size, 1)
    rank = checks.integer("rank", rank, 0, world_size - 1)
    given: dict[str, Any] = {"root": root, "labels": labels, "classes": classes, "masks": masks}
    given |= {"boxes": boxes, "image_key": image_key, "label_key": label_key}
    options = listing_options(**given, lister=list_rows, skip_bad=skip_bad, dest=Path(dest))

    with StagingFolder(Path(dest), overwrite, rank, world_size) as staging:
        if not staging.is_committing():
            staging.refuse_to_overwrite()  # before the listing, which can take long
        with open_manifest(source, replace(options, scratch=staging.folder)) as manifest:
            reader = SampleReader(manifest, options.classes)
            settings = repr((__version__, recoding, options, bool(checker.engine)))
            plan, digest = make_plan(reader, order_seed, parts, part_bytes, settings)
            writer = PartWriter(reader, recoding, checker, staging, skip_bad)
            try:
                return _write_and_commit(writer, plan[rank::world_size], digest, progress)
            except OSError as error:
                if error.errno not in _OUT_OF_ROOM:
                    raise
                advice = f"{error.strerror}; with more room, the same command goes on from here"
                raise OSError(error.errno, advice, os.fspath(dest)) from error


def _optional(name: str, value: int | None, most: int | None = None) -> int | None:
    return None if value is None else checks.integer(name, value, 1, most)


def _write_and_commit(
    writer: PartWriter, parts: list[PlannedPart], digest: str, progress: Progress | None
) -> ConversionReport:
    """Writes this rank's parts. The last rank to finish then puts the dataset in place."""
    staging, reader = writer.staging, writer.reader
    if note := staging.resume_commit():
        earlier_digest, count, receipt = json.loads(note)
        if earlier_digest == digest:  # this same conversion died while it was committing
            return _report(reader, PartReceipt.from_json(receipt), count, reused=count)
        staging.refuse_to_overwrite()
    reused, own_stems = writer.write(parts, progress), [part.stem for part in parts]
    with staging.locked():
        waiting, stems = staging.report_done(digest, own_stems)
        total, filled = _sum_receipts(staging, own_stems if waiting else stems)
        if waiting:
            return replace(_report(reader, total, len(parts), reused), waiting_for=waiting)
        if not total.images:
            raise DataError(f"every image is bad, such as {total.skipped[min(total.skipped)]}")
        if NO_LABEL in total.labels and len(total.labels) > 1:
            remedy = "`labels=False` keeps the labels as a field"
            raise DoubtError(f"some records have no label while others have one: {remedy}")
        report = _report(reader, total, len(filled), reused)
        files = {DESCRIPTION_FILE: pack_description(report.classes)}
        if report.skipped:
            rows = [(e.filename, e.part, e.record, e.cause) for e in report.skipped]
            lines = map(csv_line, [("image", "source", "record", "cause"), *rows])
            files[SKIPPED_FILE] = "".join(lines).encode()
        staging.commit(filled, files, json.dumps([digest, len(filled), total.to_json()]))
        return report


def _sum_receipts(staging: StagingFolder, stems: list[str]) -> tuple[PartReceipt, list[str]]:
    """Returns the sum of the parts' receipts, and the stems of the parts that have records."""
    total, filled = PartReceipt(), []
    for stem in stems:
        if not (receipt := staging.receipt(stem)):
            cause = "finished parts have gone from it: run the same command again"
            raise DataError(cause, part=str(staging.folder))
        total.add(receipt)
        if receipt.images:  # OneFlow's reader aborts on an empty part
            filled.append(stem)
    return total, filled


def _report(reader: SampleReader, total: PartReceipt, parts: int, reused: int) -> ConversionReport:
    manifest, numbers = reader.manifest, {label.number for label in total.labels} - {None}
    examples = [(file, n, name) for _, file, (n, name) in sorted(total.examples) if n is not None]
    return ConversionReport(
        source_kind=manifest.kind,
        images=total.images,
        parts=parts,
        parts_reused=reused,
        size=total.size,
        classes=reader.classes or classes_of(total.labels),
        has_labels=bool(numbers),
        reencoded=total.reencoded,
        slow=total.slow,
        rotated=total.rotated,
        skipped=[total.skipped[row] for row in sorted(total.skipped)],
        passed_over=dict(+manifest.passed_over),
        labels_from=getattr(manifest.labels or manifest.files, "origin", None) if numbers else None,
        class_count=len(numbers),
        examples=examples,
        fields=sorted(total.fields.difference(OWN_KEYS)),
        shrunk_fields=sorted(total.shrunk),
    )
