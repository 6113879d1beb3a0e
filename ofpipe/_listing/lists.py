"""A list of image files, with labels and other columns."""

from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ofpipe._base.errors import DataError, warn
from ofpipe._listing import list_labels
from ofpipe._listing.files import read_file
from ofpipe._listing.folder_labels import label_by_folder, wrapper_of
from ofpipe._listing.interface import (
    BY_FOLDER,
    NO_LABEL,
    Choices,
    ImageSource,
    Item,
    Labelling,
    feature_key,
    unlabelled,
)
from ofpipe._listing.list_table import Table
from ofpipe._listing.masks import mask_folders_beside
from ofpipe._listing.names import folder_of, plain, stem_of
from ofpipe._listing.places import EMPTY, Files, Places
from ofpipe._listing.roots import Candidates, Find, Root, choose_root, given_root
from ofpipe._listing.spool import Spool
from ofpipe._listing.text_files import line_error
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import moved

# Hugging Face's names: of the list in a folder of images, and of its columns of files.
METADATA_FILES = ("metadata.csv", "metadata.jsonl")
FILE_COLUMN = "file_name"


class ListSource(ImageSource):
    def __init__(self, path: Path, choices: Choices) -> None:
        super().__init__()

        def locate(candidates: Candidates) -> Find:
            root = choices.root
            self._root = given_root(root, path) if root else choose_root(path, candidates)
            return self._root.find

        table = Table(path, choices.keys, locate)
        self._path, self._lines, self.stamp = path, table.lines, table.digest()
        self._in_place = choices.in_place
        self._is_metadata = path.name in METADATA_FILES
        is_beside = self._root.folder == path.parent
        self.kind = "a list" if is_beside else f"a list of files in {self._root.folder}"
        self.passed_over["title or comment lines"] = table.remarks
        file_columns = [
            i
            for i in range(len(table.columns))
            if table.title(i).endswith(f"_{FILE_COLUMN}") and i != table.path_column
            if self._is_metadata
        ]
        self._files = {
            feature_key(table.title(i).removesuffix(f"_{FILE_COLUMN}")): table.columns[i]
            for i in file_columns
        }
        if not is_beside:
            self._files = _masks(self._root, table.columns[table.path_column]) | self._files
        for row, cell in enumerate(table.columns[table.path_column]):
            self._add_file(row, cell)
        self._root.forget()
        if len(self.faults) == len(self) > 1:
            cause = (
                f"none of its {len(self):,} images can be read, and --root may say where they are"
            )
            raise self.error(0, f"{self.faults[0].cause}; {cause}")
        self.labelling, used = self._labels(table, choices)
        self._features = table.features([table.path_column, *file_columns, *used])
        if used:
            self._point_out_repeats()

    def _point_out_repeats(self) -> None:
        hashes = np.fromiter(map(hash, self.names), np.int64)
        order = np.argsort(hashes, kind="stable")
        for at in np.flatnonzero(np.diff(hashes[order]) == 0):
            first, second = order[at : at + 2].tolist()
            if self.labels[first] != self.labels[second]:
                cause = (
                    f"it has another label in line {self._lines[first]}, and is stored with each"
                )
                warn(str(self.error(second, cause)))
                break

    def _add_file(self, row: int, cell: str) -> None:
        name, (size, version, fault) = self._root.look_up(cell, self._in_place)
        for other in filter(None, (cells[row] for cells in self._files.values())):
            status = self._root.status(self._root.find(other) or other)
            size, version = size + status.size, max(version, status.version)
            fault = fault or (status.fault and f"{other}: {status.fault}")
        self.add(name, size, version)
        if fault:
            self.faults[row] = self.error(row, fault if cell else "the path is missing")

    def _other_path(self, cell: str) -> str:
        return self._root.path(self._root.find(cell) or cell)

    def _labels(self, table: Table, choices: Choices) -> tuple[Labelling, list[int]]:
        """With the columns that they have used up."""
        if not choices.own_labels:
            return unlabelled(len(self)), []
        if (
            choices.keys.label == BY_FOLDER
            and table.headed([BY_FOLDER], range(len(table.columns))) is None
        ):
            return self._by_folder(choices), []
        if found := list_labels.labels_in_columns(table, choices, not self._is_metadata):
            return found
        has_captions = list_labels.has_captions(table)
        in_folders = len({folder_of(name) for name in self.names}) > 1
        if list_labels.has_only_bookkeeping(table) or (self._is_metadata and not has_captions):
            labelling = self._by_folder(choices) if in_folders else unlabelled(len(self))
        else:
            labelling = unlabelled(len(self))
        is_plain = len(table.columns) == 1 or self._is_metadata or has_captions
        if not labelling.origin and not is_plain:
            warn(f"{self._path}: no column is taken for labels; --label-key can name one")
        elif labelling.origin and not list_labels.has_only_bookkeeping(table):
            warn(f"{self._path}: the classes are the folders; --label-key can name a column")
        elif has_captions and in_folders:
            warn(
                f"{self._path}: the images have captions, so their folders are not taken for "
                f"classes; --label-key {BY_FOLDER} makes them so"
            )
        return labelling, []

    def _by_folder(self, choices: Choices) -> Labelling:
        # A missing file, and a path with two dots in it, are still spelled as in the list.
        paths = [
            plain(name.replace("\\", "/") if row in self.faults else name)
            for row, name in enumerate(self.names)
        ]
        wrapper = wrapper_of(paths)
        paths = [path.removeprefix(wrapper) for path in paths]
        labelling = label_by_folder(paths, (), choices)
        if labelling.origin and NO_LABEL in labelling.labels:
            cause = "it lies in no class folder, as the others do; --no-labels stores no labels"
            raise self.error(labelling.labels.index(NO_LABEL), cause)
        return labelling

    def places(self) -> Places:
        names = Texts(self.names) if self._files else self.names
        others: dict[str, Sequence[int]] = {}
        for key, cells in self._files.items():
            others[key] = pieces = array("q")
            for cell in cells:
                pieces.append(len(names) if cell else EMPTY)
                if cell:
                    names.append(self._root.find(cell) or cell)
        return Places(Files(self._root.path(""), names), range(len(self)), others, self._features)

    def read(self, row: int, spool: Spool) -> Item:
        features = self._features(row)
        try:
            data = read_file(self._root.path(self.names[row]))
            for key, cells in self._files.items():
                features[key] = read_file(self._other_path(cells[row])) if cells[row] else []
        except DataError as error:
            raise moved(error, self.error(row, "")) from error
        return Item(self.names[row], data, self.labels[row], features)

    def error(self, row: int, cause: str) -> DataError:
        return line_error(self._path, self._lines[row], cause, self.names[row])


def _masks(root: Root, cells: Texts) -> dict[str, Texts]:
    """By the name of each folder beside the images that has a mask for all: their paths."""
    found = {}
    for key, folder in mask_folders_beside(root.folder).items():
        masks, paths = Root(folder), Texts()
        for cell in cells:
            if not (name := masks.find(stem_of(cell))):
                break
            paths.append(masks.path(name))
        else:
            found[feature_key(key)] = paths
    return found
