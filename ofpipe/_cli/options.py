"""Arguments that several commands share."""

import re
from typing import Annotated

import typer

Data = Annotated[list[str], typer.Argument(help="Folders, part files, globs or URLs.")]
ImageKey = Annotated[str, typer.Option(help="The feature that holds the image.")]
Threads = Annotated[
    int | None,
    typer.Option("--threads", "--workers", min=1, max=1024, help="By default, one for each CPU."),
]
Size = Annotated[int, typer.Option(min=1, max=4096, help="The side of the model's input.")]
Evaluation = Annotated[
    bool, typer.Option("--eval", help="Resize and crop the centre, as for evaluation.")
]

_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def byte_count(text: str) -> int:
    """Of 200MB, 1.5GiB or 4096."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r:.80} is no size such as 200MB or 1GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
