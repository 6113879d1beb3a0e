"""Defines the errors for bad data and for faults of the machine, and makes messages safe."""

import inspect
import traceback
import warnings
from collections.abc import Collection, Iterator
from itertools import islice

from ofpipe._base.credentials import redacted

_MOST_LISTED = 30
_MOST_TRIES = 10


def printable(text: str | bytes) -> str:
    """Returns `text` on one line, without secrets, and with odd characters and bytes as escapes."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in redacted(text))


def shortened(text: str, most: int = 1000) -> str:
    """Cuts the middle out of a long text, since a message's advice stands at its end."""
    text = redacted(text)  # a URL that has been cut could no longer be recognised
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def quoted(value: object) -> str:
    """Returns the start of a value's repr, without secrets."""
    return redacted(repr(value))[:80]


def listed(items: Collection[object]) -> str:
    """Quotes the first items, and counts the rest."""
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(quoted(item) for item in islice(items, _MOST_LISTED)) + more


def call_sites() -> Iterator[tuple[str, str, str, int]]:
    """Yields the module, function, file and line of each running call, from the caller outwards.

    It serves only to name the user's line in a message. No result may depend on it.
    """
    for frame, line in islice(traceback.walk_stack(inspect.currentframe()), 1, None):
        code = frame.f_code
        yield frame.f_globals.get("__name__") or "", code.co_name, code.co_filename, line


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issues a warning that points at the line which called ofpipe."""
    level = 0
    for module, *_ in call_sites():
        level += 1
        if not module.startswith("ofpipe."):
            break
    warnings.warn(printable(shortened(message)), category, stacklevel=level)


class DataError(Exception):
    """Reports bad data. It says what is wrong, and where, as far as that is known.

    Attributes:
        cause: It says what is wrong.
        part: It is the path or URL of the part file, without any login or query.
        record: It is the record's number within its part, from 0.
        filename: It is the image's file name.

    Example:
        try:
            ofpipe.decode_image(b"not an image")
        except ofpipe.DataError as error:
            print(error.filename, error.cause)
    """

    def __init__(
        self,
        cause: str,
        *,
        part: str | None = None,
        record: int | None = None,
        filename: str | None = None,
    ) -> None:
        self.cause = shortened(cause)
        super().__init__(self.cause)
        self.part = part and redacted(part)
        self.record = record
        self.filename = filename and redacted(filename)

    def __str__(self) -> str:
        record = None if self.record is None else f"record {self.record}"
        names = [shortened(name, 400) for name in (self.part, record, self.filename) if name]
        return printable(f"{', '.join(names)}: {self.cause}" if names else self.cause)


class MachineError(DataError):
    """Reports a fault of the machine, such as a read error, a missing part or a lack of memory.

    The sample may well be good, so it is never skipped. A loader that has raised this tries the
    same batch again at the next call. It has DataError's `cause`, `part`, `record` and `filename`.

    Example:
        batches = iter(ofpipe.ImageLoader("data/", 8))
        try:
            batch = next(batches)
        except ofpipe.MachineError:
            batch = next(batches)  # the same batch, once more
    """


class DoubtError(DataError, ValueError):
    """Reports data that can be read in several ways, and names the argument that chooses one."""


class FailedTries:
    """Ends a user's loop that catches each DataError, where the same fault would come for ever.

    As a context manager around one try, it counts a MachineError. It starts again after a success
    or bad data, since the next try then gets another batch.
    """

    count = 0  # in a row

    def add(self, error: DataError) -> None:
        """Raises a RuntimeError, which such a loop does not catch, from the tenth error on."""
        self.count += 1
        if self.count >= _MOST_TRIES:
            cause = f"loading has failed {self.count} times in a row: {error}"
            raise RuntimeError(cause) from error

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, MachineError):
            self.add(error)
        elif error is None or isinstance(error, DataError):
            self.count = 0
