"""Holds the list of rows, and the decorator that adds to it."""

from collections.abc import Callable
from typing import NamedTuple

from call_rows.inputs import Inputs

Call = Callable[[], object]
Calls = tuple[Call, Call]  # ours, and the peer's
Maker = Callable[[Inputs], Calls]


class Row(NamedTuple):
    title: str  # the public names that it times, and after a colon any remark
    peer: str
    calls: Maker

    @property
    def names(self) -> list[str]:
        return self.title.partition(":")[0].split(", ")


ROWS: list[Row] = []


def row(title: str, peer: str) -> Callable[[Maker], None]:
    return lambda calls: ROWS.append(Row(title, peer, calls))
