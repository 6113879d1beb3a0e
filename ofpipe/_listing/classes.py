"""Keeps the former home of these names until its importers have switched."""

from ofpipe._listing.labels import ClassList, classes_of, numbered

__all__ = ["ClassList", "classes_of", "numbered"]
