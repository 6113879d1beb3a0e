"""Works on a reader's next batch in the background, before anyone asks for it.

All such work is a pure function of its settings and a position, and changes no module. So hooks and
`state_dict` see nothing of it. Where a guess was wrong or the work failed, the caller does it anew.
"""

import operator
import os
from collections.abc import Callable, Hashable
from dataclasses import fields
from typing import Any, TypeVar

from ofpipe._base.limits import limits
from ofpipe._base.threads import Task, Workers
from ofpipe._sources.held_records import HeldRecords

T = TypeVar("T")

_values_of_limits = operator.attrgetter(*(field.name for field in fields(limits)))


def global_settings() -> Hashable:
    """Returns what every result depends on. With the process id, a fork inherits no work."""
    return os.getpid(), _values_of_limits(limits)


def result_of(task: Task[T] | None) -> T | None:
    """Waits for a result. After an error it returns None, so that the caller tries again."""
    return task.result() if task and task.wait() and task.error is None else None


class UpcomingBatch:
    """Holds a batch that is being read, and the calls that decoders are expected to make on it."""

    def __init__(self, workers: Workers, read: Callable[[], HeldRecords]) -> None:
        self._workers, self._process = workers, os.getpid()
        self.records = workers.start(read)
        self._expected: dict[Hashable, tuple[int, Task[Any] | None]] = {}

    def expect(
        self, settings: Hashable, position: int, work: Callable[[HeldRecords], Any] | None
    ) -> None:
        """Notes a call, unless one with these settings is noted, and starts its work if given."""
        if settings not in self._expected and os.getpid() == self._process:
            records = self.records
            task = self._workers.start(lambda: work(records.result())) if work else None
            self._expected[settings] = position, task

    def claim(self, settings: Hashable, position: int) -> tuple[bool, Task[Any] | None]:
        """Tells whether this call was expected, and returns its task if that has been started."""
        expected_position, task = self._expected.pop(settings, (None, None))
        return (True, task) if position == expected_position else (False, None)
