"""Measures each back end on a user's own data, and says what would raise the rate."""

import io
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch

from ofpipe import _core
from ofpipe._backends.table import BACKENDS
from ofpipe._base.host import default_thread_count
from ofpipe._convert.checking import ImageChecker
from ofpipe._convert.indexing import fill_index
from ofpipe._image_loader.image_loader import ImageLoader
from ofpipe._image_loader.stats import LoaderStats, since
from ofpipe._inspect.recipes import recipe_mix, recipe_options
from ofpipe._sources.dataset import OFRecordDataset
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset
from ofpipe._sources.kinds import Request, open_source

_WARM_UP_BATCHES = 3  # more than are prefetched
_LEAST_EPOCH_BATCHES = 50
_LARGE_PHOTO = 3  # times the output's side


@contextmanager
def loader_options(
    data: list[str] | InPlaceDataset, checker: ImageChecker, recipe: str, size: int, batch_size: int
) -> Iterator[dict[str, Any]]:
    """Gives the arguments of a loader that runs a recipe as it would from the second epoch on."""
    options = recipe_options(recipe, size) | {"batch_size": batch_size, "index_dir": False}
    count = _LEAST_EPOCH_BATCHES * batch_size
    dataset = data if isinstance(data, InPlaceDataset) else _repeated(data, count)
    has_labels = isinstance(dataset, OFRecordDataset) or dataset._manifest.labels
    mix = recipe_mix(recipe, len(dataset.classes)) if dataset.classes and has_labels else None
    options |= {"data": dataset} | ({"mix": mix} if mix else {"fields": ()})
    if isinstance(dataset, OFRecordDataset):
        yield options
        return
    subset = np.arange(count) * len(dataset) // count
    with tempfile.TemporaryDirectory() as folder:
        if not _core.missing_reason:
            source = open_source(dataset, Request(IMAGE_KEY, checker.engine, None, folder))
            with redirect_stderr(io.StringIO()):  # it would say that the index is kept
                fill_index(source, np.unique(subset), checker)
        yield options | {"index_dir": folder, "subset": subset}


def _repeated(data: list[str], count: int) -> OFRecordDataset:
    """Lists a small dataset's parts several times, or the starting of epochs would be timed."""
    dataset = OFRecordDataset(data)
    times = -(-count // max(1, len(dataset)))
    return OFRecordDataset(dataset.parts * min(times, 256)) if times > 1 else dataset


def measure(
    options: dict[str, Any], device: str | None, seconds: float
) -> Iterator[tuple[str, LoaderStats | None, str]]:
    """Yields each back end's name, its statistics or None if it cannot run, and a note."""
    for entry in BACKENDS:
        target = device or ("cuda" if entry.needs_gpu else "cpu")
        try:
            loader = ImageLoader(
                **options, device=target, backend=entry.name, seed=0, rank=0, world_size=1
            )
            _ = loader.backend  # starts it on the GPU
        except RuntimeError as error:
            yield entry.name, None, str(error)
        else:
            stats = _stats_after_warm_up(loader, seconds)
            yield entry.name, stats, f"{loader.num_threads} threads, to {target}"


def _stats_after_warm_up(loader: ImageLoader, seconds: float) -> LoaderStats:
    batches = chain.from_iterable(repeat(loader))
    for _ in range(_WARM_UP_BATCHES):
        next(batches)
    before, start = loader.stats, time.perf_counter()
    while True:
        next(batches)  # two are made side by side, and arrive together
        next(batches)
        if time.perf_counter() - start >= seconds:
            break
    if loader.device.type == "cuda":
        torch.cuda.synchronize(loader.device)
    return replace(since(before, loader.stats), seconds=time.perf_counter() - start)


def advice(
    summary: dict[str, Any], backends: Collection[str], size: int, num_threads: int | None
) -> Iterator[str]:
    """Yields what would raise the rate, given the data's summary and the back ends that ran."""
    if _core.missing_reason:
        yield f"Get the native core, which is missing because {_core.missing_reason}."
    if summary["index"]["state"] != "ok" and "source" not in summary:
        yield "Run `ofpipe index`: with an index, only the window of each JPEG is decoded."
    if images := summary["images"]:
        if (share := (images["count"] - images["baseline"]) / images["count"]) > 0.01:
            yield (
                f"Convert with --baseline: {share:.0%} of the images are no baseline JPEG, which "
                "is several times as fast for photos. For PNG that loses detail."
            )
        width, height = images["width"]["median"], images["height"]["median"]
        if min(width, height) > _LARGE_PHOTO * size:
            side = round(2 * size * max(width, height) / min(width, height))
            yield (
                f"Convert with --max-side {side}: the usual image is {width} x {height}, far more "
                f"than an output of {size} needs."
            )
    if num_threads and num_threads < default_thread_count():
        yield f"Use all {default_thread_count()} threads that this process may have."
    if torch.cuda.is_available() and not any(b.needs_gpu and b.name in backends for b in BACKENDS):
        yield "Decode on the GPU: the note on the cuda back end says what it lacks."
    yield "More cores raise the rate; so do a smaller `size`, and `dtype=torch.uint8` a little."
