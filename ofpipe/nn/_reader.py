"""Defines OFRecordReader, an endless stream of batches of records."""

import os
import re
import sys
from collections.abc import Callable, Hashable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import get_worker_info

from ofpipe._base import checks, ranks
from ofpipe._base.errors import DataError, MachineError
from ofpipe._base.threads import Workers
from ofpipe._records.parts import Location, Part, find_parts
from ofpipe._sources.dataset import open_source
from ofpipe._sources.held_records import HeldRecords, Indexes
from ofpipe._sources.index_folder import IndexDir, chosen_folder
from ofpipe._sources.ofrecord import OFRecordSource
from ofpipe.nn import _arguments
from ofpipe.nn._ahead import UpcomingBatch, global_settings, result_of
from ofpipe.nn._module import never_compiled
from ofpipe.nn._random import RandomModule, local_key
from ofpipe.nn._record_batch import RecordBatch
from ofpipe.nn._resources import ThreadedModule
from ofpipe.nn._stream import (
    UNKNOWN_KEYS,
    EndlessOrder,
    ReaderPhase,
    ShuffleBuffer,
    share,
    unread_after,
)


class _OpenParts(NamedTuple):
    source: OFRecordSource
    indexes: Indexes
    order: EndlessOrder
    workers: Workers  # one reads a batch or decodes it, while the other decodes the one before
    ahead: dict[Hashable, UpcomingBatch]  # the next batch, by its settings and position


