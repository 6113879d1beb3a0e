"""Reads records for a report, even from parts that a dataset would refuse to open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from ofpipe import _core
from ofpipe._base.errors import DataError, MachineError
from ofpipe._records import framing, index
from ofpipe._records.catalog import Catalog, read_index_table
from ofpipe._records.index import LABEL_KEY
from ofpipe._records.parts import Part
from ofpipe._records.record import FILENAME_KEYS, Record
from ofpipe._sources.in_place import ListedRecord
from ofpipe._sources.ofrecord import OFRecordSource
from ofpipe._storage.streams import stream_of

AnyRecord = Record | ListedRecord
Chunk = Sequence[AnyRecord | DataError]  # an error stands for a record that cannot be read

CHUNK_BYTES = 8 << 20


class IndexState(NamedTuple):
    name: str  # ok, missing, damaged, stale or newer
    part: Part  # without its index, unless that is ok
    fault: DataError | None = None


def index_state(part: Part) -> IndexState:
    bare = replace(part, index_size=None)
    try:
        return IndexState("ok" if read_index_table(part) else "missing", part)
    except index.DamagedIndexError as damage:
        fault = DataError(f"its index is damaged ({damage}); {index.REBUILD}", part=part.name)
        return IndexState("damaged", bare, fault)
    except DataError as error:
        name = "newer" if isinstance(error, index.NewerIndexError) else "stale"
        return IndexState(name, bare, error)


def salvaged_chunks(state: IndexState, engine: _core.Engine | None) -> Iterator[Chunk | DataError]:
    """Yields a part's index fault, all its readable records, and then what stops the reading."""
    if state.fault:
        yield state.fault
    part, broken = state.part, None
    try:
        source = OFRecordSource(Catalog([part]), engine)
    except MachineError:
        raise
    except DataError as error:
        if not error.record:
            yield error
            return
        # Nothing can be found after a break in the framing, but what lies before it can.
        broken = error
        with stream_of(part.files[0]) as file:
            size = sum(islice(framing.scan(file, part.size, part.name), error.record))
        source = OFRecordSource(Catalog([replace(part, size=size)]), engine)
    yield from source.read_chunks(chunk_bytes=CHUNK_BYTES)
    if broken:
        yield broken


def values_under(record: AnyRecord, *keys: str) -> Iterator[tuple[str | None, list[Any]]]:
    """Yields the kind and the values of each of these features that the record has."""
    present = record.keys()
    return (record.values(key) for key in keys if key in present)


def first_text(record: AnyRecord, *keys: str) -> str | None:
    for kind, values in values_under(record, *keys):
        if kind == "bytes_list" and values and values[0]:
            return str(values[0].decode(errors="surrogateescape"))
    return None


def filename_of(record: AnyRecord) -> str | None:
    return first_text(record, *FILENAME_KEYS)


def label_of(record: AnyRecord) -> int | None:
    for kind, values in values_under(record, LABEL_KEY, f"image/{LABEL_KEY}"):
        if kind in ("int32_list", "int64_list") and len(values) == 1:
            return int(values[0])
    return None


def class_name(record: AnyRecord, label: int | None, classes: Sequence[str] | None) -> str | None:
    if classes and label is not None and 0 <= label < len(classes):
        return classes[label]
    return first_text(record, "class/synset", "class/text")
