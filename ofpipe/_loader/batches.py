"""Makes one batch: read, plan, decode, collate. Runs in a background thread."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ofpipe._backends.canvas import Canvas, PixelFormat
from ofpipe._backends.interface import Backend, Resampling, upright_sizes
from ofpipe._errors import DataError
from ofpipe._loader.fields import Field
from ofpipe._loader.streams import Delivery
from ofpipe._loader.views import ViewPlan
from ofpipe._plan import crops as plan
from ofpipe._plan.draws import derive_key, words
from ofpipe._plan.order import Integers, Order
from ofpipe._plan.split import Step
from ofpipe._records.reader import RecordReader
from ofpipe._records.record import EncodedImage, Record
from ofpipe._threads import Workers, stop_if_exiting

_MOST_SUBSTITUTES = 200
_PLAIN_PIXELS = PixelFormat(channels_last=False)


@dataclass(frozen=True)
class Recipe:
    """All that stays the same for an epoch's batches."""

    reader: RecordReader
    lead: int  # positions to read ahead
    backend: Backend
    workers: Workers
    delivery: Delivery
    image_key: str
    fields: Sequence[Field]
    views: Sequence[ViewPlan]
    pixel_format: PixelFormat
    resampling: Resampling
    apply_exif_orientation: bool
    skip: bool
    substitute: bool  # for what is skipped; else the batch gets smaller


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
    canvas: Canvas  # copy c of sample i is in row c * batch size + i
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


def make_batch(
    recipe: Recipe, order: Order, key: int, step: Step, cancelled: threading.Event
) -> Batch:
    """`key` seeds the epoch's crops."""
    if recipe.lead:
        ahead = step.positions + recipe.lead
        recipe.reader.expect(step.records)
        recipe.reader.expect(order.records_at(ahead[ahead < order.length]))
    with recipe.delivery.side_stream():
        return _Assembly(recipe, key, step, cancelled).complete(order)


class _Assembly:
    def __init__(self, recipe: Recipe, key: int, step: Step, cancelled: threading.Event) -> None:
        self._recipe, self._key, self._cancelled = recipe, key, cancelled
        self._positions, self._records = step.positions, step.records.copy()
        self._size = len(step.records)
        self._values: list[Any] = [None] * self._size
        self._fallbacks = 0
        self._outputs = []
        for view in recipe.views:
            crops = np.zeros((view.count * self._size, plan.COLUMNS), np.int32)
            crops[:, plan.OUTPUT] = view.size[::-1]
            pixel_format = _PLAIN_PIXELS if view.transform else recipe.pixel_format
            canvas = recipe.backend.canvas(crops[:, plan.OUTPUT], pixel_format)
            self._outputs.append(_Output(view, canvas, crops))

    def complete(self, order: Order) -> Batch:
        failures = self._fill(np.arange(self._size))
        skipped = []
        for attempt in range(_MOST_SUBSTITUTES + 1):
            rows = np.array(sorted(failures), np.int64)
            if failures and not self._recipe.skip:
                raise failures[rows[0]]
            skipped += [(int(self._records[row]), failures[row]) for row in rows]
            if not failures or not self._recipe.substitute:
                break
            if attempt == _MOST_SUBSTITUTES:
                raise DataError(f"found no good sample to stand in for {skipped[0][1]}")
            # Drawn by position, so that a resumed run makes the same choice.
            draws = words(derive_key(self._key, "substitute", attempt), self._positions[rows])
            self._records[rows] = order.records_at(
                (draws % np.uint64(order.length)).astype(np.int64)
            )
            failures = self._fill(rows)
        kept = [row for row in range(self._size) if row not in failures]
        images, crops = [], []
        for output in self._outputs:
            for copy, rows_of_copy in zip(
                self._finish(output, kept).split(self._size),
                np.split(output.crops, output.view.count),
                strict=True,
            ):
                images.append(copy[kept] if failures else copy)
                crops.append(rows_of_copy[kept] if failures else rows_of_copy)
        fields = [
            wanted.collate([self._values[row][i] for row in kept])
            for i, wanted in enumerate(self._recipe.fields)
        ]
        records = self._records[kept] if failures else self._records
        return Batch(
            images, self._recipe.delivery.moved(fields), records, crops, skipped, self._fallbacks
        )

    def _fill(self, rows: Integers) -> dict[int, DataError]:
        recipe, failures = self._recipe, {}
        remaining = iter(rows.tolist())
        for chunk in recipe.reader.read_chunks(self._records[rows], 2 * recipe.workers.count):
            stop_if_exiting()
            if self._cancelled.is_set():
                raise CancelledError
            samples = _Samples()
            for record, row in zip(chunk, remaining, strict=False):
                if isinstance(record, DataError):
                    failures[row] = record
                    continue
                try:
                    image = record.image(recipe.image_key)
                    self._values[row] = [wanted.read(record) for wanted in recipe.fields]
                except DataError as error:
                    failures[row] = _bare(error)
                    continue
                samples.rows.append(row)
                samples.records.append(record)
                samples.images.append(image)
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
        fallbacks = 0
        for number, output in enumerate(self._outputs):
            count = output.view.count
            crops = output.view.crops(derive_key(self._key, number), self._positions[rows], sizes)
            crops.reshape(count, len(rows), -1)[:, :, plan.ORIENTATION] = orientations
            targets = (rows + self._size * np.arange(count)[:, None]).ravel()
            output.crops[targets] = crops
            outcome = recipe.backend.decode(
                samples.images * count, crops, recipe.resampling, output.canvas, targets
            )
            fallbacks = max(fallbacks, outcome.fallbacks // count)
            for i, cause in outcome.failures.items():
                failures[samples.rows[i % len(rows)]] = samples.records[i % len(rows)].error(cause)
        self._fallbacks += fallbacks
        return failures

    def _finish(self, output: _Output, kept: list[int]) -> torch.Tensor:
        transform, recipe = output.view.transform, self._recipe
        if transform is None:
            return output.canvas.dense()
        decoded = output.canvas.dense_on_host()
        canvas = recipe.backend.canvas(output.canvas.sizes, recipe.pixel_format)

        def apply(row: int) -> None:
            if self._cancelled.is_set():
                raise CancelledError
            result = transform(decoded[row])
            wanted = decoded.dtype, decoded.shape[1:]
            if not isinstance(result, torch.Tensor) or (result.dtype, result.shape) != wanted:
                found = getattr(result, "dtype", type(result)), getattr(result, "shape", "")
                raise TypeError(f"transform must return what it gets, {wanted}, not {found}")
            canvas.put(row, result.permute(1, 2, 0).numpy())

        copies = range(0, len(decoded), self._size)
        recipe.workers.map(apply, [first + row for first in copies for row in kept])
        return canvas.dense()


def _bare(error: DataError) -> DataError:
    """Without the frames that raised it: they hold the batch, and skipped errors are kept."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
