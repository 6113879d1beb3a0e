"""Keeps the former home of these names until its importers have switched."""

from ofpipe._listing.unreadable import (
    cause_by_content,
    is_machine_fault,
    machine_error,
    moved,
    translate_errors,
)

__all__ = ["cause_by_content", "is_machine_fault", "machine_error", "moved", "translate_errors"]
