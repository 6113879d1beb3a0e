"""OFRecordReader: an endless stream of batches of records."""

import os
import re
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import get_worker_info

from ofpipe._base import checks, ranks
from ofpipe._base.errors import DataError, FailedTries, MachineError
from ofpipe._base.threads import Workers
from ofpipe._records.parts import Location, Part, find_parts
from ofpipe._sources.dataset import open_source
from ofpipe._sources.held_records import HeldRecords, Indexes
from ofpipe._sources.index_folder import IndexDir, chosen_folder
from ofpipe._sources.ofrecord import OFRecordSource
from ofpipe.nn import _arguments
from ofpipe.nn._ahead import Upcoming, circumstances, result_of
from ofpipe.nn._module import never_compiled
from ofpipe.nn._random import RandomModule
from ofpipe.nn._record_batch import RecordBatch
from ofpipe.nn._resources import Threads, Transient
from ofpipe.nn._stream import UNKNOWN, EndlessOrder, Run, ShuffleBuffer, share, unread_after


class _Opened(NamedTuple):
    source: OFRecordSource
    indexes: Indexes
    order: EndlessOrder
    workers: Workers  # one reads a batch or decodes it, while the other decodes the one before
    ahead: dict[Hashable, Upcoming]  # the next batch, by its settings and position


