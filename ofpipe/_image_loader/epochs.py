"""Holds what a loader keeps from one epoch to the next, and begins its epochs."""

import threading

from ofpipe._augment.program_cache import PositionRange
from ofpipe._backends.table import Chain
from ofpipe._base import ranks
from ofpipe._base.errors import DataError
from ofpipe._base.threads import PerProcess, Workers
from ofpipe._image_loader.groups import GroupLoader
from ofpipe._image_loader.progress import EpochProgress, EpochTracker
from ofpipe._image_loader.read_policy import read_policy
from ofpipe._image_loader.recipe import BatchRecipe
from ofpipe._image_loader.samplers import SamplerSampling
from ofpipe._image_loader.sampling import BucketSampling, Sampling, SeededSampling
from ofpipe._image_loader.settings import EpochSettings, OrderSettings
from ofpipe._image_loader.skipping import SkipList
from ofpipe._image_loader.stats import LoaderStats
from ofpipe._image_loader.views import python_steps
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.draws import derive_key
from ofpipe._plan.split import Split
from ofpipe._sources.interface import StoredSource


class Epochs:
    """Holds the rank, the seed and the position, which a loader shares with its iterators."""

    def __init__(
        self,
        source: StoredSource,
        settings: EpochSettings,
        order: OrderSettings,
        recipe: BatchRecipe,
        runtime: Runtime,
    ) -> None:
        if len(source) == 0:
            raise DataError("the dataset is empty: it has no records", part=source.name)
        self.source, self.settings, self.recipe, self.runtime = source, settings, recipe, runtime
        self._rank, self.world_size = ranks.rank_and_world_size(settings.rank, settings.world_size)
        self._follows_group = settings.rank is None and settings.world_size is None
        self.sampling = self._new_sampling(order)
        self._take_share()
        recipe.layout.look_up_fields(source)
        self._reading = read_policy(source, self.sampling, order)
        recipe.check()
        self.stats = LoaderStats()
        if runtime.device.is_settled:
            self.chain()
        self.prefetchers = Workers(settings.prefetch)
        self.skipped = SkipList(settings.max_skipped, len(source))
        self.lock = PerProcess(_new_lock)  # for iterations in several threads
        self.tracker = EpochTracker(EpochProgress(settings.seed or 0))
        self._has_announced_seed = False
        self._unshared_seed: int | None = None  # this process's draw, until the ranks agree
        # Plain evaluation draws nothing, so one rank can build its loader without the others.
        is_random = self.sampling.is_random or recipe.mix is not None or recipe.images.is_random
        if is_random and settings.seed is None and (self._follows_group or self.world_size == 1):
            self._unshared_seed = ranks.random_seed()
            self.progress.seed = self._unshared_seed if self.world_size == 1 else 0
            self._share_seed()

    @property
    def progress(self) -> EpochProgress:
        return self.tracker.progress

    def _new_sampling(self, order: OrderSettings) -> Sampling:
        images = self.recipe.images
        if order.sampler is not None:
            if images.buckets:
                raise ValueError("a sampler decides the order alone: drop buckets, or the sampler")
            return SamplerSampling(len(self.source), order.sampler, self._rank, self.world_size)
        if images.buckets:
            return BucketSampling(self.source, order, self.settings, images, self.runtime)
        return SeededSampling(self.source, order, self.settings.train)

    def follow_ranks(self) -> None:
        """Looks for the process group again, since a trainer may start it after the loader."""
        if not self._follows_group:
            return
        found = ranks.rank_and_world_size()
        if found[1] == 1 or found == (self._rank, self.world_size):
            return
        if isinstance(self.sampling, SamplerSampling):
            self.sampling.set_ranks(*found)
        self._rank, self.world_size = found
        if self._unshared_seed is not None:
            self.progress.seed = 0  # which the ranks have in common until they can ask each other
        self._take_share()

    def _take_share(self) -> None:
        settings = self.settings
        share = (0, 1) if self.sampling.is_per_rank else (self._rank, self.world_size)
        self.split = Split(settings.batch_size, *share, settings.train, settings.drop_last)
        if settings.train and self.batch_count(0, 0) == 0:
            raise ValueError(
                f"an epoch would have no batch: {len(self.sampling)} samples, "
                f"batch_size={settings.batch_size}, world_size={share[1]}, "
                f"drop_last={settings.drop_last}"
            )

    def batch_count(self, seed: int, epoch: int) -> int:
        if self.recipe.images.buckets and (batches := self.sampling.order(seed, epoch, 1).batches):
            return len(self.split.own_batches(batches)[1])
        return self.split.step_count(len(self.sampling))

    def _share_seed(self) -> None:
        is_shared = self._follows_group and self.world_size > 1
        if is_shared and self._unshared_seed is not None and ranks.group_is_up():
            self.progress.seed, self._unshared_seed = ranks.first_ranks(self._unshared_seed), None

    def check_seed(self, progress: EpochProgress) -> None:
        """Raises if another rank shuffles the same samples otherwise, as with `seed + rank`."""
        if self.settings.seed is None or self.world_size == 1 or not self.sampling.needs_one_seed:
            return
        if not ranks.is_in_group(self._rank, self.world_size):
            return
        name = f"{len(self.source)} {self.sampling.describe(progress.epoch_seed, progress.epoch)}"
        others, is_early = ranks.announce_seed(name, progress.seed), not self._has_announced_seed
        self._has_announced_seed = True
        if others and not is_early:  # at first, this rank may be ahead of the others
            raise ValueError(
                f"this rank has the seed {progress.seed}, and another has {others[0]}, so some "
                "samples would come twice and others never: pass the same seed on all ranks, or "
                "none. Each sample gets its own crop anyway"
            )

    def chain(self) -> Chain:
        """Returns the back ends, less a first one that cannot serve the present settings."""
        images, first = self.recipe.images, self.runtime.chain.backends[0]
        steps = [name for view in images.all_views for name in python_steps(view)]
        if objection := first.objection(images.format, images.resampling, steps):
            self.runtime.pass_over(first, objection)
        self.stats.backend_advice = self.runtime.chain.backends[0].advice
        return self.runtime.chain

    def resume(self, progress: EpochProgress) -> None:
        self.tracker.choose(progress)
        self._unshared_seed = None

    def prepare_iteration(self) -> None:
        self.runtime.device.settle()
        self.follow_ranks()
        self.tracker.prepare(draws_anew=self.world_size == 1)
        self._share_seed()

    def begin(self) -> tuple[EpochProgress, GroupLoader]:
        """Gives an iterator its epoch, at its first batch."""
        progress = self.tracker.claim()
        if progress.position == 0:
            progress.ranks = self.world_size
        order = self.sampling.order(progress.epoch_seed, progress.epoch, progress.ranks)
        # Positions are shared out among the ranks, unless each has a sampler of its own.
        rank = self._rank if self.sampling.is_per_rank else 0
        key = derive_key(progress.epoch_seed, "crops", progress.epoch, rank)
        self.recipe.check()
        self.chain()
        # The positions of one bucket are scattered, so nothing is drawn ahead for them.
        ahead = PositionRange(self.split.world_size, 0 if order.batches else order.length)
        shared = self.runtime, self._reading, self.settings, self.recipe
        return progress, GroupLoader(*shared, order, key, ahead)


def _new_lock() -> threading.Lock:
    return threading.Lock()  # `threading.Lock` itself cannot be pickled by name
