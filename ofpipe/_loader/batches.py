"""Makes batches: read, plan, decode, collate. Runs in a background thread."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from ofpipe._backends.canvas import Canvas, PixelFormat
from ofpipe._backends.interface import upright_sizes
from ofpipe._base.errors import DataError
from ofpipe._base.threads import stop_if_exiting
from ofpipe._loader.lookahead import Lookahead
from ofpipe._loader.passes import Pass
from ofpipe._loader.recipe import Recipe
from ofpipe._loader.views import Transform, ViewPlan
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import derive_key, words
from ofpipe._plan.order import Integers, Order
from ofpipe._records.record import EncodedImage, Record

_MOST_SUBSTITUTES = 200
_PLAIN_PIXELS = PixelFormat(channels_last=False)


@dataclass
class Batch:
    """Lists of images, windows and flips have an item per copy of each view."""

    images: list[torch.Tensor]
    fields: list[Any]
    records: Integers
    crops: list[plan.Crops]
    skipped: list[tuple[int, DataError]]
    fallbacks: int


@dataclass
class _Output:
    view: ViewPlan
    canvas: Canvas  # copy c of sample i is in row c * samples + i
    crops: plan.Crops


@dataclass
class _Samples:
    """Those of a chunk that are sound so far."""

    rows: list[int] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    images: list[EncodedImage] = field(default_factory=list)

    def without(self, positions: Any) -> "_Samples":
        kept = [i for i in range(len(self.rows)) if i not in positions]
        return _Samples(
            [self.rows[i] for i in kept],
            [self.records[i] for i in kept],
            [self.images[i] for i in kept],
        )


def make_batches(
    recipe: Recipe, order: Order, key: int, work: Pass, cancelled: threading.Event
) -> list[Batch | DataError]:
    """One result per step. `key` seeds the epoch's crops."""
    steps, positions, records, lookahead, span = work
    if recipe.lead:
        ahead = positions + recipe.lead
        recipe.reader.expect(records)
        recipe.reader.expect(order.records_at(ahead[ahead < order.length]))
    with recipe.delivery.side_stream():
        crops = (
            lookahead.crops(span)
            if lookahead
            else [view.blank_crops(len(records)) for view in recipe.views]
        )
        assembly = _Assembly(recipe, key, positions, records, crops, cancelled)
        left = assembly.fill_the_short_way(lookahead, span) if lookahead else range(len(records))
        assembly.finish(left, order)
        ends = accumulate((len(step.records) for step in steps), initial=0)
        return [assembly.batch(start, end) for start, end in pairwise(ends)]


