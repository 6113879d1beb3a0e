"""ImageDataset: a stand-in for torchvision's ImageFolder."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from ofpipe._backends.canvas import PixelFormat
from ofpipe._backends.choice import choose
from ofpipe._backends.interface import Resampling, upright_sizes
from ofpipe._base import checks
from ofpipe._plan import crops as plan
from ofpipe._records.dataset import OFRecordDataset
from ofpipe._records.features import describe
from ofpipe._records.parts import Source
from ofpipe._records.reader import sound
from ofpipe._records.record import FILENAME_KEYS, Record

_READ_AT_ONCE = 4096


class ImageDataset(Dataset[tuple[Any, Any]]):
    """Pairs of (image, label) for a DataLoader, as from torchvision's ImageFolder.

    Args:
        data: Whatever OFRecordDataset takes, or one.
        transform: Gets an RGB Pillow image, or with `as_tensor` a uint8 tensor (3, H, W).
        target_transform: Gets the label, an int.
        image_key, label_key: The features that hold the image file and the label.
        backend, apply_exif_orientation: As for ImageLoader.
    """

    def __init__(
        self,
        data: Source | OFRecordDataset,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        *,
        as_tensor: bool = False,
        image_key: str = "encoded",
        label_key: str = "class/label",
        backend: str = "auto",
        apply_exif_orientation: bool = False,
    ) -> None:
        self._records = data if isinstance(data, OFRecordDataset) else OFRecordDataset(data)
        self.transform, self.target_transform = transform, target_transform
        self._as_tensor = checks.flag("as_tensor", as_tensor)
        self._image_key, self._label_key = image_key, label_key
        self._upright = checks.flag("apply_exif_orientation", apply_exif_orientation)
        self._backend = choose(backend, 0, device="cpu").backend

    @cached_property
    def classes(self) -> list[str]:
        """The class names by label. Where none are stored, the labels themselves as text."""
        stored = self._records.classes
        return stored or [str(label) for label in range(max(self.targets, default=-1) + 1)]

    @cached_property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    @cached_property
    def targets(self) -> list[int]:
        """Each record's label. Like `samples`, it reads the whole dataset once."""
        return [label for _, label in self.samples]

    @cached_property
    def samples(self) -> list[tuple[str, int]]:
        """Each record's file name ("" if it has none) and label."""
        samples = []
        for start in range(0, len(self), _READ_AT_ONCE):
            numbers = np.arange(start, min(start + _READ_AT_ONCE, len(self)))
            for chunk in self._records._reader.read_chunks(numbers):
                samples += [(_name(record), self._label(record)) for record in map(sound, chunk)]
        return samples

    @property
    def imgs(self) -> list[tuple[str, int]]:
        return self.samples

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: SupportsIndex) -> tuple[Any, Any]:
        try:
            number = range(len(self))[index]
        except IndexError:
            raise IndexError(f"no image {index}: the dataset has {len(self)}") from None
        (record,) = self._records._reader.read(np.array([number]))
        label, pixels = self._label(record), self._decode(record)
        image = pixels if self._as_tensor else Image.fromarray(pixels.numpy())
        return (
            image if self.transform is None else self.transform(image),
            label if self.target_transform is None else self.target_transform(label),
        )

    def __repr__(self) -> str:
        return f"ImageDataset({len(self)} images, transform={self.transform!r})"

    def _label(self, record: Record) -> int:
        kind, values = record.values(self._label_key)
        if kind not in ("int32_list", "int64_list") or len(values) != 1:
            found = describe(kind, len(values))
            raise record.error(
                f"feature {self._label_key!r} must hold one integer, but has {found}"
            )
        return int(values[0])

    def _decode(self, record: Record) -> torch.Tensor:
        images = [record.image(self._image_key)]
        if not (failures := self._backend.inspect(images, self._upright)):
            sizes, orientations = upright_sizes(images, self._upright)
            crops = plan.window_crops(plan.whole_windows(sizes))
            crops[:, plan.ORIENTATION] = orientations
            canvas = self._backend.canvas(sizes, PixelFormat(channels_last=not self._as_tensor))
            outcome = self._backend.decode(images, crops, Resampling(), canvas, np.arange(1))
            if not (failures := outcome.failures):
                return canvas.ragged()[0]
        raise record.error(failures[0])


def _name(record: Record) -> str:
    keys = record.keys()
    key = next((key for key in FILENAME_KEYS if key in keys), None)
    return record.single_bytes(key).decode(errors="surrogateescape") if key else ""
