"""The commands that look inside. Each imports its work late, so that --help is quick."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ofpipe._base.errors import DataError
from ofpipe._cli.listing import Listing, opened, with_listing
from ofpipe._cli.options import (
    Colors,
    Data,
    Evaluation,
    ImageKey,
    IndexFolder,
    Recipe,
    RecipeName,
    Size,
    Threads,
    with_colors,
)
from ofpipe._cli.output import complain, counted, progress_display, say, with_flags
from ofpipe._cli.summary_text import summary_lines

_RECORDS_FOR_INFO = 50_000
_RECORDS_FOR_ADVICE = 500


@with_listing
@with_colors
def info(
    data: Data,
    listing: Listing,
    colors: Colors,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help=f"Read all records, not {_RECORDS_FOR_INFO:,}, and list all classes."
        ),
    ] = False,
    image_key: ImageKey = "encoded",
    index_dir: IndexFolder = None,
) -> None:
    """Show records, features, classes, images and the index."""
    from ofpipe._backends.pillow.rgb_conversion import RgbConversion
    from ofpipe._inspect.summary import summarize

    with progress_display("reading", "records", closing_line=False) as progress:
        sample = None if everything else _RECORDS_FOR_INFO
        found, to_rgb = opened(data, image_key, listing), RgbConversion(**colors)
        summary = summarize(found, image_key, sample, progress, index_dir, to_rgb)
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        for line in summary_lines(summary, everything):
            say(line)


@with_listing
@with_colors
def verify(
    data: Data,
    listing: Listing,
    colors: Colors,
    image_key: ImageKey = "encoded",
    threads: Threads = None,
) -> None:
    """Check framing, checksums and every image whole.

    Lists all faults, and exits with 1 if there is one.
    """
    from ofpipe._backends.pillow.rgb_conversion import RgbConversion
    from ofpipe._inspect import verification

    with progress_display("verifying", "bytes") as progress:
        verdict = verification.verify(
            opened(data, image_key, listing),
            image_key,
            threads,
            lambda fault: say(with_flags(str(fault))),
            progress,
            RgbConversion(**colors),
        )
    if verdict.records and not verdict.images and not verdict.faults:
        complain(f"warning: no record has an image under {image_key!r:.80}; see --image-key")
    if unindexed := verdict.parts - verdict.parts_with_checksums:
        say(f"No checksums for {counted(unindexed, 'part')} without a usable index")
    checked = counted(verdict.records, "image")
    if verdict.parts:
        checked = f"{counted(verdict.records, 'record')} of {counted(verdict.parts, 'part')}"
    say(f"{counted(verdict.faults, 'fault') if verdict.faults else 'No faults'} in {checked}")
    if verdict.faults:
        raise typer.Exit(1)


def extract(
    data: Data,
    dest: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    image_key: ImageKey = "encoded",
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Go on past damaged records, and name them.")
    ] = False,
) -> None:
    """Write the images back to class folders, byte for byte."""
    from ofpipe._inspect import extraction
    from ofpipe._listing.tables.spreadsheets import LABELS_FILE

    def warn(error: DataError) -> None:
        complain(f"warning: skipped {error}")

    with progress_display("extracting", "images") as progress:
        result = extraction.extract(data, dest, image_key, warn if skip_bad else None, progress)
    say(f"Wrote {counted(result.images, 'image')} to {dest}, listed in {LABELS_FILE}")
    if result.renamed:
        say(f"  renamed, as the stored name was unsafe or taken: {result.renamed:,}")
    if result.skipped:
        say(f"  skipped as bad: {result.skipped:,}")


@with_listing
@with_colors
def preview(
    data: Data,
    listing: Listing,
    colors: Colors,
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG file to write.")] = Path(
        "preview.png"
    ),
    count: Annotated[int, typer.Option(min=1, max=256, help="The number of samples.")] = 8,
    size: Size = 224,
    evaluation: Evaluation = False,
    seed: Annotated[int, typer.Option(help="The loader's seed.")] = 0,
    apply_exif_orientation: Annotated[
        bool, typer.Option("--apply-exif-orientation", help="Turn each image upright first.")
    ] = False,
    image_key: ImageKey = "encoded",
    recipe: Recipe = RecipeName.PLAIN,
    fit: Annotated[str | None, typer.Option(help="crop, squash or pad.")] = None,
    scale_jitter: Annotated[
        tuple[float, float] | None, typer.Option(help="The least and the most scale.")
    ] = None,
    mask: Annotated[str | None, typer.Option(metavar="KEY", help="The mask to draw.")] = None,
    boxes: Annotated[
        str | None, typer.Option(metavar="KEY", help="The boxes to draw, or where their files are.")
    ] = None,
    box_format: Annotated[str | None, typer.Option(help="xyxy, xywh or cxcywh.")] = None,
    upright: Annotated[
        bool, typer.Option("--upright", help="Masks and boxes were drawn on the upright image.")
    ] = False,
) -> None:
    """Draw originals with their windows, beside the crops with their masks and boxes."""
    _check_recipe(recipe, evaluation)
    if output.suffix.lower() != ".png":
        raise ValueError(f"--output must end in .png, not {output.name!r:.80}")
    from ofpipe._inspect.preview import Wanted, make_sheet

    if boxes and (Path(boxes).exists() or "*" in boxes):
        listing, boxes = listing | {"boxes": boxes}, "bbox"
    geometry = {"fit": fit, "scale_jitter": scale_jitter}
    sheet, shown, targets = make_sheet(
        opened(data, image_key, listing),
        count=count,
        size=size,
        recipe=recipe.value,
        train=not evaluation,
        seed=seed,
        image_key=image_key,
        apply_exif_orientation=apply_exif_orientation or upright,
        geometry={name: value for name, value in geometry.items() if value is not None},
        wanted=Wanted(mask, boxes, box_format, upright),
        colors=colors,
    )
    sheet.save(output, "PNG")
    say(f"Wrote {counted(shown, 'sample')} to {output}")
    for target in targets:
        form = getattr(target, "format", None)
        kind = f"boxes, read as {form} (see --box-format)" if form else "masks"
        say(f"  drawn: {target.key!r:.80} as {kind}")


def _check_recipe(recipe: RecipeName, evaluation: bool) -> None:
    if evaluation and recipe != RecipeName.PLAIN:
        raise ValueError(f"--recipe {recipe.value} is for training: drop it, or --eval")


@with_listing
@with_colors
def bench(
    data: Data,
    listing: Listing,
    colors: Colors,
    batch_size: Annotated[int, typer.Option(min=1, help="Images a batch.")] = 64,
    size: Size = 224,
    evaluation: Evaluation = False,
    seconds: Annotated[float, typer.Option(min=0, help="For each back end.")] = 3,
    device: Annotated[
        str | None,
        typer.Option(help="Where batches go; by default cuda for a GPU's back ends, else cpu."),
    ] = None,
    threads: Threads = None,
    image_key: ImageKey = "encoded",
    recipe: Recipe = RecipeName.PLAIN,
) -> None:
    """Measure each back end, and say what would make it faster."""
    _check_recipe(recipe, evaluation)
    from ofpipe._image_loader.stats import explanation
    from ofpipe._inspect import speed
    from ofpipe._inspect.summary import summarize

    listed = None if (found := opened(data, image_key, listing)) is data else found
    summary = summarize(listed or data, image_key, _RECORDS_FOR_ADVICE, index_dir=False)
    setup = speed.Setup(
        batch_size, size, not evaluation, threads, device, image_key, seconds, recipe.value
    )
    dataset = listed or speed.long_dataset(data, setup)
    options = speed.loader_options(dataset, setup)
    heading = f"{'Evaluation' if evaluation else 'Training'} batches of {batch_size:,}"
    heading += f" at {size} x {size}, float32"
    if recipe != RecipeName.PLAIN:
        heading += f", recipe {recipe.value} {'with' if options.get('mix') else 'without'} mixing"
    say(f"{heading}, as from the second epoch on" if listed else heading)
    rates = []
    with speed.later_epochs(dataset, setup) as more:
        for rate in speed.measure(dataset, setup, options | more | colors):
            rates.append(rate)
            if rate.stats is None:
                say(f"  {rate.backend:<7} not available: {rate.note}")
            else:
                per_second = rate.stats.images_per_second
                say(f"  {rate.backend:<7} {per_second:,.0f} images/s ({rate.note})")
    if not (ran := {rate.backend: rate.stats for rate in rates if rate.stats}):
        raise RuntimeError("no back end can run")
    fastest = max(ran, key=lambda name: ran[name].images_per_second)
    say(f"With {fastest}:")
    for line in explanation(ran[fastest]):
        say(f"  {line}")
    say("To raise it:")
    for line in speed.advice(summary, rates, setup):
        say(f"  - {line}")
