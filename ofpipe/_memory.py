"""Modules that an earlier release pickled name this path."""

from ofpipe._base.memory import BufferPool

__all__ = ["BufferPool"]
