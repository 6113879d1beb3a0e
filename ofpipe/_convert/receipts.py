"""What is known of a finished part. A staged part counts as finished once its receipt exists."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ofpipe._base.errors import DataError
from ofpipe._listing.labels import Label

_EXAMPLES = 3


@dataclass
class Receipt:
    images: int = 0
    size: int = 0
    index_size: int = 0
    reencoded: int = 0
    slow: int = 0
    rotated: int = 0
    labels: set[Label] = field(default_factory=set)
    skipped: dict[int, DataError] = field(default_factory=dict)  # by row
    examples: list[tuple[int, str, Label]] = field(default_factory=list)  # row, file name, label
    fields: set[str] = field(default_factory=set)  # the keys of the source's own features
    shrunk: set[str] = field(default_factory=set)  # those that were shrunk with their image

    def add(self, other: "Receipt") -> None:
        for name, value in vars(other).items():
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
            elif isinstance(value, set | dict):
                getattr(self, name).update(value)
        # The first images of the first classes, and others if there are too few classes.
        examples = sorted([*self.examples, *other.examples])
        firsts = {label: row for row, _, label in reversed(examples)}
        examples.sort(key=lambda example: firsts[example[2]] != example[0])
        self.examples = examples[:_EXAMPLES]

    def to_json(self) -> str:
        skipped = [
            (row, error.cause, error.part, error.record, error.filename)
            for row, error in self.skipped.items()
        ]
        return json.dumps(vars(self) | {"skipped": skipped}, default=list)

    @classmethod
    def from_json(cls, text: str) -> "Receipt":
        stored: dict[str, Any] = json.loads(text)
        stored["labels"] = {Label(*label) for label in stored["labels"]}
        stored["examples"] = [(*rest, Label(*last)) for *rest, last in stored["examples"]]
        stored |= {key: set(stored[key]) for key in ("fields", "shrunk")}
        stored["skipped"] = {
            row: DataError(cause, part=part, record=record, filename=filename)
            for row, cause, part, record, filename in stored["skipped"]
        }
        return cls(**stored)


def total(receipts: Iterable[Receipt]) -> Receipt:
    result = Receipt()
    for receipt in receipts:
        result.add(receipt)
    return result
