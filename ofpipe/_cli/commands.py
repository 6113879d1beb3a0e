"""The commands. Each imports its work late, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from ofpipe._cli.output import complain, progress_display, say

app = typer.Typer(
    help="Make and index OFRecord image datasets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command(epilog="Example: ofpipe convert photos/ data/")
def convert(
    source: Annotated[Path, typer.Argument(help="A folder with a folder of images per class.")],
    dest: Annotated[Path, typer.Argument(help="The folder for the parts and their index.")],
    seed: Annotated[int, typer.Option(help="Seeds the order of the records.")] = 0,
) -> None:
    """Write images as OFRecord parts with an index. The image bytes stay untouched."""
    from ofpipe._convert.conversion import convert_folder

    with progress_display("converting") as progress:
        images, classes = convert_folder(source, dest, seed, progress)
    say(f"Wrote {images:,} images of {classes:,} classes to {dest}")


@app.command(epilog="Example: ofpipe index data/")
def index(
    data: Annotated[list[str], typer.Argument(help="Folders, part files or globs.")],
    image_key: Annotated[str, typer.Option(help="The feature that holds the image.")] = "encoded",
    force: Annotated[bool, typer.Option("--force", help="Rebuild sound indexes too.")] = False,
) -> None:
    """Add the index to existing parts, or renew it. The parts stay untouched."""
    from ofpipe._convert.indexing import build_index

    with progress_display("indexing") as progress:
        report = build_index(data, image_key=image_key, force=force, progress=progress)
    for reason in report.replaced:
        complain(f"warning: replaced the index of {reason}")
    for error in report.bad_images:
        complain(f"warning: bad image: {error}")
    if report.parts_indexed and not report.images and not report.bad_images:
        complain(f"warning: no record has an image under {image_key!r}; see --image-key")
    say(
        f"{report.records:,} records: indexed {report.parts_indexed:,} parts, "
        f"{report.parts_kept:,} were up to date"
    )