class OFRecordReader(RandomModule):
    """Each call returns the next `batch_size` records of this rank's parts, without end.

    Args:
        ofrecord_dir: The folder of the parts. They are opened at the first call.
        batch_size: Per rank.
        data_part_num: Parts 0 to `data_part_num - 1` are read.
        part_name_prefix: A part's name is this and its number.
        part_name_suffix_length: The number's digits; 5 for what `ofpipe convert` writes.
        random_shuffle: Mixes records through a buffer of `shuffle_buffer_size`.
        shuffle_after_epoch: Reorders whole parts for each epoch after the first.
        random_seed: For the buffer. -1 or None draws one from torch's generator. The ranks
            then take rank 0's at their first call, so all of them must make that call.
        device: Has no effect, since records stay in host memory.
        rank, world_size: By default torch.distributed's.
        num_threads: By default this rank's share of the CPUs.
        index_dir: Where the decoders store the index of parts that have none, as for ImageLoader.
        placement, sbp: Must be None, since there are no global tensors.
        name: Has no effect.

    Example:
        reader = ofpipe.nn.OFRecordReader("data/", batch_size=8, part_name_suffix_length=5)
        records = reader()
    """

    _newest_version = 2
    # The pickles of earlier releases lack these.
    _index_dir: IndexDir = None
    _earlier: tuple[Run, ...] = ()  # on other numbers of readers
    _began_in = 0  # the process that read the first batch, unless a state has been loaded since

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
        self._threads = Threads(num_threads)
        chosen_folder(index_dir)  # checks it
        self._index_dir = index_dir
        self._opened: Transient[_Opened] = Transient()
        self._buffer: Transient[ShuffleBuffer] = Transient()
        self._read_with = 0, 0  # the readers and the bytes of data behind the position, if known

    @never_compiled
    def forward(self) -> RecordBatch:
        rank, readers = self._place()
        if readers != self._read_with[0]:
            self._settle(readers)
        where = rank, readers, self._threads.count()
        try:
            opened = self._opened.get(where, lambda: self._open(rank, readers))
        except DataError as error:  # the next call meets it again
            self._failed_tries.add(error)
            raise
        key, start = self._key_here(), self._position
        settings = (
            key,
            self.batch_size,
            self.random_shuffle,
            self.shuffle_buffer_size,
            circumstances(),
        )
        own = opened.ahead.pop((settings, start), None)
        opened.ahead.clear()
        self._position = start + self.batch_size
        try:
            with self._failed_tries:
                held = result_of(own.records) if own else None
                if held is None:
                    own, held = None, self._reading(opened, key, start)()
        except (MachineError, MemoryError, RuntimeError):
            self._position = start  # the records may well be good, so the next call tries again
            raise
        following = None
        if self._threads.count():
            following = Upcoming(opened.workers, self._reading(opened, key, self._position))
            opened.ahead[settings, self._position] = following
        return RecordBatch(held, own, following)

    @cached_property
    def _failed_tries(self) -> FailedTries:
        return FailedTries()

    def _reading(self, opened: _Opened, key: int, start: int) -> Callable[[], HeldRecords]:
        positions = np.arange(start, start + self.batch_size, dtype=np.int64)
        if self.random_shuffle:
            size = self.shuffle_buffer_size
            buffer = self._buffer.get((size, key), lambda: ShuffleBuffer(size, key))
            positions = buffer.take(positions)
        return partial(
            HeldRecords.read, opened.source, opened.indexes, opened.order.records_at(positions)
        )

    def _place(self) -> tuple[int, int]:
        """This reader's number, and how many there are: one per rank and DataLoader worker."""
        rank, world_size = ranks.rank_and_world_size(*self._given_ranks)
        if worker := get_worker_info():
            return rank * worker.num_workers + worker.id, world_size * worker.num_workers
        return rank, world_size

    def _settle(self, readers: int) -> None:
        """Comes at the first call, and whenever the number of readers has changed."""
        before, is_worker = self._read_with[0], get_worker_info() is not None
        # A look at the data before the ranks or workers have started uses none of it up.
        if self._began_in and (is_worker or (before, self._began_in) == (1, os.getpid())):
            self._position, self._earlier = 0, ()
        if self._position and before:
            is_known = before == 1 or not self.random_shuffle or self._had_one_key(readers)
            keys = int(self._unseeded) if is_known else UNKNOWN
            self._earlier += (Run(before, self._position, self._key, keys),)
            self._position, self._unseeded = 0, False
        elif not self._position and not self._earlier:
            self._began_in = os.getpid()
            if self._unseeded and readers > 1 and not is_worker:
                self._share_key()
        self._read_with = readers, self._read_with[1]

    def _is_the_group(self) -> bool:
        return not get_worker_info() and ranks.is_place_in_group(*self._place())

    def _had_one_key(self, readers: int) -> bool:
        """Tells whether the earlier ranks had this key too, which only their states can show."""
        if readers == 1 or not self._is_the_group():
            return not self.has_seed
        dist.all_gather_object(keys := [0] * readers, self._key)
        if self.has_seed and len({*keys}) > 1:
            raise ValueError(
                f"the states are from {self._read_with[0]} ranks that differ in their random_seed, "
                f"so {readers} ranks cannot tell what their buffers held: keep the number of "
                "ranks, or start a new epoch by loading the checkpoint without the reader's "
                "_extra_state, with strict=False. One random_seed for all ranks, or none, resumes "
                "on any number"
            )
        return len({*keys}) == 1

    def _share_key(self) -> None:
        """With one key, any rank's state tells what the buffers of all ranks hold."""
        if self._is_the_group():
            self._key = ranks.first_ranks(self._key)
        else:  # there is no way to ask the others
            self._key, self._unseeded = 0, False

    def _open(self, rank: int, readers: int) -> _Opened:
        parts = [part for part in self._find_parts() if part.size]
        self._note_size(sum(part.size for part in parts))
        if not parts:
            others = ", as are all others" if self.data_part_num > 1 else ""
            cause = f"no records: {self._part_name(0)} is empty{others}"
            raise DataError(cause, part=self.ofrecord_dir)
        if len(parts) >= readers and not (self.shuffle_after_epoch or self._earlier):
            # The other readers' parts need no scan.
            parts, rank, readers = parts[share(len(parts), rank, readers)], 0, 1
        engine = self._threads.runtime().engine
        source = open_source([part.url for part in parts], None, engine)
        if len(source) < readers:
            cause = f"{len(source)} records are too few to split over {readers} ranks or workers"
            raise DataError(cause, part=self.ofrecord_dir)
        counts = np.diff(source.first_samples).tolist()
        unread = unread_after(self._earlier, counts, self.shuffle_after_epoch, self._buffer_size())
        order = EndlessOrder(counts, self.shuffle_after_epoch, rank, readers, unread)
        indexes = Indexes(source, engine, chosen_folder(self._index_dir))
        return _Opened(source, indexes, order, Workers(2), {})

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
        """Raises only at a call, since a model that holds its reader must load without the data."""
        readers, saved = self._read_with
        if (self._position or self._earlier) and saved not in (0, data_bytes):
            raise ValueError(
                f"the reader's position is in {saved:,} bytes of data, but its parts have "
                f"{data_bytes:,}: keep ofrecord_dir and data_part_num, or start on the new data by "
                "loading the checkpoint without the reader's _extra_state, with strict=False"
            )
        self._read_with = readers, data_bytes

    def _buffer_size(self) -> int:
        return self.shuffle_buffer_size if self.random_shuffle else 0

    def get_extra_state(self) -> torch.Tensor:
        state = super().get_extra_state()
        state[0] = 2 if self._earlier else 1
        return state

    def _settings(self) -> list[int]:
        shuffling = self._buffer_size(), int(self.shuffle_after_epoch)
        return [*shuffling, *self._read_with, *chain(*self._earlier)]

    def _has_length(self, state: list[int]) -> bool:
        return len(state) >= 8 and len(state) % len(Run._fields) == 0

    def _take_settings(self, state: list[int]) -> None:
        def described(settings: list[Any]) -> str:
            buffer = f"shuffle_buffer_size={settings[0]}" if settings[0] else "random_shuffle=False"
            return f"{buffer} and shuffle_after_epoch={bool(settings[1])}"

        _, key, _, position, *saved = state
        if saved[:2] != self._settings()[:2]:
            raise ValueError(
                f"the state is from a reader with {described(saved)}, "
                f"but this one has {described(self._settings())}"
            )
        began_with = state[8] if len(state) > 8 else saved[2]  # one reader has left its key to all
        if self.has_seed and key != self._key and position and min(began_with, saved[2]) > 1:
            raise ValueError(
                "the state is from a reader with another random_seed, so it may be another rank's "
                "and hold other records in its buffer: load each rank's own state, or leave "
                "random_seed out if all ranks had the same"
            )
        self._earlier = tuple(Run(*state[i : i + 4]) for i in range(8, len(state), 4))
        self._read_with, self._began_in, self._opened = (saved[2], saved[3]), 0, Transient()
