"""Prints results and progress. Names from the data are always shown as plain text."""

import ast
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TextIO

from rich.filesize import decimal

from ofpipe._base.errors import printable, shortened

_SECONDS_BETWEEN_LINES = 5
_KEYWORD = re.compile(
    r"`(root|labels|label_key|image_key|classes|masks|boxes|max_side|skip_bad|overwrite"
    r"|bit_depth|value_range|background|force)="
    r"""(True|False|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")?`"""
)


def with_flags(message: str) -> str:
    """Spells the keywords that a message names, such as `label_key='folder'`, as flags."""

    def flag(match: re.Match[str]) -> str:
        value = match[2] and ast.literal_eval(match[2])
        name = f"--{'no-' if value is False else ''}{match[1].replace('_', '-')}"
        return f"{name} {shlex.quote(value)}" if isinstance(value, str) else name

    return _KEYWORD.sub(flag, message)


def say(text: str) -> None:
    _write(text, sys.stdout)


def complain(text: str) -> None:
    _write(f"ofpipe: {shortened(text, 2000)}", sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(printable(text).encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def progress_display(
    activity: str, unit: str, *, closing_line: bool = True, bar: bool = True
) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total) that shows a bar on a terminal, and lines in a pipe."""
    started = printed = time.monotonic()
    text = ""

    def describe(done: int, total: int) -> str:
        nonlocal started, text
        text = f"{done / max(1, total):.0%} of {_amount(total, unit)}"
        if done == 0:  # the listing before it says nothing about the rate
            started = time.monotonic()
        else:
            rate = done / max(1e-6, time.monotonic() - started)
            left = timedelta(seconds=round((total - done) / rate))
            text += f", {_amount(round(rate), unit)}/s, {left} left"
        return text

    def print_line(done: int, total: int) -> None:
        nonlocal printed
        describe(done, total)
        if time.monotonic() - printed >= _SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            _write(f"{activity}: {text}", sys.stderr)

    if not (bar and sys.stderr.isatty()):
        yield print_line
        if closing_line and text:
            _write(f"{activity}: {text}", sys.stderr)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = activity, BarColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    # Rich sends what is printed meanwhile to its own stream, which suits only a terminal.
    redirect = sys.stdout.isatty()
    with Progress(*columns, console=console, transient=True, redirect_stdout=redirect) as display:
        task = display.add_task("reading", total=None)
        yield lambda done, total: display.update(
            task, completed=done, total=total, description=describe(done, total)
        )


def _amount(count: int, unit: str) -> str:
    return decimal(count) if unit == "bytes" else f"{count:,} {unit}"