class _Assembly:
    def __init__(
        self,
        recipe: Recipe,
        key: int,
        positions: Integers,
        records: Integers,
        view_crops: list[plan.Crops],
        cancelled: threading.Event,
    ) -> None:
        self._recipe, self._key, self._cancelled = recipe, key, cancelled
        self._positions, self._records, self._size = positions, records, len(records)
        self._values: list[Any] = [[None] * self._size for _ in recipe.fields]
        self._failures: dict[int, DataError] = {}  # of the rows that have no image
        self._skipped: list[tuple[int, int, DataError]] = []  # row, record, error
        self._fallback_rows: set[int] = set()
        self._outputs = []
        for view, crops in zip(recipe.views, view_crops, strict=True):
            pixel_format = _PLAIN_PIXELS if view.transform else recipe.pixel_format
            canvas = recipe.backend.canvas(crops[:, plan.OUTPUT], pixel_format)
            self._outputs.append(_Output(view, canvas, crops))

    def fill_the_short_way(self, lookahead: Lookahead, rows: slice) -> list[int]:
        """Returns the rows that are left."""
        self._values = [lookahead.labels(rows) for _ in self._values]
        left = []
        self._stop_if_cancelled()
        for chunk in lookahead.decode(rows, [output.canvas for output in self._outputs]):
            self._stop_if_cancelled()
            left += chunk
        return left

    def finish(self, rows: Sequence[int], order: Order) -> None:
        """Fills these rows, finds substitutes for bad samples, and applies the transforms."""
        if rows:
            self._failures = self._fill(np.array(rows))
        for attempt in range(_MOST_SUBSTITUTES + 1):
            if not self._failures or not self._recipe.skip:
                break
            rows = sorted(self._failures)
            self._skipped += [(row, int(self._records[row]), self._failures[row]) for row in rows]
            if not self._recipe.substitute:
                break
            if attempt == _MOST_SUBSTITUTES:
                raise DataError(f"found no good sample to stand in for {self._skipped[0][2]}")
            # Drawn by position, so that a resumed run makes the same choice.
            draws = words(derive_key(self._key, "substitute", attempt), self._positions[rows])
            self._records[rows] = order.records_at(
                (draws % np.uint64(order.length)).astype(np.int64)
            )
            self._failures = self._fill(np.array(rows))
        for output in self._outputs:
            if output.view.transform:
                output.canvas = self._transformed(output.canvas, output.view.transform)

    def batch(self, start: int, end: int) -> Batch | DataError:
        rows, good = slice(start, end), None
        if self._failures and (failed := self._failures.keys() & range(start, end)):
            if not self._recipe.skip:
                return self._failures[min(failed)]
            good = [row - start for row in range(start, end) if row not in failed]
        batch = Batch([], [], _kept(self._records[rows], good), [], [], 0)
        for output in self._outputs:
            for first in range(0, len(output.crops), self._size):
                copy = slice(first + start, first + end)
                batch.images.append(_kept(output.canvas.dense(copy), good))
                batch.crops.append(_kept(output.crops[copy], good))
        for wanted, values in zip(self._recipe.fields, self._values, strict=True):
            batch.fields.append(
                self._recipe.delivery.moved(wanted.collate(_kept(values[rows], good)))
            )
        if self._skipped or self._fallback_rows:
            batch.skipped = [
                (record, why) for row, record, why in self._skipped if start <= row < end
            ]
            batch.fallbacks = sum(start <= row < end for row in self._fallback_rows)
        return batch

    def _fill(self, rows: Integers) -> dict[int, DataError]:
        recipe, failures = self._recipe, {}
        remaining = iter(rows.tolist())
        readers = [
            (wanted.read, values)
            for wanted, values in zip(recipe.fields, self._values, strict=True)
        ]
        for chunk in recipe.reader.read_chunks(self._records[rows], 2 * recipe.workers.count):
            self._stop_if_cancelled()
            samples = _Samples()
            for record, row in zip(chunk, remaining, strict=False):
                if isinstance(record, DataError):
                    failures[row] = record
                    continue
                try:
                    for read, values in readers:
                        values[row] = read(record)
                    samples.images.append(record.image(recipe.image_key))
                except DataError as error:
                    failures[row] = _bare(error)
                    continue
                samples.rows.append(row)
                samples.records.append(record)
            failures |= self._decode(samples)
        return failures

    def _decode(self, samples: _Samples) -> dict[int, DataError]:
        recipe = self._recipe
        causes = recipe.backend.inspect(samples.images, recipe.apply_exif_orientation)
        failures = {samples.rows[i]: samples.records[i].error(why) for i, why in causes.items()}
        if causes:
            samples = samples.without(causes)
        if not samples.rows:
            return failures
        rows = np.array(samples.rows)
        sizes, orientations = upright_sizes(samples.images, recipe.apply_exif_orientation)
        for number, output in enumerate(self._outputs):
            count = output.view.count
            crops = output.view.upright_crops(
                self._key, number, self._positions[rows], sizes, orientations
            ).reshape(-1, plan.COLUMNS)
            targets = (rows + self._size * np.arange(count)[:, None]).ravel()
            output.crops[targets] = crops
            outcome = recipe.backend.decode(
                samples.images * count, crops, recipe.resampling, output.canvas, targets
            )
            self._fallback_rows.update(samples.rows[i % len(rows)] for i in outcome.fallbacks)
            for i, cause in outcome.failures.items():
                failures[samples.rows[i % len(rows)]] = samples.records[i % len(rows)].error(cause)
        return failures

    def _stop_if_cancelled(self) -> None:
        stop_if_exiting()
        if self._cancelled.is_set():
            raise CancelledError

    def _transformed(self, plain: Canvas, transform: Transform) -> Canvas:
        decoded = plain.dense_on_host()
        canvas = self._recipe.backend.canvas(plain.sizes, self._recipe.pixel_format)

        def apply(row: int) -> None:
            self._stop_if_cancelled()
            result = transform(decoded[row])
            wanted = decoded.dtype, decoded.shape[1:]
            if not isinstance(result, torch.Tensor) or (result.dtype, result.shape) != wanted:
                found = getattr(result, "dtype", type(result)), getattr(result, "shape", "")
                raise TypeError(f"transform must return what it gets, {wanted}, not {found}")
            canvas.put(row, result.permute(1, 2, 0).numpy())

        rows = [row for row in range(len(decoded)) if row % self._size not in self._failures]
        self._recipe.workers.map(apply, rows)
        return canvas


def _kept(items: Any, rows: list[int] | None) -> Any:
    if rows is None:
        return items
    return [items[row] for row in rows] if isinstance(items, list) else items[rows]


def _bare(error: DataError) -> DataError:
    """Without the frames that raised it: they hold the batch, and skipped errors are kept."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
