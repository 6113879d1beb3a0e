"""Defines ImageDataset, which replaces torchvision's ImageFolder."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, SupportsIndex

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.image_files.rgb_conversion import Background, RgbConversion
from ofpipe._base import checks
from ofpipe._base.errors import DataError
from ofpipe._deferred.files import deferred_file
from ofpipe._deferred.scope import current, in_scope
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.single import CORE_BACKENDS, plain_image, plain_pixels
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._records.features import describe
from ofpipe._records.index import LABEL_KEY
from ofpipe._records.parts import Locations
from ofpipe._records.record import FILENAME_KEYS, Record
from ofpipe._sources.dataset import OFRecordDataset, open_source
from ofpipe._sources.image_list import images_of_records
from ofpipe._sources.in_place import ListedRecord
from ofpipe._sources.kinds import check_classes, open_in_place
from ofpipe._sources.ofrecord import unless_bad


class ImageDataset(Dataset[tuple[Any, Any]]):
    """Gives pairs of image and label for a DataLoader, as torchvision's ImageFolder does.

    `backend`, `apply_exif_orientation`, `bit_depth`, `value_range` and `background` are
    `ImageLoader`'s.

    Args:
        data: Is whatever `ImageLoader` takes, such as a folder per class.
        transform: Gets an RGB Pillow image, or with `as_tensor` a uint8 tensor (3, H, W).
        target_transform: Gets the label, an int.
        image_key: Names the feature that holds the image file, as `label_key` does the label's.

    Example:
        dataset = ofpipe.ImageDataset("photos/")
        image, label = dataset[0]
        print(image.size, dataset.classes[label])
    """

    def __init__(
        self,
        data: Locations | OFRecordDataset,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        *,
        as_tensor: bool = False,
        image_key: str = "encoded",
        label_key: str = "class/label",
        backend: str = "auto",
        apply_exif_orientation: bool = False,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        background: Background = None,
    ) -> None:
        self.transform, self.target_transform = transform, target_transform
        self._as_tensor = checks.flag("as_tensor", as_tensor)
        self._image_key, self._label_key = image_key, label_key
        to_rgb = RgbConversion(bit_depth, value_range, background)
        output = OutputSpec(format=PixelFormat(channels_last=not self._as_tensor))
        self._spec = Spec((output,), apply_exif_orientation=apply_exif_orientation, to_rgb=to_rgb)
        self._runtime = Runtime(0, backend).checked()
        self._uses_core = backend in CORE_BACKENDS
        self._listed = open_in_place(data, image_key, None, needs_labels=label_key == LABEL_KEY)
        if self._listed is None:
            self._source = open_source(data, None, self._runtime.engine)
            if label_key == LABEL_KEY:
                check_classes(self._source, data)

    @property
    def _dataset(self) -> Any:
        return self._source.dataset if self._listed is None else self._listed

    @cached_property
    def classes(self) -> list[str]:
        """Lists the class names by label. Where none are stored, the labels serve as names."""
        stored = self._dataset.classes
        return stored or [str(label) for label in range(max(self.targets, default=-1) + 1)]

    @cached_property
    def class_to_idx(self) -> dict[str, int]:
        """Maps each class name to its label."""
        return {name: label for label, name in enumerate(self.classes)}

    @cached_property
    def targets(self) -> list[int]:
        """Lists the labels. With indexed parts and the default `label_key`, it reads no image."""
        if self._listed:
            if self._label_key == LABEL_KEY and self._listed._manifest.labels:
                return list(self._listed.column(LABEL_KEY).tolist())
            return [self._label(self._record(number)) for number in range(len(self))]
        if self._label_key == LABEL_KEY:  # the only feature that the index can vouch for
            with suppress(DataError):
                labels = self._dataset.column(LABEL_KEY)
                if labels.dtype == np.int64 and labels.ndim == 1:
                    return list(labels[: len(self)].tolist())
        return [label for _, label in self.samples]  # its error names the record that is wrong

    @cached_property
    def samples(self) -> list[tuple[str, int]]:
        """Lists pairs of name and label. The name is a file's path, a record's filename, or ""."""
        if self._listed:
            manifest = self._listed._manifest
            paths = (manifest.files.path(manifest.image(row)) for row in range(len(manifest)))
            return list(zip(paths, self.targets, strict=True))
        chunks = self._source.read_chunks(np.arange(len(self)))
        records = (unless_bad(record) for chunk in chunks for record in chunk)
        return [(_name(record), self._label(record)) for record in records]

    @property
    def imgs(self) -> list[tuple[str, int]]:
        """Returns `samples`, for which torchvision also has this name."""
        return self.samples

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: SupportsIndex) -> tuple[Any, Any]:
        try:
            number = range(len(self))[index]
        except IndexError:
            raise IndexError(f"no image {index}: the dataset has {len(self)}") from None
        record = self._record(number)
        label, image = self._label(record), self._deferred(record)
        if image is None:
            image = in_scope(None, partial(self._decoded, record))  # no deferring in there
        return (
            image if self.transform is None else self.transform(image),
            label if self.target_transform is None else self.target_transform(label),
        )

    def _record(self, number: int) -> Record | ListedRecord:
        if self._listed:
            return ListedRecord(self._listed, number)
        return self._source.read(np.array([number]))[0]

    def _decoded(self, record: Record | ListedRecord) -> Any:
        spec, file = self._spec, record.image(self._image_key)
        settings, as_image = (spec.apply_exif_orientation, spec.to_rgb), not self._as_tensor
        pixels = plain_pixels(file, None, as_image, *settings) if self._uses_core else None
        if pixels is None:
            if self._uses_core and as_image and (image := plain_image(file.data, *settings)):
                image = image.copy()  # like one from an array, it must have no file and no info
                image.info.clear()
                return image
            source = images_of_records([record], self._image_key)
            batch = load_batch(self._runtime, spec, source, np.arange(1)).or_raise()
            pixels = batch.outputs[0].ragged()[0].numpy()
        return Image.fromarray(pixels) if as_image else torch.from_numpy(pixels)

    def _deferred(self, record: Record | ListedRecord) -> Any:
        """Returns None outside ofpipe's DataLoader, and for a file that the core does not take."""
        if not (scope := current.scope) or not self._uses_core:
            return None
        data = bytes(record.image(self._image_key).data)
        settings = self._spec.apply_exif_orientation, bool(self._spec.to_rgb.background)
        return deferred_file(scope, data, *settings, self._as_tensor)

    def __repr__(self) -> str:
        return f"ImageDataset({len(self)} images, transform={self.transform!r})"

    def _label(self, record: Record | ListedRecord) -> int:
        kind, values = record.values(self._label_key)
        if kind not in ("int32_list", "int64_list") or len(values) != 1:
            found = describe(kind, len(values))
            cause = f"feature {self._label_key!r:.80} must hold one integer, but has {found}"
            raise record.error(cause)
        return int(values[0])


def _name(record: Record) -> str:
    keys = record.keys()
    key = next((key for key in FILENAME_KEYS if key in keys), None)
    return record.single_bytes(key).decode(errors="surrogateescape") if key else ""
