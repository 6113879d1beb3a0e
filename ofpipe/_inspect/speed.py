"""The rate of each back end on a user's own data, and what would raise it."""

import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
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
from ofpipe._sources.in_place import InPlaceDataset
from ofpipe._sources.kinds import Request, open_source

Dataset = OFRecordDataset | InPlaceDataset

_WARM_UP_BATCHES = 3  # more than are prefetched
_LEAST_EPOCH_BATCHES = 50
_LARGE_PHOTO = 3  # times the output's side


@dataclass(frozen=True)
class Rate:
    backend: str
    stats: LoaderStats | None  # None where it cannot run
    note: str


@dataclass(frozen=True)
class Setup:
    batch_size: int
    size: int
    train: bool
    num_threads: int | None
    device: str | None  # None: the GPU for the back ends that need one, the CPU for the others
    image_key: str
    seconds: float
    recipe: str


def long_dataset(data: list[str], setup: Setup) -> OFRecordDataset:
    """A small dataset is listed several times, or the starting of epochs would be timed."""
    dataset = OFRecordDataset(data)
    times = -(-_LEAST_EPOCH_BATCHES * setup.batch_size // max(1, len(dataset)))
    return OFRecordDataset(dataset.parts * min(times, 256)) if times > 1 else dataset


@contextmanager
def later_epochs(dataset: Dataset, setup: Setup) -> Iterator[dict[str, Any]]:
    """Options for a loader. Of images in place it takes some, whose index is made for now."""
    if isinstance(dataset, OFRecordDataset):
        yield {"index_dir": False}
        return
    count = _LEAST_EPOCH_BATCHES * setup.batch_size
    subset = np.arange(count) * len(dataset) // count
    with tempfile.TemporaryDirectory() as folder:
        if not _core.missing_reason:
            checker = ImageChecker(setup.num_threads)
            source = open_source(dataset, Request(setup.image_key, checker.engine, None, folder))
            with redirect_stderr(io.StringIO()):  # it would say that the index is kept
                fill_index(source, np.unique(subset), checker)
        yield {"index_dir": folder, "subset": subset}


def loader_options(dataset: Dataset, setup: Setup) -> dict[str, Any]:
    """A recipe mixes only where the dataset names its classes."""
    has_labels = isinstance(dataset, OFRecordDataset) or dataset._manifest.labels
    mix = recipe_mix(setup.recipe, len(dataset.classes)) if dataset.classes and has_labels else None
    return recipe_options(setup.recipe, setup.size) | ({"mix": mix} if mix else {"fields": ()})


def measure(dataset: Dataset, setup: Setup, options: dict[str, Any]) -> Iterator[Rate]:
    for entry in BACKENDS:
        name, device = entry.name, setup.device or ("cuda" if entry.needs_gpu else "cpu")
        try:
            loader = ImageLoader(
                dataset,
                setup.batch_size,
                train=setup.train,
                device=device,
                backend=name,
                num_threads=setup.num_threads,
                seed=0,
                image_key=setup.image_key,
                rank=0,
                world_size=1,
                **options,
            )
            _ = loader.backend  # starts it on the GPU
        except RuntimeError as error:
            yield Rate(name, None, str(error))
        else:
            stats = _measured(loader, setup.seconds)
            yield Rate(name, stats, f"{loader.num_threads} threads, to {device}")


def _measured(loader: ImageLoader, seconds: float) -> LoaderStats:
    """Those of the time after a warm-up."""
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


def advice(summary: dict[str, Any], rates: list[Rate], setup: Setup) -> Iterator[str]:
    """From what `summarize` has found in the data."""
    images = summary["images"]
    if _core.missing_reason:
        yield f"Get the native core, which is missing because {_core.missing_reason}."
    if summary["index"]["state"] != "ok" and "source" not in summary:
        yield "Run `ofpipe index`: with an index, only the window of each JPEG is decoded."
    if images and images["slow"] > images["count"] / 100:
        yield (
            f"Convert with --baseline: {images['slow'] / images['count']:.0%} of the images are no "
            "baseline JPEG, which is several times as fast for photos. For PNG that loses detail."
        )
    if images:
        width, height = images["width"]["median"], images["height"]["median"]
        if min(width, height) > _LARGE_PHOTO * setup.size:
            side = round(2 * setup.size * max(width, height) / min(width, height))
            yield (
                f"Convert with --max-side {side}: the usual image is {width} x {height}, far more "
                f"than an output of {setup.size} needs."
            )
    if setup.num_threads and setup.num_threads < default_thread_count():
        yield f"Use all {default_thread_count()} threads that this process may have."
    on_gpu = {entry.name for entry in BACKENDS if entry.needs_gpu}
    if torch.cuda.is_available() and not any(r.stats for r in rates if r.backend in on_gpu):
        yield "Decode on the GPU: the note on the cuda back end says what it lacks."
    yield "More cores raise the rate; so do a smaller `size`, and `dtype=torch.uint8` a little."
