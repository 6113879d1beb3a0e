"""What is known of a finished part. A staged part counts as finished once its receipt exists."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ofpipe._base.errors import DataError
from ofpipe._convert.sources.interface import Label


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

    def add(self, other: "Receipt") -> None:
        for name, value in vars(other).items():
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
        self.labels |= other.labels
        self.skipped |= other.skipped

    def to_json(self) -> str:
        skipped = [
            (row, error.cause, error.part, error.record, error.filename)
            for row, error in self.skipped.items()
        ]
        return json.dumps(vars(self) | {"labels": list(self.labels), "skipped": skipped})

    @classmethod
    def from_json(cls, text: str) -> "Receipt":
        stored: dict[str, Any] = json.loads(text)
        stored["labels"] = {Label(*label) for label in stored["labels"]}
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
