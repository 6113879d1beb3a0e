"""The lines of a text file."""

import json
from collections.abc import Iterator
from pathlib import Path

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._listing.files.unreadable import cause_by_content, translate_errors


def line_error(path: Path, line: int, cause: str, filename: str | None = None) -> DataError:
    return DataError(cause, part=f"{path}, line {line}", filename=filename)


def read_lines(path: Path) -> Iterator[str]:
    """Gives them without the space at their ends."""
    with translate_errors(path), open(path, "rb") as file:
        start = file.read(512)
    if cause := cause_by_content(start):
        raise DataError(cause, part=str(path))
    number = 1
    with translate_errors(path), open(path, encoding=json.detect_encoding(start)) as text:
        try:
            while line := text.readline(limits.max_line_length + 1):
                if len(line.rstrip("\n")) > limits.max_line_length:
                    cause = limits.refusal("max_line_length", "the line has too many characters")
                    raise line_error(path, number, cause)
                # Files that were joined end to end have a byte-order mark in the middle.
                yield line.lstrip("\ufeff").rstrip().rstrip("\x1a")
                number += 1
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start)
            cause = "the text is neither UTF-8 nor UTF-16; save the file as UTF-8"
            raise line_error(path, number, cause) from error


def read_classes(path: Path) -> list[str]:
    """Reads a name a line. Each line counts, since its place is its label."""
    classes = [line.strip() for line in "\n".join(read_lines(path)).rstrip().splitlines()]
    for number, name in enumerate(classes, 1):
        if not name or name.startswith("# "):
            cause = "the line is blank or a comment, so the labels of the names below are unclear"
            raise line_error(path, number, cause)
    return classes
