"""Lists the bad samples that on_error="skip" has passed over."""

import logging
from collections.abc import Iterable

from ofpipe._base.errors import DataError

_log = logging.getLogger("ofpipe")


class SkipList:
    """Holds one error for each bad record, and raises once there are too many."""

    def __init__(self, limit: int | None, record_count: int) -> None:
        self._limit = max(100, record_count // 100) if limit is None else limit
        self._record_count = record_count
        self.errors: dict[int, DataError] = {}  # by record

    def add(self, skipped: Iterable[tuple[int, DataError]]) -> None:
        for record, error in skipped:
            if record in self.errors:
                continue
            if len(self.errors) >= self._limit:
                raise DataError(
                    f"{error.cause} (bad sample number {self._limit + 1}, past "
                    f"max_skipped={self._limit})",
                    part=error.part,
                    record=error.record,
                    filename=error.filename,
                )
            self.errors[record] = error
            _log.warning("skipping a bad sample: %s", error)
            if len(self.errors) == self._record_count:
                raise DataError(f"the dataset has no good sample; the last was {error}")
