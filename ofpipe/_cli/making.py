"""Holds the commands that write or remove datasets and indexes."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from ofpipe._base.errors import listed, shortened
from ofpipe._base.limits import limits
from ofpipe._cli import options
from ofpipe._cli.options import Keywords, byte_count, open_data, option, switch
from ofpipe._cli.output import complain, counted, progress_display, say, with_flags

if TYPE_CHECKING:
    from ofpipe._convert.conversion import ConversionReport

_SKIPPED_SHOWN = 10
_SOURCE_HELP = (
    "A folder of images, with or without class folders; a .csv, .tsv, .txt or .jsonl list; COCO's "
    "JSON; or tar, zip, WebDataset, TFRecord or Parquet files, by name, pattern or folder."
)
_QUALITY_HELP = (
    "The JPEG quality of what is re-encoded. By itself, re-encodes every image that gets smaller "
    "by it."
)


def convert(
    context: typer.Context,
    source: Annotated[list[str], typer.Argument(help=_SOURCE_HELP)],
    dest: Annotated[str, typer.Argument(help="The folder for the parts and their index.")],
    listing: Keywords,
    colors: Keywords,
    keep_order: bool = switch("--keep-order", "Keep the source's order, and do not shuffle."),
    parts: int | None = option("The number of parts.", min=1),
    part_bytes: int | None = option(
        "Or their size, such as 200MB.", "--part-size", parser=byte_count, metavar="SIZE"
    ),
    max_side: int | None = option("Shrink images that have a longer side.", min=1),
    quality: int | None = option(_QUALITY_HELP, min=1, max=100),
    baseline: bool = switch("--baseline", "Store all as baseline JPEG, without loss if possible."),
    skip_bad: bool = switch("--skip-bad", "Leave bad images out, and list them in DEST."),
    overwrite: bool = switch("--overwrite", "Replace DEST's dataset once the new one is whole."),
    seed: int = option("Seeds the order of the records.", default=0),
    image_key: str | None = option("The source's column, feature or extension of the image."),
    num_threads: int | None = options.THREADS,
) -> None:
    """Write images as OFRecord parts with an index.

    Every image is checked whole, and its bytes stay untouched unless an option says otherwise.
    After an interruption, the same command goes on. Under torchrun, the ranks share the parts.
    """
    from ofpipe._convert import conversion

    keywords = context.params | listing | colors  # the parameters have the keywords' names
    del keywords["no_labels"]
    announced = [os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE")]
    rank, world_size = map(int, announced) if all(map(str.isdecimal, announced)) else (0, 1)
    activity = "converting" if world_size == 1 else f"rank {rank} converting"
    with progress_display(activity, "images", bar=world_size == 1) as progress:
        report = conversion.convert(**keywords, rank=rank, world_size=world_size, progress=progress)
    if report.waiting_for:
        say(
            f"Rank {rank} of {world_size} has written its {counted(report.parts, 'part')}. {dest} "
            f"opens when these ranks have too: {', '.join(map(str, report.waiting_for))}."
        )
    else:
        _print_report(report, dest)


def _print_report(report: "ConversionReport", dest: str) -> None:
    from ofpipe._convert.staging import SKIPPED_FILE

    labels = "with labels" if report.has_labels else "without labels"
    if report.classes and report.has_labels:
        labels = f"of {counted(len(report.classes), 'class', 'classes')}"
    say(f"Wrote {counted(report.images, 'image')} {labels} from {report.source_kind} to {dest}")
    resumed = f" ({report.parts_reused:,} from an earlier run)" if report.parts_reused else ""
    say(f"  {counted(report.parts, 'part')}{resumed}, {decimal(report.size)}, indexed")
    if report.has_labels:
        classes = counted(report.class_count, "class", "classes")
        say(f"  labels: {classes} from {report.labels_from}")
        for file, label, name in report.examples:
            class_name = f" ({shortened(name, 200)})" if name else ""
            say(f"    {shortened(file, 200)}: {label}{class_name}")
    else:
        say("  labels: none, so give the loader fields=() or the fields that you need")
    if report.fields:
        say(f"  fields: {listed(report.fields)}")
    if report.shrunk_fields:
        say(f"  shrunk with their images: {listed(report.shrunk_fields)}")
    if report.passed_over:
        reasons = "; ".join(f"{n:,} {reason}" for reason, n in sorted(report.passed_over.items()))
        say(f"  passed over: {with_flags(reasons)}")
    if report.reencoded:
        say(f"  re-encoded: {report.reencoded:,}")
    if report.slow:
        kinds = "neither baseline JPEG nor plain PNG"
        say(f"  on the slow path, as {kinds}: {report.slow:,}; --baseline rewrites them")
    if report.rotated:
        say(f"  with an EXIF rotation: {report.rotated:,}; apply_exif_orientation=True turns them")
    if report.skipped:
        say(f"  skipped as bad: {len(report.skipped):,}, listed in {Path(dest, SKIPPED_FILE)}")
        for error in report.skipped[:_SKIPPED_SHOWN]:
            say(f"    {error}")


def index(
    data: Annotated[
        list[str], typer.Argument(help="A folder of images, a list, shards or parts, or a pattern.")
    ],
    listing: Keywords,
    image_key: str = options.IMAGE_KEY,
    force: bool = switch("--force", "Rebuild all indexes, also of changed parts."),
    threads: int | None = options.THREADS,
    index_dir: str | None = options.INDEX_DIR,
) -> None:
    """Make the index ahead of the first epoch, or renew it.

    That of parts goes beside them, and that of other data into the cache folder. The data stays
    untouched.
    """
    from ofpipe._convert.indexing import build_index

    with progress_display("indexing", "bytes") as progress:
        report = build_index(
            open_data(data, image_key, listing, index_dir),
            image_key=image_key,
            force=force,
            num_threads=threads,
            progress=progress,
            index_dir=index_dir,
        )
    for reason in report.replaced:
        complain(f"warning: replaced the index of {reason}")
    for error in report.bad_images:
        complain(f"warning: bad image: {error}")
    if report.folder:
        say(f"Indexed {counted(report.images, 'image')}: {decimal(report.size)} in {report.folder}")
        return
    if report.parts_indexed and not report.images and not report.bad_images:
        complain(f"warning: no record has an image under {image_key!r:.80}; see --image-key")
    say(
        f"{counted(report.records, 'record')}: indexed {counted(report.parts_indexed, 'part')}, "
        f"{report.parts_kept:,} up to date"
    )


def cache(
    data: Annotated[
        list[str] | None, typer.Argument(help="Only the indexes of the data in these folders.")
    ] = None,
    clear: bool = switch("--clear", "Remove them."),
    index_dir: str | None = options.INDEX_DIR,
) -> None:
    """Show or clear the indexes that loading has made.

    Clearing costs only speed, even while a loader runs: the next epoch makes the index again.
    """
    from ofpipe._sources.index_folder import chosen_folder, stored_indexes

    if (folder := chosen_folder(index_dir)) is None:
        raise ValueError("OFPIPE_INDEX_DIR is off: unset it, or name the folder with --index-dir")
    indexes = stored_indexes(folder)[::-1]
    if data:
        wanted = tuple(os.path.join(os.path.realpath(path), "") for path in data)
        indexes = [each for each in indexes if f"{each.data_folder}/".startswith(wanted)]
        if not indexes:
            raise ValueError(
                f"{folder} has no index of data in {data[0]}; `ofpipe cache` lists all, and "
                "`ofpipe cache --clear` removes them"
            )
    total = f"{counted(len(indexes), 'index', 'indexes')}, {decimal(sum(i.size for i in indexes))}"
    if clear:
        for index in indexes:
            index.remove()
        say(f"Removed {total}, from {folder}")
        return
    say(f"{folder}: {total} of at most {decimal(limits.max_index_bytes)}")
    for index in indexes:
        used = datetime.fromtimestamp(index.used / 1e9).astimezone()
        where = index.data_folder or "an unknown folder"
        say(f"  {decimal(index.size):>9}  last used {used:%Y-%m-%d %H:%M}  {where}")
