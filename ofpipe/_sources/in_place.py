"""Defines InPlaceDataset, which gives the samples of a folder, a list or shards by their number."""

import operator
import os
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import DataError, listed, printable
from ofpipe._listing.annotations.boxes import FITTED_KEYS, FRAME, fitted, read_header
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.kinds import NotAtRandomError
from ofpipe._listing.labels import NO_LABEL
from ofpipe._listing.manifest import IMAGE_KEY as IMAGE_KEY
from ofpipe._listing.manifest import Manifest, sample_fields
from ofpipe._listing.opening import listing_options, read_manifest
from ofpipe._listing.unreadable import moved
from ofpipe._records import features
from ofpipe._records.index import LABEL_KEY
from ofpipe._records.parts import Location, Locations
from ofpipe._sources.index_folder import IndexDir, KeptListing, chosen_folder
from ofpipe._sources.members import reader_of
from ofpipe._sources.whole_column import RowValues, column_of

LABEL_FIELDS = (LABEL_KEY, "class/synset", "class/text")


class InPlaceDataset:
    """Reads images where they lie, as a sequence of dicts. Nothing is copied.

    A loader makes one from its `data`. Make it yourself to say where the labels and annotations
    come from, or to share one listing between loaders. The dicts have the features that `ofpipe
    convert` would store, but for those that describe the image. docs/sources.md has the rules.

    Args:
        data: It names a folder of images, a list file, COCO's JSON, images, or tar or zip shards.
        root: It is the folder where a list's paths start, or the folder of an archive to take.
        labels: It names a file that has the labels of a folder or archive. False means none.
        classes: It gives the class names by label, as a list, a .txt file or another dataset.
            "sorted" numbers them as ImageFolder does, and "numbers" takes each name for its number.
        image_key: It names the column or WebDataset member that holds the image.
        label_key: It names that of the label. "folder" makes each folder with images a class.
        masks: It is a folder or pattern with a mask for each image, which becomes the field
            `mask`. "paired" takes only the images that have one in a folder beside them.
        boxes: It names a folder of YOLO's text or Pascal VOC's XML, or COCO's JSON.
        index_dir: The listing of archives is kept there, as for `ImageLoader`.

    Attributes:
        classes: It holds the class names by label, or None if there are none.

    Example:
        validation = ofpipe.InPlaceDataset("photos/", classes=["dog", "bird", "cat"])
        loader = ofpipe.ImageLoader(validation, 32, train=False)
    """

    def __init__(
        self,
        data: Locations,
        *,
        root: Location | None = None,
        labels: Location | Literal[False] | None = None,
        classes: Location | Sequence[str] | None = None,
        image_key: str | None = None,
        label_key: str | None = None,
        masks: Location | None = None,
        boxes: Location | None = None,
        index_dir: IndexDir = None,
    ) -> None:
        given = {"root": root, "labels": labels, "classes": classes, "masks": masks, "boxes": boxes}
        self._open(data, given | {"image_key": image_key, "label_key": label_key}, index_dir)

    def _open(self, data: Locations, given: dict[str, Any], index_dir: IndexDir) -> None:
        paths = [os.fspath(p) for p in ([data] if isinstance(data, str | os.PathLike) else data)]
        if not paths:
            raise ValueError("data is an empty list: it must name a path")
        folder = None if _core.missing_reason else chosen_folder(index_dir)
        options = listing_options(**given, cache=folder and KeptListing(folder))
        try:
            self._manifest = manifest = read_manifest(paths, options)
            if isinstance(manifest.files, Archives):
                _check_members(manifest, manifest.files)
        except NotAtRandomError as error:
            command = f"ofpipe convert {shlex.join(paths[:3])}{' ...' * (len(paths) > 3)} data/"
            advice = f"so it cannot be read at random: run `{command}`, and load data/"
            raise ValueError(printable(f"{error}, {advice}")) from None
        self.classes: list[str] | None = manifest.classes
        self._image_keys = {IMAGE_KEY, options.image_key}
        values = manifest.labels.values if manifest.labels else [NO_LABEL]
        self._numbers = np.array([number or 0 for number, _ in values], np.int64)
        stores = {manifest.files, *(attached.files for attached in manifest.attached)}
        self._readers = {files: reader_of(files) for files in stores}

    def column(self, key: str) -> NDArray[Any]:
        """Returns one feature of all samples, as `OFRecordDataset.column` does."""
        if key == LABEL_KEY and (labels := self._manifest.labels):
            return self._numbers.take(labels.codes)
        if key == "filename":
            names = [name.encode(errors="surrogateescape") for name in self._manifest.names]
            return np.array(names, object)

        def values(number: int) -> RowValues | DataError:
            record = ListedRecord(self, number)
            return RowValues(*record.values(key)) if key in record.keys() else record.absence(key)  # noqa: SIM118

        return column_of(key, map(values, range(len(self))), len(self), self._manifest.error)

    def __len__(self) -> int:
        return len(self._manifest)

    def __getitem__(self, index: SupportsIndex) -> dict[str, features.FeatureValue]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"sample {number} is out of range: the dataset has {len(self)}")
        record = ListedRecord(self, number % len(self))
        record.read_files()
        return {key: features.to_value(*record.values(key)) for key in record.keys()}  # noqa: SIM118

    def __iter__(self) -> Iterator[dict[str, features.FeatureValue]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"InPlaceDataset({len(self)} samples in {self._manifest.kind})"


def _check_members(manifest: Manifest, archives: Archives) -> None:
    """Refuses the members of a compressed archive, and notes those that cannot be read."""
    if archives.is_streamed(None) or archives.has_faults:
        for row in range(len(manifest)):
            for files, member in manifest.files_at(row).values():
                if files.is_streamed(member):
                    raise NotAtRandomError(f"{files.error(member, '').part} is compressed")
                if files is archives and (fault := files.status(member).fault):
                    manifest.faults[row] = fault


class ListedRecord:
    """Gives one sample the methods of a Record. Its files are read when they are asked for.

    Args:
        header: It has the image's width, height and orientation, if the caller knows them.
    """

    def __init__(self, dataset: InPlaceDataset, index: int, header: Sequence[int] = ()) -> None:
        self._dataset, self.index, self._header = dataset, index, header
        self._manifest, self._contents = dataset._manifest, dict[str, bytes]()
        self._files = self._manifest.files_at(index)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        manifest, row = self._manifest, self.index
        return sample_fields(row, manifest.names[row], manifest.label(row), manifest.fields_at(row))

    def fit_boxes(self) -> None:
        """Fits the boxes to the image, whose size may differ from the one they were drawn on."""
        if FRAME in self._fields:
            data = None if self._header else self.single_bytes(IMAGE_KEY)
            try:
                width, height, orientation = read_header(data) if data is not None else self._header
                self._fields = fitted(self._fields, (width, height), orientation)
            except DataError as error:
                raise self.error(error.cause) from error

    def keys(self) -> list[str]:
        return sorted({*self._fields, *self._files} - {FRAME})

    def values(self, key: str) -> tuple[str | None, list[Any]]:
        if key in self._files or key in self._dataset._image_keys:
            return "bytes_list", [self.single_bytes(key)]
        if key in FITTED_KEYS:
            self.fit_boxes()
        if key not in self._fields:
            raise self.absence(key)
        if type(value := self._fields[key]) is int and abs(value) < 2**31:
            return "int32_list", [value]
        return (None, []) if value is None else features.classify(key, value)

    def absence(self, key: str) -> DataError:
        if key in LABEL_FIELDS and self._manifest.doubt:
            return self._manifest.doubt
        advice = "; for data without labels, give ImageLoader other fields, or fields=()"
        cause = f"no feature {key!r:.80}; it has {listed(self.keys())}"
        return self.error(cause + advice * (key == LABEL_KEY))

    def read_files(self) -> None:
        for key in self._files:
            self.single_bytes(key)
        self.fit_boxes()

    def single_bytes(self, key: str) -> bytes:
        key = IMAGE_KEY if key in self._dataset._image_keys else key
        if key not in self._files:
            raise self.error(f"no file {key!r:.80}; it has {listed(list(self._files))}")
        if cause := self._manifest.faults.get(self.index):
            raise self.error(cause)
        if key not in self._contents:
            files, member = self._files[key]
            (data,), faults = self._dataset._readers[files].read(np.array([member]))
            if faults:
                raise moved(faults[0], files.error(member, ""))
            self._contents[key] = data
        return self._contents[key]

    def image(self, key: str) -> EncodedImage:
        return EncodedImage(self.single_bytes(key))

    def error(self, cause: str) -> DataError:
        return self._manifest.files.error(self._manifest.image(self.index), cause)
