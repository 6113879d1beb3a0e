"""ofpipe.convert: images from any source into indexed parts."""

import errno
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ofpipe._backends.pillow.rgb_conversion import Background, RgbConversion
from ofpipe._base import checks
from ofpipe._base.errors import DataError, DoubtError, printable
from ofpipe._convert.checking import ImageChecker
from ofpipe._convert.indexing import Progress
from ofpipe._convert.packing import Packer
from ofpipe._convert.part_files import stopping, write_parts
from ofpipe._convert.planning import PlannedPart, make_plan
from ofpipe._convert.reading import SampleReader
from ofpipe._convert.receipts import Receipt, total
from ofpipe._convert.recoding import Recoding
from ofpipe._convert.sources import list_rows, opened
from ofpipe._convert.spool import Spool
from ofpipe._convert.staging import SKIPPED_FILE, StagingFolder
from ofpipe._listing.classes import ClassList, classes_of
from ofpipe._listing.labels import NO_LABEL
from ofpipe._listing.manifest import OWN_KEYS
from ofpipe._listing.opening import listing_options
from ofpipe._listing.tables.spreadsheets import csv_line
from ofpipe._records.description import DESCRIPTION_FILE, pack_description
from ofpipe._records.parts import Location, Locations
from ofpipe._version import __version__

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class ConversionReport:
    """What `convert` did. While ranks are `waiting_for`, the counts are of this rank's parts."""

    source_kind: str
    images: int = 0
    parts: int = 0
    parts_reused: int = 0  # finished by an earlier run
    size: int = 0  # of the parts, in bytes
    classes: list[str] | None = None
    has_labels: bool = False
    reencoded: int = 0
    slow: int = 0  # images that the native core leaves to Pillow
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
    """Writes images as OFRecord parts with an index. docs/cli.md describes the arguments.

    `dest` opens only once it is whole. After a failure, the same call goes on from the finished
    parts. `progress` gets the images done and their total.

    Args:
        source: A folder, a list of paths and labels, COCO's JSON, image files, or tar, zip,
            TFRecord or Parquet files, as a path, a pattern or a list of those. Or any iterable of
            mappings, each with an image.
        dest: The dataset's folder.
        root, labels, classes, image_key, label_key, masks, boxes: As for InPlaceDataset.
        keep_order: Whether the records keep the source's order, and are not shuffled.
        parts, part_bytes: The number of parts, or the size of each. By default about 128 MiB.
        max_side: Shrinks each image that has a longer side, with its masks and boxes.
        quality: The JPEG quality of what is encoded again.
        baseline: Stores every image as baseline JPEG, which decodes fastest.
        bit_depth, value_range, background: As for decode_image. The images that they apply to are
            stored as they make them, so the dataset loads without these arguments.
        skip_bad: Leaves bad images out, and lists them in the report.
        overwrite: Replaces a dataset in `dest`.
        seed: Seeds the shuffle.
        num_threads: By default one for each CPU.
        rank, world_size: For several machines that convert one source together.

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
    recoding = Recoding(
        _optional("max_side", max_side),
        _optional("quality", quality, 100),
        checks.flag("baseline", baseline),
        RgbConversion(bit_depth, value_range, background),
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
    checker = ImageChecker(num_threads, recoding.to_rgb)

    with StagingFolder(Path(dest), overwrite, rank, world_size) as staging:
        if not staging.is_committing():
            staging.refuse_to_overwrite()  # before the listing, which can take long
        with opened(source, replace(options, scratch=staging.folder)) as manifest:
            reader = SampleReader(manifest)
            settings = repr((__version__, recoding, options, bool(checker.engine)))
            plan = make_plan(reader, order_seed, parts, part_bytes, settings)
            is_late = isinstance(options.classes, list) and not manifest.labels
            known = ClassList(list(options.classes or ())) if is_late else None
            run = _Run(staging, reader, known, skip_bad, plan.digest)
            try:
                if report := run.finish_earlier_commit():
                    return report
                run.write(plan.parts[rank::world_size], recoding, checker, progress)
                with staging.exclusive():
                    waiting, stems = staging.report_done(plan)
                    if not waiting:
                        return run.commit(stems)
            except OSError as error:
                if error.errno not in _OUT_OF_ROOM:
                    raise
                advice = f"{error.strerror}; with more room, the same command goes on from here"
                raise OSError(error.errno, advice, os.fspath(dest)) from error
            return run.report(total(run.receipts), len(run.receipts), waiting)


def _optional(name: str, value: int | None, most: int | None = None) -> int | None:
    return None if value is None else checks.integer(name, value, 1, most)


@dataclass
class _Run:
    staging: StagingFolder
    source: SampleReader
    classes: ClassList | None  # for labels that the Manifest does not have
    skip_bad: bool
    digest: str
    reused: int = 0
    receipts: list[Receipt] = field(default_factory=list)  # of this rank's parts

    def finish_earlier_commit(self) -> ConversionReport | None:
        """The report, if an earlier run of this same conversion died while it was committing."""
        if not self.staging.is_committing():
            return None
        with self.staging.exclusive():
            if not self.staging.is_committing():  # another rank was quicker
                self.staging.refuse_to_overwrite()
                return None
            digest, parts, receipt = json.loads(self.staging.finish_commit(keep_folder=True))
        if digest != self.digest:
            self.staging.refuse_to_overwrite()
            return None
        self.reused = parts
        return self.report(Receipt.from_json(receipt), parts)

    def write(
        self,
        parts: Sequence[PlannedPart],
        recoding: Recoding,
        checker: ImageChecker,
        progress: Progress | None,
    ) -> None:
        if self.source.faults and not self.skip_bad:
            raise stopping(self.source.faults)
        finished = {
            part.stem
            for part in parts
            if (receipt := self.staging.receipt(part.stem))
            and (self.skip_bad or not receipt.skipped)
        }
        self.staging.remove_leftovers(kept=list(finished))
        self.reused = len(finished)
        left = [part for part in parts if part.stem not in finished]
        count, done = sum(len(part.rows) for part in left), 0

        def advance(images: int) -> None:
            nonlocal done
            done += images
            if progress:
                progress(done, count)

        rows = {part.number: part.rows for part in left}
        with closing(Spool(self.staging.folder, len(self.source.manifest), rows)) as spool:
            self.source.fill(spool)
            advance(0)
            packer = Packer(self.source, self.classes, recoding, checker, spool)
            write_parts(left, packer, self.staging, self.skip_bad, advance)
        self.receipts = self._receipts([part.stem for part in parts])

    def commit(self, stems: Sequence[str]) -> ConversionReport:
        receipts = self._receipts(stems)
        whole = total(receipts)
        if not whole.images:
            raise DataError(f"every image is bad, such as {whole.skipped[min(whole.skipped)]}")
        if NO_LABEL in whole.labels and len(whole.labels) > 1:
            remedy = "`labels=False` keeps the labels as a field"
            raise DoubtError(f"some records have no label while others have one: {remedy}")
        # OneFlow's reader aborts on an empty part.
        filled = [stem for stem, receipt in zip(stems, receipts, strict=True) if receipt.images]
        report = self.report(whole, len(filled))
        files = {DESCRIPTION_FILE: pack_description(report.classes)}
        if report.skipped:
            rows = [(e.filename, e.part, e.record, e.cause) for e in report.skipped]
            lines = map(csv_line, [("image", "source", "record", "cause"), *rows])
            files[SKIPPED_FILE] = "".join(lines).encode()
        self.staging.commit(filled, files, json.dumps([self.digest, len(filled), whole.to_json()]))
        return report

    def report(self, whole: Receipt, parts: int, waiting: Sequence[int] = ()) -> ConversionReport:
        numbers = {label.number for label in whole.labels} - {None}
        found = sorted(whole.examples)
        examples = [(file, n, name) for _, file, (n, name) in found if n is not None]
        manifest = self.source.manifest
        origin = manifest.labels or manifest.files
        classes = self.classes.names if self.classes else manifest.classes
        return ConversionReport(
            source_kind=manifest.kind,
            images=whole.images,
            parts=parts,
            parts_reused=self.reused,
            size=whole.size,
            classes=classes or classes_of(whole.labels),
            has_labels=bool(numbers),
            reencoded=whole.reencoded,
            slow=whole.slow,
            rotated=whole.rotated,
            skipped=[whole.skipped[row] for row in sorted(whole.skipped)],
            passed_over=dict(+manifest.passed_over),
            waiting_for=list(waiting),
            labels_from=getattr(origin, "origin", None) if numbers else None,
            class_count=len(numbers),
            examples=examples,
            fields=sorted(whole.fields.difference(OWN_KEYS)),
            shrunk_fields=sorted(whole.shrunk),
        )

    def _receipts(self, stems: Sequence[str]) -> list[Receipt]:
        receipts = list(filter(None, map(self.staging.receipt, stems)))
        if len(receipts) < len(stems):
            cause = "finished parts have gone from it: run the same command again"
            raise DataError(cause, part=str(self.staging.folder))
        return receipts
