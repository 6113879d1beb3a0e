"""InPlaceDataset: a folder, a list or shards, as they were listed."""

import operator
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.checksums import checksum
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import DataError, listed, printable, shortened, warn
from ofpipe._listing import recognition
from ofpipe._listing.classes import Labeller, classes_of, load_classes
from ofpipe._listing.interface import (
    LABEL_KEY,
    NO_LABEL,
    Choices,
    ImageSource,
    Keys,
    Label,
    checked_choices,
)
from ofpipe._listing.names import is_image_name
from ofpipe._listing.path_lists import PathListSource
from ofpipe._listing.places import EMPTY, NONE, ArchivedFiles, Files, NotInPlaceError
from ofpipe._listing.unreadable import moved
from ofpipe._records import features
from ofpipe._records.parts import Location, Locations, is_url
from ofpipe._sources.archive_members import ArchiveMembers
from ofpipe._sources.paths import Paths
from ofpipe._sources.pieces import LooseFiles, Pieces
from ofpipe._sources.samples import Integers
from ofpipe._sources.whole_column import Values, column_of

IMAGE_KEY = "encoded"
_MOST_PATTERNS = 64
_PATTERN = re.compile(r"^~|[*?[{]")
_WITHOUT_LABELS = "; for data without labels, name other fields, or pass fields=()"


class InPlaceDataset:
    """Images that are loaded where they lie, as a sequence of dicts. Nothing is copied or written.

    A loader makes one from its `data`. Make it yourself to say where the labels come from, or to
    share one listing between loaders. The dicts have the features that `ofpipe convert` would
    store, but for those that describe the image, in the forms that OFRecordDataset gives.

    Args:
        data: A folder of images, a list file, COCO's JSON, image paths, or tar or zip shards.
        root: The folder where a list's paths start, or which folder of an archive to take.
        labels: A file that has the labels of a folder or archive, or False for none.
        classes: The class names by label: a list of them, or a .txt file with one a line.
        image_key, label_key: The column or WebDataset member of the image and of the label.
            `label_key="folder"` makes each folder that holds images a class.

    Attributes:
        classes: The class names by label, if there are any.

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
    ) -> None:
        given = None if classes is None else load_classes(classes)
        choices = checked_choices(Keys(image_key, label_key), root, labels, given is not None)
        paths = [data] if isinstance(data, str | os.PathLike) else data
        locations = [os.fspath(path) for path in paths]
        if not locations:
            raise ValueError("data is an empty list: it must name a path")
        try:
            listing = _listed(locations, choices._replace(in_place=True, keep_order=True))
            self._take_places(listing)
        except NotInPlaceError as error:
            more = " ..." if len(locations) > 3 else ""
            command = f"ofpipe convert {shlex.join(locations[:3])}{more} data/"
            advice = f"so it cannot be read at random: run `{command}`, and load data/"
            raise ValueError(printable(f"{error}, {advice}")) from None
        self._image_keys = {IMAGE_KEY, image_key}
        self._is_folder = os.path.isdir(os.path.expanduser(locations[0]))
        self._take_labels(listing, Labeller(listing, given))
        sums = [listing.names.content, listing.names.ends, self._label_of, self._label_numbers]
        if isinstance(self._pieces, ArchiveMembers):  # shards may number their members alike
            sums.append(self._pieces.spans(self._image_pieces(np.arange(len(self))))[:, 2])
        self._fingerprint = "".join(f"{checksum(bytes(each)):08x}" for each in sums)

    def _take_places(self, listing: ImageSource) -> None:
        pieces, images, others, self._features = listing.places()
        self._kind, self._count = listing.kind, len(listing)
        self._images = None if images == range(len(pieces.names)) else np.array(images, np.int64)
        self._others = {key: np.array(found, np.int64) for key, found in others.items()}
        self._pieces = self._open_pieces(pieces)
        # Where the paths hold the same names, these are not kept twice.
        is_same = isinstance(pieces, Files) and pieces == (self._pieces.paths.prefix, listing.names)
        self._names = None if is_same and self._images is None else listing.names
        self._faults = {row: fault.cause for row, fault in listing.faults.items()}

    def _open_pieces(self, pieces: Files | ArchivedFiles) -> Pieces:
        if isinstance(pieces, Files):
            return LooseFiles(Paths.of_texts(*pieces))
        images = self._image_pieces(np.arange(len(self)))
        for wanted in images, *self._others.values():
            if len(hidden := wanted[(wanted >= 0) & (pieces.pieces[wanted, 0] < 0)]):
                archive = pieces.archives[pieces.archive_of[hidden[0]]]
                raise NotInPlaceError(f"{archive} is compressed")
        return ArchiveMembers(pieces, images)

    def _take_labels(self, listing: ImageSource, labeller: Labeller) -> None:
        places: dict[Label, int] = {}
        runs, counts = [], []
        for label, run in groupby(listing.labels):
            runs.append(places.setdefault(label, len(places)))
            counts.append(len(list(run)))
        if NO_LABEL in places and len(places) > 1:
            warn("some images have no label while others have; the loader will refuse those")
        self._labels = [labeller.resolve(label) for label in places]
        self._all_have_labels = NO_LABEL not in places
        self._label_of = np.array(runs, np.min_scalar_type(len(places))).repeat(counts)
        self._label_numbers = np.array([number or 0 for number, _ in self._labels], np.int64)
        self.classes: list[str] | None = labeller.classes or classes_of(self._labels)

    def column(self, key: str) -> NDArray[Any]:
        """One feature of all samples, as from `OFRecordDataset.column`. No image is read for it."""
        if key == LABEL_KEY and self._all_have_labels:
            return self._label_numbers.take(self._label_of)

        def values(record: ListedRecord) -> Values | DataError:
            try:
                return record.values(key)
            except DataError as error:
                if key in record.keys():  # noqa: SIM118
                    raise
                return error

        records = map(self._record, range(len(self)))
        return column_of(key, map(values, records), len(self), self._error)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> dict[str, features.FeatureValue]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"sample {number} is out of range: the dataset has {len(self)}")
        record = self._record(number % len(self))
        return {key: features.to_value(*record.values(key)) for key in record.keys()}  # noqa: SIM118

    def __iter__(self) -> Iterator[dict[str, features.FeatureValue]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"InPlaceDataset({len(self)} samples in {self._kind})"

    def _record(self, number: int) -> "ListedRecord":
        return ListedRecord(self, number)

    def _image_pieces(self, numbers: Integers) -> Integers:
        return numbers if self._images is None else self._images.take(numbers)

    def _image_piece(self, number: int) -> int:
        return number if self._images is None else int(self._images[number])

    def _name(self, number: int) -> str:
        return self._pieces.paths.name(number) if self._names is None else self._names[number]

    def _paths(self) -> Sequence[str]:
        """Of the images, as the user would write them; of an archive's members, their names."""
        return [self._pieces.name(self._image_piece(number)) for number in range(len(self))]

    def _error(self, number: int, cause: str) -> DataError:
        return self._pieces.error(self._image_piece(number), cause)


