"""The error for bad data, and safe text for messages."""


def printable(text: str | bytes) -> str:
    """`text` on one line, with control characters and undecodable bytes as escapes."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class DataError(Exception):
    """Bad data. Says where it is, as far as that is known, and what is wrong with it.

    Attributes:
        cause: What is wrong.
        part: The path or URL of the part file.
        record: The record's number within its part, from 0.
        filename: The image's file name.
    """

    def __init__(
        self,
        cause: str,
        *,
        part: str | None = None,
        record: int | None = None,
        filename: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.part = part
        self.record = record
        self.filename = filename

    def __str__(self) -> str:
        record = None if self.record is None else f"record {self.record}"
        place = ", ".join(filter(None, [self.part, record, self.filename]))
        return printable(f"{place}: {self.cause}") if place else self.cause
