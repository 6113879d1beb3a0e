"""Reads a list that has a JSON object a line. Its values keep their types."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError
from ofpipe._listing.manifest import Fields, feature_key
from ofpipe._listing.tables.lines import line_error, read_lines
from ofpipe._listing.tables.table import Table, sampled
from ofpipe._listing.tables.values import as_floats, flattened, has_floats, storable
from ofpipe._listing.texts import Texts

# Only the commonest keys are in every row, or rows with other keys each would take their square.
_MOST_COLUMNS = 64


class JsonTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._counts: Counter[str] = Counter()
        self._blanks: dict[str, Any] = {}  # for a key of texts or floats: what a null stands for
        self._rows = Texts.of(self._checked_lines())
        if not self._counts:
            raise DataError("no line names an image", part=str(path))
        common, rows = dict(self._counts.most_common(_MOST_COLUMNS)), sampled(self._rows)
        cells = [{key: _text(value) for key, value in _fields(row).items()} for row in rows]
        self.some = {k: [c[k] for c in cells if c.get(k)] for k in self._counts if k in common}
        self.header_line = self.lines[0]

    def _checked_lines(self) -> Iterator[str]:
        for number, line in enumerate(read_lines(self.path), 1):
            try:
                fields = _fields(line) if line else {}
            except (ValueError, RecursionError) as error:
                cause = f"no valid JSON: {getattr(error, 'msg', error)}"
                raise line_error(self.path, number, cause) from error
            self._counts.update(fields.keys())
            for key, value in fields.items():
                if isinstance(value, str) and value:
                    self._blanks[key] = ""
                elif key not in self._blanks and has_floats(storable(value)):
                    self._blanks[key] = [] if isinstance(value, list) else None
            if line:
                self.lines.append(number)
                yield line

    def cells(self, title: str) -> Sequence[str]:
        return Texts.of(_text(_fields(line).get(title)) for line in self._rows)

    def fields(self, left_out: Collection[str]) -> Fields:
        return partial(_features, self._rows, dict.fromkeys(self.some), self._blanks, [*left_out])


def _fields(line: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(line), dict):
        raise ValueError("it must be an object, in braces")
    return dict(flattened(value))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return "" if value is None else json.dumps(int(value) if isinstance(value, bool) else value)


def _features(
    rows: Texts, columns: dict[str, None], blanks: dict[str, Any], left_out: list[str], row: int
) -> dict[str, Any]:
    def typed(key: str, value: Any) -> Any:
        is_blank = value is None or value == ""
        if key not in blanks:
            return np.empty(0, np.int32) if is_blank else storable(value)
        if blanks[key] == "":
            return storable(value) if isinstance(value, list) else _text(value)
        return as_floats(blanks[key] if is_blank else storable(value))

    found = columns | _fields(rows[row])
    return {feature_key(k): typed(k, value) for k, value in found.items() if k not in left_out}