def _listed(locations: list[str], choices: Choices) -> ImageSource:
    if is_url(locations[0]):
        raise ValueError(
            f"{printable(shortened(locations[0]))}: images are loaded in place only from a local "
            "or mounted disk; for remote storage, make parts with `ofpipe convert`"
        )
    # To expand a million paths would take a look at each file. A missing one is a bad sample.
    are_plain = len(locations) > 1 and not any(map(_is_pattern, locations[:_MOST_PATTERNS]))
    if are_plain and not choices.label_file and all(map(is_image_name, locations)):
        return PathListSource(locations, choices)
    listing = recognition.open_source(locations, None, choices)
    if not len(listing):
        raise DataError("the dataset is empty: it has no images", part=locations[0])
    return listing


def _is_pattern(path: str) -> bool:
    """The name of a file or folder that exists may hold brackets too."""
    while _PATTERN.search(path) and not os.path.exists(path):
        path, name = os.path.split(path)
        if _PATTERN.search(name):
            return True
    return False


class ListedRecord:
    """One sample, with the methods of a Record. Files are read when they are asked for."""

    def __init__(self, dataset: InPlaceDataset, index: int) -> None:
        self._dataset, self.index = dataset, index
        self._files: dict[str, bytes] = {}

    @cached_property
    def _pieces(self) -> dict[str, int]:
        dataset = self._dataset
        found = {key: int(pieces[self.index]) for key, pieces in dataset._others.items()}
        found[IMAGE_KEY] = dataset._image_piece(self.index)
        return {key: piece for key, piece in found.items() if piece != NONE}

    @cached_property
    def _plain(self) -> dict[str, Any]:
        dataset = self._dataset
        number, name = dataset._labels[dataset._label_of[self.index]]
        found = {} if name is None else {"class/synset": name, "class/text": name}
        found |= dataset._features(self.index) if dataset._features else {}
        own = {"data_id": str(self.index), "filename": dataset._name(self.index)}
        return found | own | ({} if number is None else {LABEL_KEY: number})

    def keys(self) -> list[str]:
        return sorted({*self._plain, *self._pieces})

    def values(self, key: str) -> Values:
        key = IMAGE_KEY if key in self._dataset._image_keys else key
        if key in self._pieces:
            return "bytes_list", [] if self._pieces[key] == EMPTY else [self.single_bytes(key)]
        if key not in self._plain:
            advice = _WITHOUT_LABELS if key == LABEL_KEY else ""
            raise self.error(f"no feature {key!r:.80}; it has {listed(self.keys())}{advice}")
        value = self._plain[key]
        if type(value) is int and abs(value) < 2**31:
            return "int32_list", [value]
        return (None, []) if value is None else features.classify(key, value)

    def read_files(self) -> None:
        for key, piece in self._pieces.items():
            if piece != EMPTY:
                self.single_bytes(key)

    def single_bytes(self, key: str) -> bytes:
        key = IMAGE_KEY if key in self._dataset._image_keys else key
        if self._pieces.get(key, NONE) < 0:
            raise self.error(f"no file {key!r:.80}; it has {listed(list(self._pieces))}")
        if cause := self._dataset._faults.get(self.index):
            raise self.error(cause)
        if key not in self._files:
            pieces, piece = self._dataset._pieces, self._pieces[key]
            (data,), faults = pieces.read(np.array([piece]))
            if faults:
                raise moved(faults[0], pieces.error(piece, ""))
            self._files[key] = data
        return self._files[key]

    def image(self, key: str) -> EncodedImage:
        return EncodedImage(self.single_bytes(key))

    def error(self, cause: str) -> DataError:
        return self._dataset._error(self.index, cause)
