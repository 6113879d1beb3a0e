"""What the index knows of many records' images, in arrays: there is no object per record."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ofpipe._base.limits import limits
from ofpipe._records import index
from ofpipe._records.catalog import Catalog, Integers
from ofpipe._records.framing import LENGTH
from ofpipe._storage.local import NativeStorage

RECORD_BYTES = 2  # the column of `table`


@dataclass(frozen=True)
class StoredImages:
    """A row per record. One that needs a closer look has zeros in `table`, and one pixel."""

    table: Integers  # the columns of StoredImage in ofpipe/_core/bindings/decoding.cpp
    entries: NDArray[np.uint8]  # the seek points lie in these
    sizes: NDArray[np.int32]  # rows of (width, height)
    orientations: NDArray[np.int32]
    labels: Integers


def find_stored_images(
    catalog: Catalog, storage: NativeStorage, numbers: Integers, image_key: str, with_label: bool
) -> StoredImages:
    """Reads the records' entries, not the records. Faults are left for RecordReader to name."""
    records, entries = catalog.spans(numbers).transpose(1, 0, 2)
    is_plain = catalog.parts_indexed_for(image_key)[records[:, 0] >> 1]
    is_plain &= records[:, 2] - LENGTH.size <= limits.max_record_bytes
    entries[:, 2] *= is_plain
    memory, starts, results = storage.read(entries, spare=index.ENTRY.size)
    heads = sliding_window_view(memory, index.ENTRY.size)[starts].view(index.ENTRY_FIELDS)[:, 0]

    start, end = heads["image_start"].astype(np.int64), heads["image_end"]
    points_size = entries[:, 2] - index.ENTRY.size - index.ENTRY_CHECKSUM.size
    pixels = heads["size"][:, 0].astype(np.uint64) * heads["size"][:, 1]
    is_plain &= (results[:, 0] == 0) & (results[:, 1] == index.SOUND_ENTRY) & (points_size > 0)
    is_plain &= (start < end) & (end <= records[:, 2])
    is_plain &= (pixels > 0) & (pixels <= min(limits.max_image_pixels, 2**31 - 1))
    is_plain &= (heads["orientation"] >= 1) & (heads["orientation"] <= 8)
    if with_label:
        is_plain &= (heads["label_kind"] >= 1) & (heads["label_kind"] < len(index.LABEL_KINDS))

    places = heads["checksum"], start, end - start, starts + index.ENTRY.size, points_size
    table = np.ascontiguousarray(np.column_stack([records, *places]))
    sizes, orientations = heads["size"].astype(np.int32), heads["orientation"].astype(np.int32)
    unusual = np.flatnonzero(~is_plain)
    table[unusual], sizes[unusual], orientations[unusual] = 0, 1, 1
    return StoredImages(
        table,
        memory,
        sizes,
        orientations,
        heads["label"].astype(np.int64),
    )
