"""Keeps the former home of these names until its importers have switched."""

from ofpipe._listing.opening import check_converted, load_classes

__all__ = ["check_converted", "load_classes"]
