"""Errors that an earlier release pickled name this path."""

from ofpipe._base.errors import DataError

__all__ = ["DataError"]
