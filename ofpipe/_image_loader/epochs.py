"""Wires a loader's settings to its data, and begins its epochs."""

import threading
from functools import cache, partial
from typing import Any

from ofpipe._augment.mixes import MixRules
from ofpipe._augment.schedule import PositionRange, ProgramCache
from ofpipe._augment.step import Step
from ofpipe._backends.table import Chain
from ofpipe._base.errors import DataError, warn
from ofpipe._base.ranks import (
    announce_seed,
    first_ranks,
    group_is_up,
    is_place_in_group,
    random_seed,
    rank_and_world_size,
)
from ofpipe._base.threads import PerProcess, Workers
from ofpipe._image_loader.advice import check_data
from ofpipe._image_loader.batch_settings import BatchSettings, class_count
from ofpipe._image_loader.bucketing import BucketSampling
from ofpipe._image_loader.groups import GroupMaker
from ofpipe._image_loader.layout import FieldSettings, Layout
from ofpipe._image_loader.position import Position
from ofpipe._image_loader.progress import Progress
from ofpipe._image_loader.reading import choose_reading
from ofpipe._image_loader.samplers import SamplerSampling
from ofpipe._image_loader.sampling import Blocks, Sampling
from ofpipe._image_loader.settings import EpochSettings, ImageSettings, OrderSettings
from ofpipe._image_loader.skipping import SkipList
from ofpipe._image_loader.stats import LoaderStats
from ofpipe._image_loader.views import check_followable, doubts_about, outline_of
from ofpipe._pipeline.fields import Field
from ofpipe._pipeline.mixing import Mixing
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import Spec
from ofpipe._plan.draws import derive_key
from ofpipe._plan.split import Split
from ofpipe._sources.index_folder import IndexDir
from ofpipe._sources.kinds import Request, open_source


