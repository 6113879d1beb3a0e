"""The datasets that we know: where their files and labels are, and how their indices lead there."""

import operator
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ofpipe import _core
from ofpipe._augment.reading import library_name, name_of
from ofpipe._data_loader.forms import Form
from ofpipe._data_loader.turns import shareable
from ofpipe._image_dataset import ImageDataset
from ofpipe._pipeline.batches import Batch
from ofpipe._pipeline.fields import Field
from ofpipe._plan.order import Integers
from ofpipe._sources.files import open_files
from ofpipe._sources.interface import StoredSource
from ofpipe._sources.kinds import open_source

_TORCHVISIONS = ("ImageFolder", "ImageNet", "DatasetFolder")


class UnknownDatasetError(Exception):
    """Its message says what stands in the way."""


class NotUnderstoodError(Exception):
    """A batch is beyond what was read, so the dataset's own code has to make it, or raise."""


class Leaf(ABC):
    """A dataset that holds images itself, and no other datasets."""

    form = Form()  # of what its transform gets
    fields: tuple[Field, ...] = ()
    apply_exif_orientation = False
    clips_16_bit = False
    takes_next_if_bad = False

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self._source: StoredSource | None = None
        self._lock = threading.Lock()

    @abstractmethod
    def source(self, numbers: Integers, engine: _core.Engine | None) -> StoredSource:
        """One that has those samples as the dataset has them now."""

    @abstractmethod
    def labels(self, batch: Batch) -> list[Any]:
        """Before `targets`."""

    def targets(self, labels: list[Any]) -> list[Any]:
        if self.dataset.target_transform is None:
            return labels
        function = shareable(self.dataset.target_transform)
        return [function(label) for label in labels]


class _TorchvisionFolder(Leaf):
    """Users edit `samples`, so it is read anew for each batch."""

    clips_16_bit = True
    _paths: Sequence[Any] = ()

    @property
    def _samples(self) -> Sequence[Any]:
        samples: Sequence[Any] = self.dataset.samples
        return samples

    def source(self, numbers: Integers, engine: _core.Engine | None) -> StoredSource:
        samples = self._samples
        with self._lock:
            paths = self._paths
            if len(paths) != len(samples) or any(
                paths[n] != samples[n][0] for n in numbers.tolist()
            ):
                paths = [path for path, _ in samples]
                self._source, self._paths = open_files(paths, engine), paths
            assert self._source is not None
            return self._source

    def labels(self, batch: Batch) -> list[Any]:
        samples = self._samples
        return [samples[number][1] for number in batch.numbers.tolist()]


class _TimmFolder(_TorchvisionFolder):
    takes_next_if_bad = True

    @property
    def _samples(self) -> Sequence[Any]:
        samples: Sequence[Any] = self.dataset.reader.samples
        return samples

    def targets(self, labels: list[Any]) -> list[Any]:
        targets = iter(super().targets([label for label in labels if label is not None]))
        return [-1 if label is None else next(targets) for label in labels]


class _Ours(Leaf):
    def __init__(self, dataset: ImageDataset) -> None:
        super().__init__(dataset)
        self.form = Form("uint8" if dataset._as_tensor else "pillow")
        self.fields = (Field.of_integer(dataset._label_key),)
        self.apply_exif_orientation = dataset._spec.apply_exif_orientation

    def source(self, numbers: Integers, engine: _core.Engine | None) -> StoredSource:
        with self._lock:
            if self._source is None:
                data, key = self.dataset._dataset, self.dataset._image_key
                self._source = open_source(data, key, engine, None, index_dir=None)
            return self._source

    def labels(self, batch: Batch) -> list[Any]:
        return list(np.asarray(batch.fields[0]).tolist())


def kind_of(dataset: Any) -> type[Leaf]:
    """By exact type, since a subclass may do anything. Raises UnknownDatasetError."""
    name = library_name(dataset)
    if type(dataset) is ImageDataset:
        return _Ours
    if name in _TORCHVISIONS:
        folder = sys.modules["torchvision.datasets.folder"]
        uses_pillow = sys.modules["torchvision"].get_image_backend() == "PIL"
        if dataset.loader is not folder.pil_loader and not (
            dataset.loader is folder.default_loader and uses_pillow
        ):
            raise UnknownDatasetError(f"the dataset reads its files with {name_of(dataset.loader)}")
        _check_paths(dataset.samples)
        return _TorchvisionFolder
    if name == "ImageDataset":
        if library_name(dataset.reader) != "ReaderImageFolder":
            raise UnknownDatasetError(f"the dataset reads through {name_of(dataset.reader)}")
        usual = {"load_bytes": False, "input_img_mode": "RGB", "additional_features": None}
        for setting, value in usual.items():
            if (found := getattr(dataset, setting, value)) != value:
                raise UnknownDatasetError(f"the dataset has {setting}={found!r:.80}")
        _check_paths(dataset.reader.samples)
        return _TimmFolder
    kind = type(dataset)
    known = {*_TORCHVISIONS, "ImageDataset", "Subset", "ConcatDataset"}
    if parent := next((base.__name__ for base in kind.__mro__[1:] if base.__name__ in known), None):
        raise UnknownDatasetError(f"{kind.__name__} is a subclass of {parent}, and may do anything")
    raise UnknownDatasetError(f"ofpipe does not know the dataset {kind.__module__}.{kind.__name__}")


def _check_paths(samples: Sequence[Any]) -> None:
    if len(samples) and not (len(samples[0]) == 2 and isinstance(samples[0][0], str | os.PathLike)):
        raise UnknownDatasetError("the dataset's samples are not pairs of a path and a label")


def unwrapped(dataset: Any) -> Any:
    """Another DataLoader's `dataset` stands for the user's own."""
    return getattr(type(dataset), "_ofpipe_original", lambda same: same)(dataset)


def leaves_of(dataset: Any) -> Iterator[Any]:
    name = library_name(dataset := unwrapped(dataset))
    if name in ("Subset", "ConcatDataset"):
        for inner in [dataset.dataset] if name == "Subset" else dataset.datasets:
            yield from leaves_of(inner)
    else:
        yield dataset


def located(
    dataset: Any, indices: Sequence[Any], rows: Integers
) -> Iterator[tuple[Any, Integers, Integers]]:
    """Each leaf that those indices lead to, with their `rows` and its own numbers for them."""
    name = library_name(dataset := unwrapped(dataset))
    try:
        numbers = np.array(list(map(operator.index, indices)), np.int64)
    except (TypeError, OverflowError):
        raise NotUnderstoodError from None
    if not len(numbers) or numbers.min() < -len(dataset) or numbers.max() >= len(dataset):
        raise NotUnderstoodError
    numbers %= len(dataset)
    if name == "Subset":
        yield from located(dataset.dataset, [dataset.indices[n] for n in numbers.tolist()], rows)
    elif name == "ConcatDataset":
        starts = np.array([0, *dataset.cumulative_sizes])
        owners = starts.searchsorted(numbers, "right") - 1
        for owner in np.unique(owners).tolist():
            own = (numbers[owners == owner] - starts[owner]).tolist()
            yield from located(dataset.datasets[owner], own, rows[owners == owner])
    else:
        yield dataset, rows, numbers
