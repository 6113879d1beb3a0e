"""Opens what a conversion reads: all that loads in place, and Parquet, TFRecord and mappings."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

from ofpipe._convert.mappings import MappingRows, undecoded
from ofpipe._convert.tfrecord import TFRecords
from ofpipe._listing import kinds
from ofpipe._listing.listing import settled
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.opening import read_manifest
from ofpipe._listing.options import ListingOptions


@contextmanager
def opened(source: Any, options: ListingOptions) -> Iterator[Manifest]:
    """Takes a path or pattern, several of those, or mappings."""
    rows, classes = undecoded([source] if isinstance(source, str | os.PathLike) else source)
    rest = iter(rows)
    if not (first := list(islice(rest, 1))):
        raise ValueError("the source is empty: it must name a path, or give mappings")
    if isinstance(first[0], str | os.PathLike):
        yield read_manifest([*map(os.fspath, chain(first, rest))], options, list_rows)
        return
    with closing(MappingRows(classes, options)) as mappings:
        yield settled(mappings.take(chain(first, rest)), options, None)


def list_rows(source: kinds.Source, options: ListingOptions) -> Manifest:
    if source.kind == kinds.TFRECORD:
        records = TFRecords(source.paths, options)
        return Manifest(source.kind, records.names, records)
    from ofpipe._convert.parquet import ParquetRows  # pyarrow is an extra

    return ParquetRows(source.paths, options).manifest()
