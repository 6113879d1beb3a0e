"""InPlaceDataset: a folder, a list or shards, as they were listed."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.checksums import checksum
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import DataError, listed, warn
from ofpipe._listing.classes import Labeller, classes_of
from ofpipe._listing.interface import LABEL_KEY, NO_LABEL, ImageSource, Label
from ofpipe._listing.places import EMPTY, NONE, ArchivedFiles, Files, NotInPlaceError
from ofpipe._listing.unreadable import moved
from ofpipe._records import features
from ofpipe._sources.archive_members import ArchiveMembers
from ofpipe._sources.paths import Paths
from ofpipe._sources.pieces import LooseFiles, Pieces
from ofpipe._sources.samples import Integers
from ofpipe._sources.whole_column import Values, column_of

IMAGE_KEY = "encoded"


class InPlaceDataset:
    """What `loader.dataset` is for images that are loaded where they lie: a sequence of dicts.

    They have the features that `ofpipe convert` would store, but for those that describe the
    image, and in the forms that OFRecordDataset gives. Another loader takes it as its `data`.

    Attributes:
        classes: The class names by label, if there are any.
    """

    def __init__(self, listing: ImageSource, image_key: str, folder: str | None) -> None:
        """`folder` is the one that was given, if one was."""
        self._kind, self._image_key, self._folder = listing.kind, image_key, folder
        pieces, images, others, self._features = listing.places()
        self._count = len(listing)
        self._images = None if images == range(len(pieces.names)) else np.array(images, np.int64)
        self._others = {key: np.array(found, np.int64) for key, found in others.items()}
        self._pieces = self._open_pieces(pieces)
        # Where the paths hold the same names, these are not kept twice.
        is_same = isinstance(pieces, Files) and pieces == (self._pieces.paths.prefix, listing.names)
        self._names = None if is_same and self._images is None else listing.names
        self._faults = {row: fault.cause for row, fault in listing.faults.items()}
        self._take_labels(listing)
        sums = [listing.names.content, listing.names.ends, self._label_of, self._label_numbers]
        self._fingerprint = "".join(f"{checksum(bytes(each)):08x}" for each in sums)

    def _open_pieces(self, pieces: Files | ArchivedFiles) -> Pieces:
        if isinstance(pieces, Files):
            return LooseFiles(Paths.of_texts(*pieces))
        images = self._image_pieces(np.arange(len(self)))
        for wanted in images, *self._others.values():
            if len(hidden := wanted[(wanted >= 0) & (pieces.pieces[wanted, 0] < 0)]):
                archive = pieces.archives[pieces.archive_of[hidden[0]]]
                raise NotInPlaceError(f"{archive} is compressed")
        return ArchiveMembers(pieces, images)

    def _take_labels(self, listing: ImageSource) -> None:
        places: dict[Label, int] = {}
        runs, counts = [], []
        for label, run in groupby(listing.labels):
            runs.append(places.setdefault(label, len(places)))
            counts.append(len(list(run)))
        if any(number is None and name is not None for number, name in places):
            Labeller(listing, None)  # it names the sample
        if NO_LABEL in places and len(places) > 1:
            warn("some images have no label while others have; the loader will refuse those")
        self._labels, self._all_have_labels = list(places), NO_LABEL not in places
        self._label_of = np.array(runs, np.min_scalar_type(len(places))).repeat(counts)
        self._label_numbers = np.array([number or 0 for number, _ in places], np.int64)
        self.classes: list[str] | None = listing.labelling.classes or classes_of(places)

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


class ListedRecord:
    """One sample, with the methods of a Record. Files are read when they are asked for."""

    def __init__(self, dataset: InPlaceDataset, index: int) -> None:
        self._dataset, self.index = dataset, index
        self._files: dict[str, bytes] = {}

    @cached_property
    def _pieces(self) -> dict[str, int]:
        dataset = self._dataset
        found = {key: int(pieces[self.index]) for key, pieces in dataset._others.items()}
        found[dataset._image_key] = dataset._image_piece(self.index)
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
        if key in self._pieces:
            return "bytes_list", [] if self._pieces[key] == EMPTY else [self.single_bytes(key)]
        if key not in self._plain:
            advice = "; without labels, pass fields=()" if key == LABEL_KEY else ""
            raise self.error(f"no feature {key!r:.80}; it has {listed(self.keys())}{advice}")
        value = self._plain[key]
        if type(value) is int and abs(value) < 2**31:
            return "int32_list", [value]
        return (None, []) if value is None else features.classify(key, value)

    def single_bytes(self, key: str) -> bytes:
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
