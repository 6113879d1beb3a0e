"""Holds the commands that look inside a dataset."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ofpipe._base.errors import DataError
from ofpipe._cli import options
from ofpipe._cli.options import Data, Keywords, RecipeName, open_data, option, switch
from ofpipe._cli.output import complain, counted, progress_display, say, with_flags
from ofpipe._cli.summary_text import summary_lines

_RECORDS_FOR_INFO = 50_000
_RECORDS_FOR_ADVICE = 500
_SHEET = Path("preview.png")


def info(
    data: Data,
    listing: Keywords,
    colors: Keywords,
    as_json: bool = switch("--json", "Print one JSON object."),
    everything: bool = switch(
        "--all", f"Read all records, not {_RECORDS_FOR_INFO:,}, and list all classes."
    ),
    image_key: str = options.IMAGE_KEY,
    index_dir: str | None = options.INDEX_DIR,
) -> None:
    """Show records, features, classes, images and the index."""
    from ofpipe._convert.checking import ImageChecker
    from ofpipe._inspect.summary import summarize

    with progress_display("reading", "records", closing_line=False) as progress:
        found, checker = open_data(data, image_key, listing), ImageChecker(None, **colors)
        sample = None if everything else _RECORDS_FOR_INFO
        summary = summarize(found, image_key, checker, sample, index_dir, progress)
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        for line in summary_lines(summary, everything):
            say(line)


def verify(
    data: Data,
    listing: Keywords,
    colors: Keywords,
    image_key: str = options.IMAGE_KEY,
    threads: int | None = options.THREADS,
) -> None:
    """Check framing, checksums and every image whole.

    Lists all faults, and exits with 1 if there is one.
    """
    from ofpipe._convert.checking import ImageChecker
    from ofpipe._inspect import verification

    with progress_display("verifying", "bytes") as progress:
        found, checker = open_data(data, image_key, listing), ImageChecker(threads, **colors)
        report = verification.verify(
            found, image_key, checker, lambda fault: say(with_flags(str(fault))), progress
        )
    if report.records and not report.images and not report.faults:
        complain(f"warning: no record has an image under {image_key!r:.80}; see --image-key")
    if unindexed := report.parts - report.parts_with_checksums:
        say(f"No checksums for {counted(unindexed, 'part')} without a usable index")
    checked = counted(report.records, "image")
    if report.parts:
        checked = f"{counted(report.records, 'record')} of {counted(report.parts, 'part')}"
    say(f"{counted(report.faults, 'fault') if report.faults else 'No faults'} in {checked}")
    if report.faults:
        raise typer.Exit(1)


def extract(
    data: Data,
    dest: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    image_key: str = options.IMAGE_KEY,
    skip_bad: bool = switch("--skip-bad", "Go on past damaged records, and name them."),
) -> None:
    """Write the images back to class folders, byte for byte."""
    from ofpipe._inspect import extraction
    from ofpipe._listing.tables.spreadsheets import LABELS_FILE

    def warn(error: DataError) -> None:
        complain(f"warning: skipped {error}")

    with progress_display("extracting", "images") as progress:
        report = extraction.extract(data, dest, image_key, warn if skip_bad else None, progress)
    say(f"Wrote {counted(report.images, 'image')} to {dest}, listed in {LABELS_FILE}")
    if report.renamed:
        say(f"  renamed, as the stored name was unsafe or taken: {report.renamed:,}")
    if report.skipped:
        say(f"  skipped as bad: {report.skipped:,}")


def preview(
    data: Data,
    listing: Keywords,
    colors: Keywords,
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG file to write.")] = _SHEET,
    count: int = option("The number of samples.", default=8, min=1, max=256),
    size: int = options.SIZE,
    evaluation: bool = options.EVALUATION,
    seed: int = option("The loader's seed.", default=0),
    orient: bool = switch("--apply-exif-orientation", "Turn each image upright first."),
    image_key: str = options.IMAGE_KEY,
    recipe: RecipeName = options.RECIPE,
    fit: str | None = option("crop, squash or pad."),
    scale_jitter: tuple[float, float] | None = option("The least and the most scale."),
    mask: str | None = option("The mask to draw.", metavar="KEY"),
    boxes: str | None = option("The boxes to draw, or where their files are.", metavar="KEY"),
    box_format: str | None = option("xyxy, xywh or cxcywh."),
    upright: bool = switch("--upright", "Masks and boxes were drawn on the upright image."),
) -> None:
    """Draw originals with their windows, beside the crops with their masks and boxes."""
    _check_recipe(recipe, evaluation)
    if output.suffix.lower() != ".png":
        raise ValueError(f"--output must end in .png, not {output.name!r:.80}")
    from ofpipe._inspect.overlays import TargetChoice
    from ofpipe._inspect.preview import make_sheet
    from ofpipe._inspect.recipes import recipe_options

    if boxes and (Path(boxes).exists() or "*" in boxes):
        # Naming their key would keep the preview from looking for masks too.
        listing, boxes = listing | {"boxes": boxes}, "bbox" if mask else None
    found = open_data(data, image_key, listing)
    given: Keywords = {"batch_size": count, "train": not evaluation, "seed": seed}
    given |= {"fit": fit, "scale_jitter": scale_jitter}
    loading = recipe_options(recipe.value, size) | {k: v for k, v in given.items() if v is not None}
    decoding = colors | {"apply_exif_orientation": orient or upright}
    choice = TargetChoice(mask, boxes, box_format, upright)
    sheet, shown, targets = make_sheet(found, image_key, size, loading, decoding, choice)
    sheet.save(output, "PNG")
    say(f"Wrote {counted(shown, 'sample')} to {output}")
    for target in targets:
        form = getattr(target, "format", None)
        kind = f"boxes, read as {form} (see --box-format)" if form else "masks"
        say(f"  drawn: {target.key!r:.80} as {kind}")


def bench(
    data: Data,
    listing: Keywords,
    colors: Keywords,
    batch_size: int = option("Images a batch.", default=64, min=1),
    size: int = options.SIZE,
    evaluation: bool = options.EVALUATION,
    seconds: float = option("For each back end.", default=3, min=0),
    device: str | None = option(
        "Where batches go; by default cuda for a GPU's back ends, else cpu."
    ),
    threads: int | None = options.THREADS,
    image_key: str = options.IMAGE_KEY,
    recipe: RecipeName = options.RECIPE,
) -> None:
    """Measure each back end, and say what would make it faster."""
    _check_recipe(recipe, evaluation)
    from ofpipe._convert.checking import ImageChecker
    from ofpipe._image_loader.stats import explanation
    from ofpipe._inspect import speed
    from ofpipe._inspect.summary import summarize

    found, checker = open_data(data, image_key, listing), ImageChecker(threads)
    summary = summarize(found, image_key, checker, _RECORDS_FOR_ADVICE, index_dir=False)
    heading = f"{'Evaluation' if evaluation else 'Training'} batches of {batch_size:,}"
    heading += f" at {size} x {size}, float32"
    ran = {}
    with speed.loader_options(found, checker, recipe.value, size, batch_size) as loading:
        if recipe != RecipeName.PLAIN:
            heading += f", recipe {recipe.value} {'with' if 'mix' in loading else 'without'} mixing"
        say(heading if found is data else f"{heading}, as from the second epoch on")
        loading |= {"train": not evaluation, "num_threads": threads, "image_key": image_key}
        for backend, stats, note in speed.measure(loading | colors, device, seconds):
            if stats is None:
                say(f"  {backend:<7} not available: {note}")
            else:
                say(f"  {backend:<7} {stats.images_per_second:,.0f} images/s ({note})")
                ran[backend] = stats
    if not ran:
        raise RuntimeError("no back end can run")
    fastest = max(ran, key=lambda name: ran[name].images_per_second)
    say(f"With {fastest}:")
    for line in explanation(ran[fastest]):
        say(f"  {line}")
    say("To raise it:")
    for line in speed.advice(summary, ran, size, threads):
        say(f"  - {line}")


def _check_recipe(recipe: RecipeName, evaluation: bool) -> None:
    if evaluation and recipe != RecipeName.PLAIN:
        raise ValueError(f"--recipe {recipe.value} is for training: drop it, or --eval")
