"""Work on a reader's next batch, done in the background before anyone asks for it.

All such work is a pure function of its settings and a position, and changes no module. So hooks and
`state_dict` see nothing of it. Where a guess was wrong or the work failed, the caller does it anew.
"""

import operator
import os
from collections.abc import Callable, Hashable
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

from ofpipe._base.limits import limits
from ofpipe._base.threads import Task, Workers
from ofpipe._sources.held_records import HeldRecords

T = TypeVar("T")

_values_of_limits = operator.attrgetter(*(field.name for field in fields(limits)))


def circumstances() -> Hashable:
    """What a result depends on beside its settings. A forked child never gets its parent's."""
    return os.getpid(), _values_of_limits(limits)


def result_of(task: Task[T] | None) -> T | None:
    """Gives None after an error, which the caller meets again unless it has passed."""
    return task.result() if task and task.wait() and task.error is None else None


class _Guess(NamedTuple):
    position: int
    result: Task[Any] | None


class Upcoming:
    """A batch that is being read, and what decoders expect to make of it."""

    def __init__(self, workers: Workers, read: Callable[[], HeldRecords]) -> None:
        self._workers, self._process = workers, os.getpid()
        self.records = workers.start(read)
        self._guesses: dict[Hashable, _Guess] = {}

    def expect(
        self, settings: Hashable, position: int, work: Callable[[HeldRecords], Any] | None
    ) -> None:
        """Notes a guess, unless there is one for these settings, and starts its work if given."""
        if settings in self._guesses or os.getpid() != self._process:
            return
        records = self.records
        result = self._workers.start(lambda: work(records.result())) if work else None
        self._guesses[settings] = _Guess(position, result)

    def claim(self, settings: Hashable, position: int) -> tuple[bool, Task[Any] | None]:
        """Whether this call was expected, and its result if that has been started."""
        guess = self._guesses.pop(settings, None)
        return (True, guess.result) if guess and guess.position == position else (False, None)
