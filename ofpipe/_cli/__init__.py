"""The command line: arguments and printing only."""

import atexit
import gc
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from ofpipe._base.errors import DataError
from ofpipe._cli import caching, inspecting, making
from ofpipe._cli.output import complain, with_flags

app = typer.Typer(
    help="Look inside image datasets, index them, and convert them to OFRecord.",
    epilog="Example: ofpipe convert photos/ data/",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_EXAMPLES: list[tuple[Callable[..., None], str]] = [
    (making.convert, "photos/ data/"),
    (making.index, "data/"),
    (inspecting.info, "data/ --json"),
    (inspecting.verify, "data/"),
    (inspecting.extract, "data/ photos-again/"),
    (inspecting.preview, "data/ --output sheet.png"),
    (inspecting.bench, "data/ --batch-size 256"),
    (caching.cache, "--clear"),
]
for _command, _example in _EXAMPLES:
    app.command(epilog=f"Example: ofpipe {_command.__name__} {_example}")(_command)


@app.callback()
def _register_plugins(
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODULE",
            help="Import a Pillow plugin first, such as pillow_heif.HeifImagePlugin for HEIC.",
        ),
    ] = None,
) -> None:
    for module in plugin or ():
        importlib.import_module(module)


def main(arguments: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # Python's last collection would take a tenth of a short command
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        warnings.filterwarnings("ignore", module=r"PIL\.")  # they name no file
        try:
            app(arguments, prog_name="ofpipe")
        except (DataError, OSError, ValueError, MemoryError, ImportError, RuntimeError) as error:
            complain(f"error: {with_flags(_explain(error))}")
            sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
