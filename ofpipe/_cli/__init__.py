"""The command line: arguments and printing only."""

import sys
import warnings

from ofpipe._cli.commands import app
from ofpipe._cli.output import complain
from ofpipe._errors import DataError


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
    try:
        app(prog_name="ofpipe")
    except (DataError, OSError, ValueError, MemoryError) as error:
        complain(f"error: {_explain(error)}")
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
