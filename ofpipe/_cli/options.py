"""Arguments that several commands share."""

import re
from enum import Enum
from typing import Annotated

import typer

Data = Annotated[
    list[str],
    typer.Argument(help="A folder of images, a list, shards or parts, by name, pattern or URL."),
]
IndexFolder = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="The loader's index_dir; by default the cache folder."),
]
ImageKey = Annotated[str, typer.Option(help="The feature that holds the image.")]
Threads = Annotated[
    int | None,
    typer.Option("--threads", "--workers", min=1, max=1024, help="By default, one for each CPU."),
]
Size = Annotated[int, typer.Option(min=1, max=4096, help="The side of the model's input.")]
Evaluation = Annotated[
    bool, typer.Option("--eval", help="Resize and crop the centre, as for evaluation.")
]


class RecipeName(str, Enum):
    PLAIN = "plain"
    TRIVIAL = "trivial"
    DEIT = "deit"
    THREE_AUGMENT = "3-augment"
    DINO = "dino"


Recipe = Annotated[
    RecipeName, typer.Option(case_sensitive=False, help="The training recipe's augmentation.")
]

_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def byte_count(text: str) -> int:
    """Of 200MB, 1.5GiB or 4096."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r:.80} is no size such as 200MB or 1GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