class OFRecordReader(RandomModule, ThreadedModule):
    """Returns the next `batch_size` records of this rank's parts at each call, without end.

    `placement` and `sbp` must be None, since there are no global tensors. `device` and `name` have
    no effect. `rank`, `world_size`, `num_threads` and `index_dir` are `ImageLoader`'s.

    Args:
        ofrecord_dir: Names the folder of the parts, which are opened at the first call.
        data_part_num: Says how many parts are read, from number 0 on.
        part_name_prefix: Comes before the number in a part's name.
        part_name_suffix_length: Counts the number's digits. `ofpipe convert` writes 5.
        random_shuffle: Mixes records through a buffer of `shuffle_buffer_size`.
        shuffle_after_epoch: Reorders whole parts for each epoch after the first.
        random_seed: Fixes the buffer's draws. -1 or None draws a seed from torch's generator. The
            ranks then take rank 0's at their first call, so all of them must make that call.

    Example:
        reader = ofpipe.nn.OFRecordReader("data/", batch_size=8, part_name_suffix_length=5)
        records = reader()
    """

    _earlier_phases: tuple[ReaderPhase, ...] = ()
    _first_process = 0  # the id of the one that read first, or 0 if a state was loaded since

    def __init__(
        self,
        ofrecord_dir: Location,
        batch_size: int = 1,
        data_part_num: int = 1,
        part_name_prefix: str = "part-",
        part_name_suffix_length: int = -1,
        random_shuffle: bool = False,
        shuffle_buffer_size: int = 1024,
        shuffle_after_epoch: bool = False,
        random_seed: int | None = -1,
        device: torch.device | str | None = None,
        placement: None = None,
        sbp: None = None,
        name: str | None = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        num_threads: int | None = None,
        index_dir: IndexDir = None,
    ) -> None:
        _arguments.refuse_placement(placement, sbp)
        _arguments.ignore_name(name)
        seed = _arguments.optional_seed("random_seed", random_seed)
        seed = None if seed == -1 else seed
        random_shuffle = checks.flag("random_shuffle", random_shuffle)
        # A reader that draws nothing leaves torch's generator alone.
        super().__init__("reader", seed if random_shuffle else 0)
        self.seed, self.has_seed = -1 if seed is None else seed, seed is not None
        self.ofrecord_dir = os.fspath(ofrecord_dir)
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        self.data_part_num = checks.integer("data_part_num", data_part_num, 1)
        self.part_name_prefix = part_name_prefix
        self.part_name_suffix_length = checks.integer(
            "part_name_suffix_length", part_name_suffix_length
        )
        self.random_shuffle = random_shuffle
        self.shuffle_buffer_size = checks.integer(
            "shuffle_buffer_size", shuffle_buffer_size, 1 if random_shuffle else None
        )
        self.shuffle_after_epoch = checks.flag("shuffle_after_epoch", shuffle_after_epoch)
        self.device = torch.device(device or "cpu")
        self._given_ranks = rank, world_size
        ranks.rank_and_world_size(rank, world_size)
        self._set_num_threads(num_threads)
        chosen_folder(index_dir)  # checks it
        self._index_dir = index_dir
        self._read_with = 0, 0  # the readers and the bytes of data behind the position, if known

    @never_compiled
    def forward(self) -> RecordBatch:
        """Returns the next records, as a sequence of dicts."""
        rank, readers = self._rank_among_readers()
        if readers != self._read_with[0]:
            self._start_phase(readers)
        threads, failed_tries = self._pool_size(), self._failed_tries()
        setup = rank, readers, threads, self._earlier_phases
        try:
            parts = self._resource("parts", partial(self._open, rank, readers), setup)
        except DataError as error:  # the next call meets it again
            failed_tries.add(error)
            raise
        key, start = local_key(self._key, self._unseeded), self._position
        settings = key, self.batch_size, self._buffer_size(), global_settings()
        own = parts.ahead.pop((settings, start), None)
        parts.ahead.clear()
        self._position = start + self.batch_size
        try:
            with failed_tries:
                held = result_of(own.records) if own else None
                if held is None:
                    own, held = None, self._plan_read(parts, key, start)()
        except (MachineError, MemoryError, RuntimeError):
            self._position = start  # the records may well be good, so the next call tries again
            raise
        following = None
        if threads:
            following = UpcomingBatch(parts.workers, self._plan_read(parts, key, self._position))
            parts.ahead[settings, self._position] = following
        return RecordBatch(held, own, following)

    def _plan_read(self, parts: _OpenParts, key: int, start: int) -> Callable[[], HeldRecords]:
        """Chooses the records of the batch at `start`, and returns a function that reads them."""
        positions = np.arange(start, start + self.batch_size, dtype=np.int64)
        if size := self._buffer_size():
            buffer = self._resource("shuffle", partial(ShuffleBuffer, size, key), (size, key))
            positions = buffer.take(positions)
        numbers = parts.order.records_at(positions)
        return partial(HeldRecords.read, parts.source, parts.indexes, numbers)

    def _rank_among_readers(self) -> tuple[int, int]:
        """Returns this reader's number and the count of all: one per rank and DataLoader worker."""
        rank, world_size = ranks.rank_and_world_size(*self._given_ranks)
        if worker := get_worker_info():
            return rank * worker.num_workers + worker.id, world_size * worker.num_workers
        return rank, world_size

    def _start_phase(self, readers: int) -> None:
        """Prepares for the first call, or for the first after the number of readers has changed."""
        before, is_worker = self._read_with[0], get_worker_info() is not None
        # A look at the data before the ranks or workers have started uses none of it up.
        if self._first_process and (is_worker or (before, self._first_process) == (1, os.getpid())):
            self._position, self._earlier_phases = 0, ()
        if self._position and before:
            is_known = before == 1 or not self.random_shuffle or self._had_one_key(readers)
            keys = int(self._unseeded) if is_known else UNKNOWN_KEYS
            self._earlier_phases += ((before, self._position, self._key, keys),)
            self._position, self._unseeded = 0, False
        elif not self._position and not self._earlier_phases:
            self._first_process = os.getpid()
            # With one key, any rank's state tells what the buffers of all ranks hold.
            if self._unseeded and readers > 1 and not is_worker:
                if self._can_ask_ranks():
                    self._key = ranks.first_ranks(self._key)
                else:
                    self._key, self._unseeded = 0, False
        self._read_with = readers, self._read_with[1]

    def _can_ask_ranks(self) -> bool:
        return not get_worker_info() and ranks.is_in_group(*self._rank_among_readers())

    def _had_one_key(self, readers: int) -> bool:
        """Tells whether the earlier ranks had this key too, which only their states can show."""
        if readers == 1 or not self._can_ask_ranks():
            return not self.has_seed
        keys = [0] * readers
        dist.all_gather_object(keys, self._key)
        if self.has_seed and len({*keys}) > 1:
            raise ValueError(
                f"the states are from {self._read_with[0]} ranks that differ in their random_seed, "
                f"so {readers} ranks cannot tell what their buffers held: keep the number of "
                "ranks, or start a new epoch by loading the checkpoint without the reader's "
                "_extra_state, with strict=False. One random_seed for all ranks, or none, resumes "
                "on any number"
            )
        return len({*keys}) == 1

    def _open(self, rank: int, readers: int) -> _OpenParts:
        parts = [part for part in self._find_parts() if part.size]
        self._note_size(sum(part.size for part in parts))
        if not parts:
            others = ", as are all others" if self.data_part_num > 1 else ""
            cause = f"no records: {self._part_name(0)} is empty{others}"
            raise DataError(cause, part=self.ofrecord_dir)
        reorder, phases = self.shuffle_after_epoch, self._earlier_phases
        if len(parts) >= readers and not (reorder or phases):
            # The other readers' parts need no scan.
            parts, rank, readers = parts[share(len(parts), rank, readers)], 0, 1
        engine = self._shared_runtime().engine
        source = open_source([part.url for part in parts], None, engine)
        if len(source) < readers:
            cause = f"{len(source)} records are too few to split over {readers} ranks or workers"
            raise DataError(cause, part=self.ofrecord_dir)
        counts = np.diff(source.first_samples).tolist()
        unread = unread_after(phases, counts, reorder, self._buffer_size())
        order = EndlessOrder(counts, reorder, rank, readers, unread)
        indexes = Indexes(source, engine, chosen_folder(self._index_dir))
        return _OpenParts(source, indexes, order, Workers(2), {})

    def _part_name(self, number: int) -> str:
        return f"{self.part_name_prefix}{str(number).zfill(self.part_name_suffix_length)}"

    def _find_parts(self) -> list[Part]:
        names = map(self._part_name, range(self.data_part_num))
        folder, *query = re.split(r"(?=\?\w+=)", self.ofrecord_dir, maxsplit=1)  # a signed URL's
        try:
            return find_parts([os.path.join(folder, name) + "".join(query) for name in names])
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{error}; check data_part_num={self.data_part_num}, "
                f"part_name_prefix={self.part_name_prefix!r:.80} and "
                f"part_name_suffix_length={self.part_name_suffix_length} (5 for part-00000)"
            ) from None

    def _note_size(self, data_bytes: int) -> None:
        """Checks the size against the state's, which loading cannot do without the data."""
        readers, saved = self._read_with
        if (self._position or self._earlier_phases) and saved not in (0, data_bytes):
            raise ValueError(
                f"the reader's position is in {saved:,} bytes of data, but its parts have "
                f"{data_bytes:,}: keep ofrecord_dir and data_part_num, or start on the new data by "
                "loading the checkpoint without the reader's _extra_state, with strict=False"
            )
        self._read_with = readers, data_bytes

    def _buffer_size(self) -> int:
        return self.shuffle_buffer_size if self.random_shuffle else 0

    def get_extra_state(self) -> torch.Tensor:
        """Returns the position and all that gives it its meaning, which `state_dict` stores."""
        numbers = [2 if self._earlier_phases else 1, self._key, self._unseeded, self._position]
        numbers += [self._buffer_size(), self.shuffle_after_epoch, *self._read_with]
        return torch.tensor([*numbers, *chain(*self._earlier_phases)], device="cpu")

    def set_extra_state(self, state: Any) -> None:
        """Restores the position for `load_state_dict`, or raises if the settings differ."""
        numbers = self._checked_state(state, 2, range(8, sys.maxsize, 4))
        _, key, unseeded, position, buffer_size, reorder, readers, data_bytes = numbers[:8]
        phases = tuple(tuple(numbers[i : i + 4]) for i in range(8, len(numbers), 4))
        shuffling = self._buffer_size(), self.shuffle_after_epoch
        if (buffer_size, reorder) != shuffling:
            raise ValueError(
                f"the state is from a reader with {_describe_shuffling(buffer_size, reorder)}, "
                f"but this one has {_describe_shuffling(*shuffling)}"
            )
        first_readers = phases[0][0] if phases else readers  # a single one leaves its key to all
        if self.has_seed and key != self._key and position and min(first_readers, readers) > 1:
            raise ValueError(
                "the state is from a reader with another random_seed, so it may be another rank's "
                "and hold other records in its buffer: load each rank's own state, or leave "
                "random_seed out if all ranks had the same"
            )
        self._key, self._unseeded, self._position = key, bool(unseeded), position
        self._read_with, self._first_process = (readers, data_bytes), 0
        self._earlier_phases = phases
        if self._resource_cache:  # opening the parts again checks their size
            self._resource_cache.pop("parts", None)


def _describe_shuffling(buffer_size: int, reorder: int) -> str:
    buffer = f"shuffle_buffer_size={buffer_size}" if buffer_size else "random_shuffle=False"
    return f"{buffer} and shuffle_after_epoch={bool(reorder)}"
