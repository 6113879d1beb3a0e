"""Cuts an epoch's steps into passes, each of which makes one batch or a few small ones."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ofpipe._loader.lookahead import Lookahead, can_look_ahead, reads_in_the_core
from ofpipe._loader.recipe import Recipe
from ofpipe._plan.order import Integers
from ofpipe._plan.split import Step
from ofpipe._records.reader import CHUNK_BYTES

# A pass costs Python as much as the core needs for an image or two, whatever its size. Larger ones
# cost more in first touches of memory than they save, unless there are more threads to feed.
_PASS_SAMPLES, _PASS_PIXELS, _PASS_THREADS = 192, 192 * 224 * 224, 16
# Planning takes some 200 NumPy calls for any number of samples. Their index entries are held
# meanwhile, which are up to a 32nd of their records.
_LOOKAHEAD_SAMPLES, _LOOKAHEAD_BYTES = 2048, 32 * (8 << 20)


class Pass(NamedTuple):
    steps: list[Step]
    positions: Integers
    records: Integers
    lookahead: Lookahead | None
    rows: slice  # of the lookahead


def passes(recipe: Recipe, key: int, steps: Iterator[Step], batch_size: int) -> Iterator[Pass]:
    """The first is one batch, and is planned alone, so that it comes soon."""
    catalog = recipe.reader.catalog
    record_bytes = catalog.size // len(catalog)
    per_pass = _batches_per_pass(recipe, batch_size, record_bytes)
    most, looks_ahead = per_pass, can_look_ahead(recipe)
    if looks_ahead:
        samples = min(_LOOKAHEAD_SAMPLES, _LOOKAHEAD_BYTES // record_bytes)
        most *= max(samples // (per_pass * batch_size), 1)
    done = 0
    while run := list(islice(steps, min(max(8 * done, 1), most))):
        done += len(run)
        positions = np.concatenate([step.positions for step in run])
        records = np.concatenate([step.records for step in run])
        lookahead = Lookahead(recipe, key, positions, records) if looks_ahead else None
        cut = []  # in one go, while this code is in the processor's cache
        for first in range(0, len(run), per_pass):
            rows = slice(first * batch_size, (first + per_pass) * batch_size)
            cut.append(
                Pass(run[first : first + per_pass], positions[rows], records[rows], lookahead, rows)
            )
        yield from cut


def _batches_per_pass(recipe: Recipe, batch_size: int, record_bytes: int) -> int:
    if not reads_in_the_core(recipe) or any(view.transform for view in recipe.views):
        return 1  # slow anyway
    pixels = sum(view.count * view.size[0] * view.size[1] for view in recipe.views)
    scale = max(recipe.workers.count // _PASS_THREADS, 1)
    samples = scale * min(_PASS_SAMPLES, _PASS_PIXELS // pixels, CHUNK_BYTES // record_bytes)
    return max(round(samples / batch_size), 1)
