"""Arguments that several commands share."""

import inspect
import re
from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Annotated, Any

import typer

Command = Callable[..., None]
Colors = dict[str, Any]  # the keywords that say how pixels become 8-bit RGB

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


def flag_group(name: str, collect: Callable[..., Any]) -> Callable[[Command], Command]:
    """Makes a decorator that puts the flags of `collect` in the place of the parameter `name`.

    The command gets what `collect` makes of them. A flag that it has itself stays its own.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own[name]
        added = {k: p for k, p in inspect.signature(collect).parameters.items() if k not in own}

        @wraps(command)
        def run(**arguments: Any) -> None:
            collected = collect(**{key: arguments.pop(key) for key in added})
            command(**arguments, **{name: collected})

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (own | added).values()]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _colors(
    bit_depth: Annotated[
        int | None, typer.Option(help="The bits in use in files with more than 8, such as 12.")
    ] = None,
    value_range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="Or their values for black and white, such as 0 1."),
    ] = None,
    background: Annotated[
        str | None,
        typer.Option(metavar="COLOR", help="What shows through alpha: white, 128 or 255,255,0."),
    ] = None,
) -> Colors:
    levels = (background or "").split(",")
    color = [*map(int, levels)] if all(each.strip().isdecimal() for each in levels) else background
    return {"bit_depth": bit_depth, "value_range": value_range, "background": color}


with_colors = flag_group("colors", _colors)
