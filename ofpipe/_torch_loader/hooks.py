"""Patches torch's loader and Lightning, in ways that change nothing for other loaders."""

import sys
from collections.abc import Callable
from functools import cache, cached_property, wraps
from typing import Any

from torch.utils.data import IterableDataset, dataloader

from ofpipe._base.threads import stop_if_exiting
from ofpipe._torch_loader.fetching import WorkerLink
from ofpipe._torch_loader.stats import DataLoaderStats


class MarkedTimeout(float):
    """Marks the `timeout` of ofpipe's DataLoader, so that a trainer's plain copy is fast too.

    Accelerate copies only a loader's arguments, and the others must stay the user's own objects.
    Lightning, for one, seeds the workers only if `worker_init_fn` is None.
    """

    stats: DataLoaderStats

    def __new__(cls, seconds: float) -> "MarkedTimeout":
        patch_torch()  # here, so that it also precedes a loader that is unpickled
        return super().__new__(cls, seconds)


class LinkedCollate:
    """Wraps an iterator's `collate_fn`, to carry the link to where torch makes its fetcher."""

    def __init__(self, function: Callable[[Any], Any], link: WorkerLink) -> None:
        self.function, self.link = function, link

    def __call__(self, samples: Any) -> Any:
        return self.function(samples)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        patch_torch()  # this is a worker that was not forked


_stats_of_any_loader: Any = cached_property(lambda _: DataLoaderStats())
_stats_of_any_loader.__set_name__(dataloader.DataLoader, "stats")


def enable() -> None:
    """Makes every torch DataLoader of this program as fast as ofpipe's, with the same batches.

    Call it before the first epoch, for loaders that a library builds. Each also gets `stats`.

    Example:
        ofpipe.enable()
        loader = torch.utils.data.DataLoader(ofpipe.ImageDataset("photos/"), collate_fn=list)
        ofpipe.disable()
    """
    patch_torch()
    dataloader.DataLoader.stats = _stats_of_any_loader  # type: ignore[attr-defined]


def disable() -> None:
    """Undoes `enable`. An epoch that has begun goes on as it is, and so do persistent workers.

    Example:
        ofpipe.disable()
    """
    if _is_enabled():
        del dataloader.DataLoader.stats  # type: ignore[attr-defined]


def _is_enabled() -> bool:
    return vars(dataloader.DataLoader).get("stats") is _stats_of_any_loader


def _stats_of(loader: Any) -> DataLoaderStats | None:
    """Returns the statistics that a loader counts in, or None if it is to stay torch's own."""
    if isinstance(loader.timeout, MarkedTimeout):
        vars(loader).setdefault("stats", loader.timeout.stats)
        return loader.timeout.stats
    if not _is_enabled():
        return None
    return loader.stats if isinstance(loader.stats, DataLoaderStats) else DataLoaderStats()


@cache
def patch_torch() -> None:
    """Wraps the four functions by which torch starts an iterator and an epoch, and fetches."""
    iterator_class: Any = dataloader._BaseDataLoaderIter
    kinds: Any = dataloader._DatasetKind
    construct, advance = iterator_class.__init__, iterator_class.__next__
    reset = iterator_class._reset
    create_fetcher = kinds.create_fetcher

    @wraps(construct)
    def constructed(iterator: Any, loader: Any) -> None:
        construct(iterator, loader)
        if (stats := _stats_of(loader)) is not None:
            link = WorkerLink(stats, has_workers=loader.num_workers > 0)
            iterator._collate_fn = LinkedCollate(iterator._collate_fn, link)
            if hasattr(loader, "_before_workers_start"):
                loader._before_workers_start(iterator, link)

    @wraps(reset)
    def begun(iterator: Any, *args: Any, **kwargs: Any) -> None:
        if (link := _link_of(iterator)) and link.inbox:
            link.inbox.begin_epoch()
        reset(iterator, *args, **kwargs)

    @wraps(advance)
    def advanced(iterator: Any) -> Any:
        if not (link := _link_of(iterator)):
            return advance(iterator)
        is_over = False
        try:
            return advance(iterator)
        except StopIteration:
            # torch still counts the tasks past a stream's end. Any other dataset may have raised
            # this itself, while workers are still writing to their blocks.
            is_over = isinstance(iterator._dataset, IterableDataset)
            raise
        finally:
            stop_if_exiting()  # the exit ends the workers, which torch would report
            if link.inbox and (is_over or getattr(iterator, "_tasks_outstanding", 1) == 0):
                link.inbox.end_epoch()

    @wraps(create_fetcher)
    def created(kind: int, dataset: Any, auto_collation: bool, collate_fn: Any, *rest: Any) -> Any:
        if type(collate_fn) is not LinkedCollate:
            return create_fetcher(kind, dataset, auto_collation, collate_fn, *rest)
        at_start = collate_fn.link.begin_epoch()
        fetcher = create_fetcher(kind, dataset, auto_collation, collate_fn.function, *rest)
        is_stream = isinstance(dataset, IterableDataset)
        fetch = collate_fn.link.wrap_fetch(fetcher.fetch, is_stream, at_start)
        return _DeferringFetcher(fetcher, fetch)

    iterator_class.__init__, iterator_class.__next__ = constructed, advanced
    iterator_class._reset, kinds.create_fetcher = begun, staticmethod(created)


def _link_of(iterator: Any) -> WorkerLink | None:
    collate = getattr(iterator, "_collate_fn", None)
    return collate.link if type(collate) is LinkedCollate else None


class _DeferringFetcher:
    """Replaces the `fetch` of torch's fetcher, whose other attributes torchdata reads and sets."""

    def __init__(self, inner: Any, fetch: Callable[[Any], Any]) -> None:
        vars(self).update(_inner=inner, fetch=fetch)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)


def patch_lightning() -> None:
    """Has Lightning tell a loader how many batches its epochs have, before it loads a state.

    Lightning counts an epoch as over with its last batch, and never asks the loader for more.
    """
    for package in "lightning.pytorch", "pytorch_lightning":
        if module := sys.modules.get(f"{package}.utilities.combined_loader"):
            _patch_combined_loader(getattr(module, "CombinedLoader", None))


@cache
def _patch_combined_loader(combined_class: Any) -> None:
    if not (load := getattr(combined_class, "_load_state_dicts", None)):
        return

    @wraps(load)
    def loaded(combined: Any, *args: Any, **kwargs: Any) -> Any:
        limits = combined.limits or [float("inf")] * len(combined.flattened)
        for loader, limit in zip(combined.flattened, limits, strict=True):
            if hasattr(loader, "_trainers_limit"):
                loader._trainers_limit = limit
        return load(combined, *args, **kwargs)

    combined_class._load_state_dicts = loaded
