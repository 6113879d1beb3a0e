"""Declares the arguments that several commands share."""

import inspect
import re
from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Annotated, Any

import typer

Command = Callable[..., None]
Keywords = dict[str, Any]

_BYTE_COUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


class RecipeName(str, Enum):
    PLAIN = "plain"
    TRIVIAL = "trivial"
    DEIT = "deit"
    THREE_AUGMENT = "3-augment"
    DINO = "dino"


def option(help: str, *names: str, default: Any = None, **settings: Any) -> Any:
    """Declares a parameter as an option that takes a value. `settings` are those of typer."""
    return typer.Option(default, *names, help=help, **settings)


def switch(name: str, help: str) -> Any:
    """Declares a parameter as an option that takes no value, and has no `--no-` form."""
    return typer.Option(False, name, help=help)


Data = Annotated[
    list[str],
    typer.Argument(help="A folder of images, a list, shards or parts, by name, pattern or URL."),
]
INDEX_DIR = option("The loader's index_dir; by default the cache folder.", metavar="FOLDER")
IMAGE_KEY = option("The feature that holds the image.", default="encoded")
THREADS = option("By default, one for each CPU.", "--threads", "--workers", min=1, max=1024)
SIZE = option("The side of the model's input.", default=224, min=1, max=4096)
EVALUATION = switch("--eval", "Resize and crop the centre, as for evaluation.")
RECIPE = option("The training recipe's augmentation.", default="plain", case_sensitive=False)


def byte_count(text: str) -> int:
    """Parses a size such as 200MB, 1.5GiB or 4096."""
    if not (match := _BYTE_COUNT.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r:.80} is no size such as 200MB or 1GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _colors(
    bit_depth: int | None = option("The bits in use in files with more than 8, such as 12."),
    value_range: tuple[float, float] | None = option(
        "Or their values for black and white, such as 0 1.", metavar="LOW HIGH"
    ),
    background: str | None = option(
        "What shows through alpha: white, 128 or 255,255,0.", metavar="COLOR"
    ),
) -> Keywords:
    """Returns the keywords that say how pixels become 8-bit RGB."""
    levels = (background or "").split(",")
    color = [*map(int, levels)] if all(each.strip().isdecimal() for each in levels) else background
    return {"bit_depth": bit_depth, "value_range": value_range, "background": color}


def _listing(
    root: str | None = option(
        "Where a list's paths start, or which folder of an archive.", metavar="FOLDER"
    ),
    labels: str | None = option(
        "The labels: by name, or one a line for the sorted names.", metavar="FILE"
    ),
    no_labels: bool = switch("--no-labels", "Take no labels."),
    label_key: str | None = option(
        "The label's column; `folder` takes each image's folder.", metavar="KEY"
    ),
    classes: str | None = option(
        "A dataset or .txt file with the names; `sorted`; `numbers`.", metavar="DATA"
    ),
    masks: str | None = option(
        "A folder or pattern with a mask for each image; `paired`.", metavar="PATH"
    ),
    boxes: str | None = option(
        "A folder of YOLO's text or Pascal VOC's XML, or COCO's JSON.", metavar="PATH"
    ),
) -> Keywords:
    """Returns the keywords of InPlaceDataset, which say how a source is listed."""
    if no_labels and labels is not None:
        raise typer.BadParameter("give --labels or --no-labels, not both")
    given = {"root": root, "labels": False if no_labels else labels, "label_key": label_key}
    return given | {"classes": classes, "masks": masks, "boxes": boxes}


def with_flag_groups(command: Command) -> Command:
    """Replaces a command's parameters `colors` and `listing` by the flags of those groups.

    The command gets each group as a dict of keywords. A flag that it has itself stays its own.
    """
    own = inspect.signature(command).parameters
    parameters, groups = dict(own), list[tuple[str, Callable[..., Keywords], list[str]]]()
    for name, collect in ("colors", _colors), ("listing", _listing):
        if parameters.pop(name, None):
            flags = inspect.signature(collect).parameters
            parameters |= {flag: flags[flag] for flag in flags if flag not in own}
            groups.append((name, collect, list(flags)))

    @wraps(command)
    def run(**arguments: Any) -> None:
        for name, collect, flags in groups:
            values = {flag: None if flag in own else arguments.pop(flag) for flag in flags}
            arguments[name] = collect(**values)
        command(**arguments)

    vars(run)["__signature__"] = inspect.Signature(list(parameters.values()))
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return run


def open_data(data: list[str], image_key: str, listing: Keywords, index_dir: Any = False) -> Any:
    """Returns an InPlaceDataset, or the paths themselves if they name parts."""
    from ofpipe._sources.kinds import open_in_place

    if dataset := open_in_place(data, image_key, index_dir, **listing):
        return dataset
    if given := [name for name, value in listing.items() if value is not None]:
        raise ValueError(f"`{given[0]}=` is for images, not for OFRecord parts")
    return data
