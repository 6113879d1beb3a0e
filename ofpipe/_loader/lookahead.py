"""The short way for indexed baseline JPEGs, with no Python work per sample.

Crops are planned from the index alone, many batches ahead. One call into the core then reads,
checks and decodes a pass. A sample that is unusual or fails is left for the long way, which is the
only one that names faults.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ofpipe._backends.canvas import Canvas
from ofpipe._backends.interface import turn_sizes
from ofpipe._backends.native import NativeBackend
from ofpipe._loader.recipe import Recipe
from ofpipe._plan.crops import COLUMNS, Crops
from ofpipe._plan.order import Integers
from ofpipe._records.reader import CHUNK_BYTES
from ofpipe._records.stored_images import RECORD_BYTES, StoredImages, find_stored_images
from ofpipe._storage.local import NativeStorage


def reads_in_the_core(recipe: Recipe) -> bool:
    return isinstance(recipe.backend, NativeBackend) and isinstance(
        recipe.reader.storage, NativeStorage
    )


def can_look_ahead(recipe: Recipe) -> bool:
    return (
        reads_in_the_core(recipe)
        and all(field.is_in_index for field in recipe.fields)
        and recipe.image_key in recipe.reader.catalog.image_keys
    )


class _Plan(NamedTuple):
    images: StoredImages
    crops: list[Crops]  # by view, in shape (copies, samples, columns)
    chunk_samples: int  # so few that an abandoned pass soon stops


class Lookahead:
    """The first pass that needs the plan makes it. Methods take one pass's rows, which it owns."""

    def __init__(self, recipe: Recipe, key: int, positions: Integers, records: Integers) -> None:
        backend, storage = recipe.backend, recipe.reader.storage
        assert isinstance(backend, NativeBackend)
        assert isinstance(storage, NativeStorage)
        self._recipe, self._backend, self._storage = recipe, backend, storage
        self._key, self._positions, self._records = key, positions, records
        self._lock = threading.Lock()
        self._made: _Plan | None = None

    def labels(self, rows: slice) -> Integers:
        return self._plan().images.labels[rows, None]

    def crops(self, rows: slice) -> list[Crops]:
        """By view: all first copies, then all second ones, and so on."""
        return [crops[:, rows].reshape(-1, COLUMNS) for crops in self._plan().crops]

    def decode(self, rows: slice, canvases: Sequence[Canvas]) -> Iterator[list[int]]:
        """Fills a canvas per view, chunk by chunk. Yields the samples that each chunk has left."""
        images, all_crops, step = self._plan()
        table = images.table[rows]
        for first in range(0, len(table), step):
            chunk = slice(first, first + step)
            outputs = [
                (crops[:, rows][:, chunk], canvas, chunk)
                for crops, canvas in zip(all_crops, canvases, strict=True)
            ]
            left = self._backend.read_and_decode(
                self._storage.files, table[chunk], images.entries, self._recipe.resampling, outputs
            )
            yield [first + i for i in left]

    def _plan(self) -> _Plan:
        with self._lock:
            if self._made is None:
                self._made = self._make_plan()
            return self._made

    def _make_plan(self) -> _Plan:
        recipe = self._recipe
        images = find_stored_images(
            recipe.reader.catalog,
            self._storage,
            self._records,
            recipe.image_key,
            bool(recipe.fields),
        )
        orientations = images.orientations
        if not recipe.apply_exif_orientation:
            orientations = np.ones_like(orientations)
        sizes = turn_sizes(images.sizes, orientations)
        fitting = len(sizes) * CHUNK_BYTES // max(int(images.table[:, RECORD_BYTES].sum()), 1)
        return _Plan(
            images,
            [
                view.upright_crops(self._key, number, self._positions, sizes, orientations)
                for number, view in enumerate(recipe.views)
            ],
            max(fitting, 2 * recipe.workers.count),
        )
