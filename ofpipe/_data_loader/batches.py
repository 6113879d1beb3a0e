"""BatchMaker: from a list of a dataset's indices to its samples, through the pipeline."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from ofpipe._augment.reading import name_of
from ofpipe._augment.schedule import Course, Schedule
from ofpipe._backends.formats import Resampling
from ofpipe._base.errors import MachineError, warn
from ofpipe._base.threads import stop_if_exiting
from ofpipe._data_loader.datasets import Leaf, NotUnderstoodError, located
from ofpipe._data_loader.forms import FormChangedError
from ofpipe._data_loader.recipes import Recipe
from ofpipe._data_loader.turns import shareable
from ofpipe._data_loader.understanding import Understanding
from ofpipe._pipeline.batches import Batch, chunks_of, load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._pipeline.transforms import call_seeded
from ofpipe._plan.crops import Crops, Sizes
from ofpipe._plan.draws import derive_key, uniforms, words
from ofpipe._plan.moves import Frames, MisfitError, frames_after
from ofpipe._plan.order import Integers
from ofpipe._sources.interface import StoredSource

EVERY_POSITION = Course(1, 2**63 - 1)
NO_MORE = Course(1, 0)


class Request(NamedTuple):
    """All keys are fixed, and the seed is in `start`: sample i draws at the position start + i."""

    indices: Sequence[Any]
    start: int
    course: Course = EVERY_POSITION

    def seed(self, purpose: str) -> int:
        return derive_key(purpose, self.start)


def start_of(*seed: int | str) -> int:
    """With room for any epoch after it."""
    return derive_key(*seed) >> 2


class Made(list[Any]):
    """A batch's samples. Where the images lie in one tensor already, collating takes that."""

    images: torch.Tensor | None = None
    collated: tuple[Callable[[Any], Any], Any] | None = None  # a function, and what it gave

    def collate(self, function: Callable[[Any], Any]) -> Any:
        if self.collated and self.collated[0] is function:
            return self.collated[1]
        if function is default_collate and self.images is not None:
            return [self.images, default_collate([target for _, target in self])]
        return shareable(function)(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _Plan:
    """For one call of the pipeline, which asks for the margins right after the crops."""

    frames: Frames

    def __init__(self, recipe: Recipe) -> None:
        self._geometry = recipe.geometry

    def __call__(self, counters: Integers, sizes: Sizes) -> Crops:
        self.frames = frames_after(self._geometry.moves, counters, sizes)
        return self.frames.crops(is_resized=bool(self._geometry.resamplings))


@dataclass(frozen=True)
class _Output(OutputSpec):
    def margins(self, crops: Crops) -> Sizes:
        assert isinstance(self.plan, _Plan)
        return self.plan.frames.margins()


class _Part(NamedTuple):
    """The samples of a batch that share their files, recipe and interpolation."""

    rows: Integers
    images: list[Any]
    dense: torch.Tensor | None
    targets: list[Any]


class BatchMaker:
    """Keeps to the transforms as they were when it was made. Several threads may call it."""

    def __init__(self, understanding: Understanding, runtime: Runtime) -> None:
        self._understanding, self._runtime = understanding, runtime
        self._schedules: dict[int, tuple[Recipe, Schedule]] = {}
        self._own_turn = threading.Lock()

    def make(self, request: Request, cancelled: threading.Event | None = None) -> Made:
        understanding = self._understanding
        try:
            if understanding.obstacle:
                raise NotUnderstoodError
            return self._joined(list(self._parts(understanding, request, cancelled)))
        except FormChangedError as error:
            self._understanding = understanding.with_form_changer(error.args[0])
            return self.make(request, cancelled)
        except NotUnderstoodError:
            pass
        with self._own_turn:
            return Made(call_seeded("the dataset", self._own, request.seed("own"), request.indices))

    def _own(self, indices: Sequence[Any]) -> list[Any]:
        dataset = self._understanding.dataset
        if callable(getattr(dataset, "__getitems__", None)):
            return list(dataset.__getitems__(indices))
        return [dataset[index] for index in indices]

    def _parts(
        self, understanding: Understanding, request: Request, cancelled: threading.Event | None
    ) -> Iterator[_Part]:
        all_rows = np.arange(len(request.indices))
        for dataset, rows, numbers in located(understanding.dataset, request.indices, all_rows):
            leaf, recipe, plain = understanding.of(dataset)
            part = partial(self._part, leaf, request.start, rows, numbers, cancelled)
            if schedule := self._schedule(recipe):
                schedule.prepare(request.start + all_rows, request.course)
            ways = recipe.geometry.resamplings or (Resampling(),)
            groups = [np.ones(len(rows), bool)]
            if len(ways) > 1:
                drawn = uniforms(derive_key("interpolation"), request.start + rows, 1)[0]
                groups = [(drawn * len(ways)).astype(int) == way for way in range(len(ways))]
            for resampling, group in zip(ways, groups, strict=True):
                spec, left = _spec(leaf, recipe, resampling, schedule), group
                while left.any():
                    try:
                        yield part(recipe, spec, left)
                        break
                    except MisfitError as error:
                        left = left & ~np.isin(request.start + rows, error.args[0])
                if (misfits := group & ~left).any():
                    yield part(plain, _spec(leaf, plain, Resampling(), None), misfits)

    def _part(
        self,
        leaf: Leaf,
        start: int,
        rows: Integers,
        numbers: Integers,
        cancelled: threading.Event | None,
        recipe: Recipe,
        spec: Spec,
        chosen: Any,
    ) -> _Part:
        positions = start + rows[chosen]
        batch = self._load(leaf, spec, numbers[chosen], positions, cancelled)
        return _Part(rows[chosen], *self._finished(leaf, recipe, batch, positions))

    def _schedule(self, recipe: Recipe) -> Schedule | None:
        if id(recipe) not in self._schedules:
            if (step := recipe.step) is None or recipe.geometry.size is None:
                return None
            schedule = Schedule(step, recipe.geometry.size, derive_key("augment"), 1, NO_MORE)
            self._schedules.setdefault(id(recipe), (recipe, schedule))
        return self._schedules[id(recipe)][1]

    def _load(
        self,
        leaf: Leaf,
        spec: Spec,
        numbers: Integers,
        positions: Integers,
        cancelled: threading.Event | None,
    ) -> Batch:
        runtime = self._runtime
        source = leaf.source(numbers, runtime.engine)

        def next_ones(bad: Integers, attempt: int) -> Integers:
            return (numbers[positions.searchsorted(bad)] + attempt + 1) % len(source)

        batch = load_batch(
            runtime,
            spec,
            source,
            numbers,
            positions,
            chunks=_fetched(source, numbers, runtime, cancelled),
            stand_ins=next_ones if leaf.takes_next_if_bad else None,
            cancelled=cancelled,
        )
        for *_, error in batch.replaced:
            warn(f"the next sample takes the place of a bad one, as timm has it: {error}")
        for row in [row for row, why in batch.errors.items() if isinstance(why, MachineError)]:
            raise batch.errors.pop(row)
        return batch.or_raise()

    def _finished(
        self, leaf: Leaf, recipe: Recipe, batch: Batch, positions: Integers
    ) -> tuple[list[Any], torch.Tensor | None, list[Any]]:
        form, labels = recipe.form, leaf.labels(batch)
        seed = derive_key("targets", int(positions[0]))
        targets = call_seeded("target_transform", leaf.targets, seed, labels)
        dense = None if recipe.geometry.size is None else batch.dense(0)[0]
        planes = batch.outputs[0].ragged() if dense is None else dense.unbind()
        if recipe.tail:
            seeds = words(derive_key("tail"), positions).tolist()
            run = partial(_run_tail, recipe)
            return self._runtime.workers.map(run, [*zip(planes, seeds, strict=True)]), None, targets
        is_plain = form.kind != "pillow" and form.channels == 3
        images = list(planes) if is_plain and not form.is_tv_tensor else [*map(form.of, planes)]
        return images, dense if is_plain else None, targets

    def _joined(self, parts: list[_Part]) -> Made:
        made = Made([None] * sum(len(part.rows) for part in parts))
        for part in parts:
            for row, *sample in zip(part.rows.tolist(), part.images, part.targets, strict=True):
                made[row] = tuple(sample)
        tensors = [part.dense for part in parts if part.dense is not None]
        if len(tensors) == len(parts) and len({(t.dtype, t.shape[1:]) for t in tensors}) == 1:
            made.images = tensors[0] if len(parts) == 1 else self._interleaved(parts, tensors)
        return made

    def _interleaved(self, parts: list[_Part], tensors: list[torch.Tensor]) -> torch.Tensor:
        """In NumPy, since torch would start a team of threads for it."""
        memory = self._runtime.buffers.take(sum(tensor.nbytes for tensor in tensors))
        by_row = memory.reshape(-1, tensors[0][0].nbytes)
        for part, tensor in zip(parts, tensors, strict=True):
            by_row[part.rows] = tensor.flatten(1).view(torch.uint8).numpy()
        return torch.from_numpy(memory).view(tensors[0].dtype).view(-1, *tensors[0].shape[1:])


def _spec(leaf: Leaf, recipe: Recipe, resampling: Resampling, schedule: Schedule | None) -> Spec:
    geometry, pixel_format = recipe.geometry, replace(recipe.format, clips_16_bit=leaf.clips_16_bit)
    output = _Output(_Plan(recipe), geometry.size, 1, pixel_format, resampling, schedule)
    if geometry.fill is not None:
        output = replace(output, padding="around")
    return Spec((output,), leaf.fields, leaf.apply_exif_orientation)


def _run_tail(recipe: Recipe, sample: tuple[torch.Tensor, int]) -> Any:
    def run(image: Any) -> Any:
        for step in recipe.tail:
            image = step(image)
        return image

    return call_seeded(name_of(recipe.tail[0]), run, sample[1], recipe.form.of(sample[0]))


def _fetched(
    source: StoredSource, numbers: Integers, runtime: Runtime, cancelled: threading.Event | None
) -> Iterator[slice]:
    """On slow storage, all files of a chunk are asked for at once."""
    storage = source.storage
    for chunk in chunks_of(runtime, source, numbers):
        if storage is not None and storage.is_slow:
            hold = storage.hold(spans := source.spans(numbers[chunk]))
            storage.fetch(spans)
            while not hold.wait(0.1):
                stop_if_exiting()
                if cancelled and cancelled.is_set():
                    raise CancelledError
        yield chunk
