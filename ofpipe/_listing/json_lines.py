"""A .jsonl list: an object a line, whose fields are its columns."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ofpipe._listing.columns import Kind
from ofpipe._listing.list_rows import Row
from ofpipe._listing.text_files import line_error, read_lines
from ofpipe._listing.values import flattened, has_floats, storable


def json_columns(path: Path) -> dict[str, Kind | None]:
    """By key. Where the kind is None, the cells tell it as those of any list do."""
    kinds: dict[str, Kind | None] = {}
    for _, fields in _objects(path):
        for key, value in fields.items():
            kind = kinds.setdefault(key, None)
            if isinstance(value, list) and kind != Kind.FLOAT_LISTS:
                kinds[key] = Kind.FLOAT_LISTS if has_floats(storable(value)) else Kind.LISTS
            elif isinstance(value, str) and value and kind is None:
                kinds[key] = Kind.TEXT
    return kinds


def json_rows(path: Path, kinds: dict[str, Kind | None]) -> Iterator[Row]:
    for line, fields in _objects(path):
        yield Row(line, [_cell(fields.get(key), kind) for key, kind in kinds.items()])


def _cell(value: Any, kind: Kind | None) -> str:
    if value is None:
        return ""
    if kind in (Kind.LISTS, Kind.FLOAT_LISTS):
        return json.dumps(value)
    return str(int(value) if isinstance(value, bool) else value)


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        try:
            value = json.loads(line)
            if not isinstance(value, dict):
                raise ValueError("it must be an object, in braces")
            fields = dict(flattened(value))
        except (ValueError, RecursionError) as error:
            cause = f"no valid JSON: {getattr(error, 'msg', error)}"
            raise line_error(path, number, cause) from error
        yield number, fields
