"""Printing. Names from the data are always shown as plain text."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from ofpipe._errors import printable

_SECONDS_BETWEEN_LINES = 5


def say(text: str) -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(f"ofpipe: {printable(text)}", file=sys.stderr)


@contextmanager
def progress_display(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total): a bar on a terminal, plain lines in a pipe."""
    if sys.stderr.isatty():
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(activity, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last = time.monotonic()

    def print_line(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"{activity}: {done / total:.0%}", file=sys.stderr)

    yield print_line