class Epochs:
    def __init__(
        self,
        data: Any,
        storage_options: dict[str, Any] | None,
        index_dir: IndexDir,
        classes: Any,
        settings: EpochSettings,
        order: OrderSettings,
        images: ImageSettings,
        fields: FieldSettings,
        batches: BatchSettings,
        runtime: Runtime,
    ) -> None:
        self.settings, self.images, self._fields, self.runtime = settings, images, fields, runtime
        self._rank, self.world_size = rank_and_world_size(settings.rank, settings.world_size)
        self.stats = LoaderStats()
        check_data(data)
        opening = runtime.engine, storage_options, index_dir, classes, fields.has_labels
        request = Request(fields.image_key, *opening, "category_id" in fields.keys)
        self.source = source = open_source(data, request)
        if len(source) == 0:
            raise DataError("the dataset is empty: it has no records", part=source.name)
        blocks = Blocks(source.first_samples, order.block_size, order.mixed_blocks)
        self.sampling = self._new_sampling(blocks, order)
        self.split = self._new_split()
        self._check_length()
        self._columns, self._fields = fields.columns(source), fields.with_formats(source)
        self._reading = choose_reading(source, self.sampling, blocks, order.repeats)
        self._batches, self._warned = batches, set[str]()
        self._check_mix()
        self._check_steps()
        if runtime.device.is_settled:
            self.chain()
        self.prefetchers = Workers(settings.prefetch)
        self.skipped = SkipList(settings.max_skipped, len(source))
        self.lock = PerProcess(_new_lock)  # for iterations in several threads
        self._has_announced = False
        self._follows_group = settings.rank is None and settings.world_size is None
        self.position = Position(Progress(settings.seed or 0))
        self._unshared_seed: int | None = None  # this process's draw, until the ranks agree
        if self._draws_seed() and (self._follows_group or self.world_size == 1):
            self._unshared_seed = random_seed()
            self.progress.seed = self._unshared_seed if self.world_size == 1 else 0
            self._share_seed()

    @property
    def progress(self) -> Progress:
        return self.position.progress

    def follow_ranks(self) -> None:
        """Takes this rank's share, since a trainer may start the ranks after the loader."""
        if not self._follows_group:
            return
        found = rank_and_world_size()
        if found[1] == 1 or found == (self._rank, self.world_size):
            return
        if isinstance(self.sampling, SamplerSampling):
            self.sampling.set_ranks(*found)
        self._rank, self.world_size = found
        self.split = self._new_split()
        if self._unshared_seed is not None:
            self.progress.seed = 0  # which the ranks have in common until they can ask each other
        self._check_length()

    def _share_seed(self) -> None:
        is_shared = self._follows_group and self.world_size > 1
        if is_shared and self._unshared_seed is not None and group_is_up():
            self.progress.seed, self._unshared_seed = first_ranks(self._unshared_seed), None

    def resume(self, progress: Progress) -> None:
        self.position.choose(progress)
        self._unshared_seed = None

    def _new_sampling(self, blocks: Blocks, order: OrderSettings) -> Sampling | SamplerSampling:
        if order.sampler is not None:
            if self.images.buckets:
                raise ValueError("a sampler decides the order alone: drop buckets, or the sampler")
            return SamplerSampling(len(self.source), order.sampler, self._rank, self.world_size)
        if self.images.buckets:
            settings = self.settings, self.images, self.source, self.runtime
            return BucketSampling(blocks, order, *settings)
        return Sampling(blocks, order, self.settings.train)

    def _new_split(self) -> Split:
        settings = self.settings
        ranks = (0, 1) if self.sampling.is_per_rank else (self._rank, self.world_size)
        return Split(settings.batch_size, *ranks, settings.train, settings.drop_last)

    def step_count(self, seed: int, epoch: int) -> int:
        if self.images.buckets and (batches := self.sampling.order(seed, epoch, 1).batches):
            return len(self.split.own_batches(batches)[1])
        return self.split.step_count(len(self.sampling))

    def _check_length(self) -> None:
        split = self.split
        if self.settings.train and self.step_count(0, 0) == 0:
            raise ValueError(
                f"an epoch would have no batch: {len(self.sampling)} samples, "
                f"batch_size={split.batch_size}, world_size={split.world_size}, "
                f"drop_last={split.drop_last}"
            )

    def _check_mix(self) -> None:
        if self._batches.mix is None:
            return
        if self.images.views is not None:
            raise ValueError(
                "mix needs one image of each sample: drop views, or use batch_transform"
            )
        if targets := self._fields.targets:
            raise ValueError(f"{targets[0]!r:.200} cannot follow mix: drop one of them")
        if not self._columns:
            raise ValueError("mix takes its labels from the first of fields, but there is none")
        if mix := self._batches.mix_step():
            class_count(mix[1], self._columns[0])

    def _check_steps(self) -> None:
        """Warns once of each doubt. Steps are read anew for each epoch, so that changes count."""
        doubts: list[str] = []
        for target in self._fields.targets:
            if target.upright and not self.images.apply_exif_orientation:
                raise ValueError(f"{target!r:.200} needs apply_exif_orientation=True")
        for view in self.images.all_views:
            for target in self._fields.targets:
                check_followable(view, target)
            doubts += doubts_about(view)
        if name := self._batches.mix_in_python():
            doubts.append(
                f"mix runs {name} in Python, which is slow, because ofpipe has no kernel for it. "
                "It gets the images and the labels, and loader.stats shows its cost"
            )
        for doubt in doubts:
            if doubt not in self._warned:
                self._warned.add(doubt)
                warn(doubt)

    def chain(self) -> Chain:
        """Gives the back ends, less a first one that cannot serve the present settings."""
        images, first = self.images, self.runtime.chain.backends[0]
        steps = [step.name for view in images.all_views for step in outline_of(view).callables]
        if any(view.transform for view in images.all_views):
            steps.append("transform")
        pixel_format = images.normalization.pixel_format()
        if objection := first.objection(pixel_format, images.resampling, steps):
            self.runtime.pass_over(first, objection)
        self.stats.backend_advice = self.runtime.chain.backends[0].advice
        return self.runtime.chain

    def _draws_seed(self) -> bool:
        """Plain evaluation draws nothing, so one rank can build its loader without the others."""
        is_random = self.sampling.is_random or self._batches.mix is not None
        is_random |= self.images.is_random(self.settings.train)
        return is_random and self.settings.seed is None

    def prepare_iteration(self) -> None:
        self.follow_ranks()
        self.position.prepare(draws_anew=self.world_size == 1)
        self._share_seed()

    def check_seed(self, progress: Progress) -> None:
        """Raises if another rank shuffles the same samples otherwise, as with `seed + rank`."""
        if self.settings.seed is None or self.world_size == 1 or not self.sampling.needs_one_seed:
            return
        if not is_place_in_group(self._rank, self.world_size):
            return
        name = f"{len(self.source)} {self.sampling.describe(progress.epoch_seed, progress.epoch)}"
        others, is_early = announce_seed(name, progress.seed), not self._has_announced
        self._has_announced = True
        if others and not is_early:  # at first, this rank may be ahead of the others
            raise ValueError(
                f"this rank has the seed {progress.seed}, and another has {others[0]}, so some "
                "samples would come twice and others never: pass the same seed on all ranks, or "
                "none. Each sample gets its own crop anyway"
            )

    def begin(self) -> tuple[Progress, GroupMaker]:
        progress, images, fields = self.position.claim(), self.images, self._fields
        if progress.position == 0:
            progress.ranks = self.world_size
        order = self.sampling.order(progress.epoch_seed, progress.epoch, progress.ranks)
        # Positions are shared out among the ranks, unless each has a sampler of its own.
        rank = self._rank if self.sampling.is_per_rank else 0
        key = derive_key(progress.epoch_seed, "crops", progress.epoch, rank)
        self._check_steps()
        self.chain()
        # The positions of one bucket are scattered, so nothing is drawn ahead for them.
        course = PositionRange(self.split.world_size, 0 if order.batches else order.length)
        spec_of = cache(
            partial(
                _spec,
                self.settings,
                images,
                fields,
                self._columns,
                self._batches.mix_step(),
                key,
                course,
            )
        )
        spec_of(0 if order.batches else None)
        layout = Layout(
            fields,
            images.views is not None,
            images.has_whole_windows(self.settings.train),
            self.runtime.streams,
        )
        batches = self._batches.functions(fields.names)
        return progress, GroupMaker(
            self.runtime, spec_of, self._reading, order, key, layout, self.settings, batches
        )


def _spec(
    settings: EpochSettings,
    images: ImageSettings,
    fields: FieldSettings,
    columns: tuple[Field, ...],
    mix: tuple[Step, MixRules] | None,
    key: int,
    course: PositionRange,
    bucket: int | None,
) -> Spec:
    outputs, mixing = images.outputs(settings.train, key, course, bool(mix), bucket), None
    if mix:
        schedule = ProgramCache(mix[0], outputs[0].final_size, derive_key(key, "mix"), 1, course)
        mixing = Mixing(schedule, mix[1], class_count(mix[1], columns[0]))
    return Spec(
        outputs,
        columns,
        images.apply_exif_orientation,
        needs_whole_samples=fields.image_key in fields.keys,
        mixing=mixing,
        targets=fields.targets,
        to_rgb=images.to_rgb,
    )


def _new_lock() -> threading.Lock:
    return threading.Lock()  # which itself cannot be pickled by name
