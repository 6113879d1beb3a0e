"""Printing. Names from the data are always shown as plain text."""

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
    """Gives a function of (done, total): a bar on a terminal, plain lines in a pipe."""
    meter = _Meter(unit)
    if bar and sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = activity, bars.BarColumn(), bars.TextColumn("{task.description}", markup=False)
        # Rich sends what is printed meanwhile to its own stream, which suits only a terminal.
        display = bars.Progress(
            *columns,
            console=Console(stderr=True, highlight=False, soft_wrap=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        with display:
            task = display.add_task("reading", total=None)
            yield lambda done, total: display.update(
                task, completed=done, total=total, description=meter.update(done, total)
            )
        return
    last = time.monotonic()

    def print_line(done: int, total: int) -> None:
        nonlocal last
        text = meter.update(done, total)
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            _write(f"{activity}: {text}", sys.stderr)

    yield print_line
    if closing_line and meter.text:
        _write(f"{activity}: {meter.text}", sys.stderr)


class _Meter:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._start = time.monotonic()
        self.text = ""

    def update(self, done: int, total: int) -> str:
        self.text = f"{done / max(1, total):.0%} of {self._amount(total)}"
        if done == 0:  # the listing before it says nothing about the rate
            self._start = time.monotonic()
        else:
            rate = done / max(1e-6, time.monotonic() - self._start)
            left = timedelta(seconds=round((total - done) / rate))
            self.text += f", {self._amount(round(rate))}/s, {left} left"
        return self.text

    def _amount(self, count: int) -> str:
        return decimal(count) if self._unit == "bytes" else f"{count:,} {self._unit}"
