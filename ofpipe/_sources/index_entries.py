"""Reads OFRecord records and their index entries into a table of samples, and checks them."""

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.checksums import OF_SEALED
from ofpipe._base.limits import limits
from ofpipe._records import framing, index
from ofpipe._sources.samples import Integers, Samples, Status, indices_of
from ofpipe._storage.interface import FILE_ENDS, Fetched, Storage

Mask = NDArray[np.bool_]


def read_samples(
    storage: Storage, numbers: Integers, spans: Integers, is_indexed: Mask, in_memory: bool
) -> Samples:
    """`spans` are the catalog's. `is_indexed` marks the entries that are for the wanted image.

    A sample that stays in its file is not judged here. If its entry is of no use, it stays open
    without seek points, and the pipeline asks for it again.
    """
    samples = Samples(numbers, storage.files)
    records, entries = spans[:, 0], spans[:, 1]
    for i in indices_of(records[:, 2] > limits.max_record_bytes + framing.LENGTH.size):
        samples.fail(i, framing.too_long(int(records[i, 2]) - framing.LENGTH.size))
        spans[i, :, 2] = 0
    lengths, has_entry = records[:, 2].copy(), entries[:, 2] > 0
    is_read = lengths > 0
    if samples.files and not in_memory:
        in_file = is_indexed & (entries[:, 2] > index.BARE_ENTRY)
        np.copyto(samples.file, records, where=in_file[:, None])
        records[:, 2] *= ~in_file
        is_read &= ~in_file
    fetched = storage.read(spans.reshape(-1, 3))
    samples.buffers.append(fetched.memory)
    samples.seconds["read"] += fetched.seconds
    is_intact = has_entry & (fetched.errors[1::2] == 0) & (fetched.checksums[1::2] == OF_SEALED)
    if is_intact.any():
        _take_entries(samples, fetched, entries[:, 2], lengths, is_intact, is_indexed)
    if is_read.any():
        _take_records(samples, fetched, lengths, is_read, has_entry, is_intact)
    return samples


def _values_at(fetched: Fetched, starts: Integers, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Where there is no room for one, any."""
    count, raw = len(fetched.memory) - dtype.itemsize + 1, np.dtype((np.void, dtype.itemsize))
    everywhere = np.ndarray(count, raw, fetched.memory, strides=(1,))
    return everywhere[np.minimum(starts, count - 1)].view(dtype)


def _take_entries(
    samples: Samples,
    fetched: Fetched,
    entry_sizes: Integers,
    lengths: Integers,
    is_intact: Mask,
    is_indexed: Mask,
) -> None:
    starts = fetched.starts[1::2]
    heads = _values_at(fetched, starts, index.ENTRY_FIELDS)
    samples.checksum[:] = heads["checksum"]
    cut, start, end = heads["feature_start"], heads["image_start"], heads["image_end"]
    # Even under a right checksum an entry may hold anything.
    has_image = is_intact & is_indexed & (cut >= framing.LENGTH.size) & (cut <= start)
    has_image &= (start < end) & (end <= lengths)
    pixels = heads["size"][:, 0].astype(np.uint64) * heads["size"][:, 1]
    has_facts = has_image & (pixels > 0) & (pixels <= min(limits.max_image_pixels, 2**31 - 1))
    has_facts &= (heads["orientation"] >= 1) & (heads["orientation"] <= 8)
    samples.cut[:] = cut * has_image
    samples.image[:, 1], samples.image[:, 2] = start * has_image, (end - start) * has_image
    samples.size[:] = heads["size"] * has_facts[:, None]
    samples.orientation[:] = heads["orientation"] * has_facts
    samples.seek_points[:, 0] = 0
    samples.seek_points[:, 1] = (starts + index.ENTRY.size) * has_facts
    samples.seek_points[:, 2] = (entry_sizes - index.BARE_ENTRY) * has_facts


def _take_records(
    samples: Samples,
    fetched: Fetched,
    lengths: Integers,
    is_read: Mask,
    has_entry: Mask,
    is_intact: Mask,
) -> None:
    starts, errors = fetched.starts[::2], fetched.errors.reshape(-1, 2)
    is_here = is_read & (errors[:, 0] == 0)
    has_image = is_here & (samples.cut > 0)
    samples.data[is_here, 0] = samples.image[has_image, 0] = 0
    samples.data[:, 1], samples.data[:, 2] = starts, lengths
    samples.image[:, 1] += starts * has_image
    stated = _values_at(fetched, starts, np.dtype([("length", "<i8")]))["length"]
    is_right = np.where(
        has_entry,
        is_intact & (fetched.checksums[::2] == samples.checksum),
        stated == lengths - framing.LENGTH.size,
    )
    for i in indices_of(is_read & ~(is_here & is_right)):
        if error := errors[i, 0] or errors[i, 1]:
            samples.status[i] = Status.FILE_ENDS if error == FILE_ENDS else Status.UNREADABLE
            samples.error[i] = error
            if is_here[i]:
                samples.fail(i, f"its index file: {samples.cause(i)}", Status(samples.status[i]))
        elif has_entry[i]:
            samples.status[i] = Status.WRONG_CHECKSUM if is_intact[i] else Status.DAMAGED_ENTRY
        else:
            samples.fail(i, "corrupt: the part has changed since it was opened")
