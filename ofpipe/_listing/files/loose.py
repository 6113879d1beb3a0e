"""Keeps the former names of `file_sets` until its importers have switched."""

from ofpipe._listing.file_sets import DiskFiles as LooseFiles
from ofpipe._listing.file_sets import FileSet as Files
from ofpipe._listing.file_sets import FileStatus as Status
from ofpipe._listing.file_sets import file_status, read_file

__all__ = ["Files", "LooseFiles", "Status", "file_status", "read_file"]
