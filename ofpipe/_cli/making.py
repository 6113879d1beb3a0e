"""The commands that write datasets. Each imports its work late, so that --help is quick."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from ofpipe._base.errors import listed, shortened
from ofpipe._cli.listing import Listing, opened, with_listing
from ofpipe._cli.options import Colors, ImageKey, IndexFolder, Threads, byte_count, with_colors
from ofpipe._cli.output import complain, counted, progress_display, say, with_flags

if TYPE_CHECKING:
    from ofpipe._convert.conversion import ConversionReport

_SKIPPED_SHOWN = 10


@with_listing
@with_colors
def convert(
    source: Annotated[
        list[str],
        typer.Argument(
            help="A folder of images, with or without class folders; a .csv, .tsv, .txt or .jsonl "
            "list; COCO's JSON; or tar, zip, WebDataset, TFRecord or Parquet files, by name, "
            "pattern or folder."
        ),
    ],
    dest: Annotated[str, typer.Argument(help="The folder for the parts and their index.")],
    listing: Listing,
    colors: Colors,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Keep the source's order, and do not shuffle.")
    ] = False,
    parts: Annotated[int | None, typer.Option(min=1, help="The number of parts.")] = None,
    part_size: Annotated[
        int | None,
        typer.Option(parser=byte_count, metavar="SIZE", help="Or their size, such as 200MB."),
    ] = None,
    max_side: Annotated[
        int | None, typer.Option(min=1, help="Shrink images that have a longer side.")
    ] = None,
    quality: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=100,
            help="The JPEG quality of what is re-encoded. By itself, re-encodes every image that "
            "gets smaller by it.",
        ),
    ] = None,
    baseline: Annotated[
        bool,
        typer.Option("--baseline", help="Store all as baseline JPEG, without loss if possible."),
    ] = False,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave bad images out, and list them in DEST.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace DEST's dataset once the new one is whole.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Seeds the order of the records.")] = 0,
    image_key: Annotated[
        str | None, typer.Option(help="The source's column, feature or extension of the image.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Write images as OFRecord parts with an index.

    Every image is checked whole, and its bytes stay untouched unless an option says otherwise.
    After an interruption, the same command goes on. Under torchrun, the ranks share the parts.
    """
    from ofpipe._convert import conversion

    rank, world_size = _announced_rank()
    activity = "converting" if world_size == 1 else f"rank {rank} converting"
    with progress_display(activity, "images", bar=world_size == 1) as progress:
        report = conversion.convert(
            source,
            dest,
            **listing,
            **colors,
            keep_order=keep_order,
            parts=parts,
            part_bytes=part_size,
            max_side=max_side,
            quality=quality,
            baseline=baseline,
            skip_bad=skip_bad,
            overwrite=overwrite,
            seed=seed,
            image_key=image_key,
            num_threads=threads,
            rank=rank,
            world_size=world_size,
            progress=progress,
        )
    if report.waiting_for:
        say(
            f"Rank {rank} of {world_size} has written its {counted(report.parts, 'part')}. {dest} "
            f"opens when these ranks have too: {', '.join(map(str, report.waiting_for))}."
        )
    else:
        _print_report(report, dest)


def _announced_rank() -> tuple[int, int]:
    rank, world_size = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    return (int(rank), int(world_size)) if rank.isdecimal() and world_size.isdecimal() else (0, 1)


def _print_report(report: "ConversionReport", dest: str) -> None:
    from ofpipe._convert.staging import SKIPPED_FILE

    labels = "with labels" if report.has_labels else "without labels"
    if report.classes and report.has_labels:
        labels = f"of {counted(len(report.classes), 'class', 'classes')}"
    say(f"Wrote {counted(report.images, 'image')} {labels} from {report.source_kind} to {dest}")
    resumed = f" ({report.parts_reused:,} from an earlier run)" if report.parts_reused else ""
    say(f"  {counted(report.parts, 'part')}{resumed}, {decimal(report.size)}, indexed")
    if report.has_labels:
        say(
            f"  labels: {counted(report.class_count, 'class', 'classes')} from {report.labels_from}"
        )
        for file, label, name in report.examples:
            say(
                f"    {shortened(file, 200)}: {label}"
                + (f" ({shortened(name, 200)})" if name else "")
            )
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
        say(f"  on the slow path, as no baseline JPEG: {report.slow:,}; --baseline rewrites them")
    if report.rotated:
        say(f"  with an EXIF rotation: {report.rotated:,}; apply_exif_orientation=True turns them")
    if report.skipped:
        say(f"  skipped as bad: {len(report.skipped):,}, listed in {Path(dest, SKIPPED_FILE)}")
        for error in report.skipped[:_SKIPPED_SHOWN]:
            say(f"    {error}")


@with_listing
def index(
    data: Annotated[
        list[str], typer.Argument(help="A folder of images, a list, shards or parts, or a pattern.")
    ],
    listing: Listing,
    image_key: ImageKey = "encoded",
    force: Annotated[
        bool,
        typer.Option("--force", help="Rebuild all indexes, also of changed parts."),
    ] = False,
    threads: Threads = None,
    index_dir: IndexFolder = None,
) -> None:
    """Make the index ahead of the first epoch, or renew it.

    That of parts goes beside them, and that of other data into the cache folder. The data stays
    untouched.
    """
    from ofpipe._convert.indexing import build_index

    with progress_display("indexing", "bytes") as progress:
        report = build_index(
            opened(data, image_key, listing, index_dir),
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
