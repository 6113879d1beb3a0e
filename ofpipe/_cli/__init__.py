"""Parses commands and prints. Each command imports its work late, so that --help is quick."""

import atexit
import gc
import importlib
import sys
import warnings
from collections.abc import Sequence

import typer

from ofpipe._base.errors import DataError
from ofpipe._cli import inspecting, making
from ofpipe._cli.options import Command, option, with_flag_groups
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
_PLUGIN = option(
    "Import a Pillow plugin first, such as pillow_heif.HeifImagePlugin for HEIC.", metavar="MODULE"
)
_EXAMPLES: list[tuple[Command, str]] = [
    (making.convert, "photos/ data/"),
    (making.index, "data/"),
    (inspecting.info, "data/ --json"),
    (inspecting.verify, "data/"),
    (inspecting.extract, "data/ photos-again/"),
    (inspecting.preview, "data/ --output sheet.png"),
    (inspecting.bench, "data/ --batch-size 256"),
    (making.cache, "--clear"),
]
for _command, _example in _EXAMPLES:
    app.command(epilog=f"Example: ofpipe {_command.__name__} {_example}")(
        with_flag_groups(_command)
    )


@app.callback()
def _register_plugins(plugin: list[str] | None = _PLUGIN) -> None:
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
            message = str(error) or type(error).__name__
            if isinstance(error, OSError) and error.filename and error.strerror:
                message = f"{error.filename}: {error.strerror}"
            complain(f"error: {with_flags(message)}")
            sys.exit(1)
