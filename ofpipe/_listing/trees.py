"""Folders and archives as sources: which members are samples, and what labels they have."""

import re
from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ofpipe._base.errors import DataError, warn
from ofpipe._listing import names, tables, webdataset
from ofpipe._listing.archive_paths import as_unpacked, members_under, paths_of
from ofpipe._listing.archives import Archives
from ofpipe._listing.folder_labels import label_by_folder, wrapper_of
from ofpipe._listing.folder_names import are_splits
from ofpipe._listing.folders import Folder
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
from ofpipe._listing.label_members import labels_of_samples
from ofpipe._listing.masks import masks_beside
from ofpipe._listing.members import Members
from ofpipe._listing.places import NONE, Files, Places
from ofpipe._listing.side_files import Sides, are_captions, side_files
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import moved

_LIST_OF_LABELS = re.compile(r"(?i)(label|metadata|annot|truth|train)[^/]*\.(csv|tsv|jsonl)$")


class TreeSource(ImageSource):
    """A row is an image, with the members that are stored as its features."""

    def __init__(self, members: Members) -> None:
        super().__init__()
        self._members, self.passed_over = members, members.passed_over
        self._samples, self._ends = array("q"), array("q", [0])  # the rows' members, end to end

    def add_sample(self, name: str, sample: Sequence[int]) -> None:
        self.names.append(name)
        self._samples.extend(sample)
        self._ends.append(len(self._samples))

    def measure(self) -> None:
        """Finds each row's size, version and fault."""
        for row in range(len(self)):
            size = version = 0
            for member in self.members_of(row):
                status = self._members.status(member)
                size, version = size + status.size, max(version, status.version)
                if status.fault:
                    self.faults.setdefault(row, self._members.error(member, status.fault))
            self.sizes.append(size)
            self.versions.append(version)

    def members_of(self, row: int) -> Sequence[int]:
        return self._samples[self._ends[row] : self._ends[row + 1]]

    def label_by_members(self, choices: Choices) -> Labelling:
        samples = (self.members_of(row)[1:] for row in range(len(self)))
        texts = ([*filter(None, map(self._members.label_text, sample))] for sample in samples)
        return labels_of_samples(texts, self.error, choices)

    def feature_name(self, member: int, image: int) -> str:
        return webdataset.feature_name(self._members.names[member], self._members.names[image])

    def places(self) -> Places:
        pieces, has_others = self._members.pieces(), len(self._samples) > len(self)
        if isinstance(pieces, Files) and not has_others:
            return Places(pieces._replace(names=self.names), range(len(self)), {})
        images = array("q", np.asarray(self._samples)[np.asarray(self._ends)[:-1]].tobytes())
        others: dict[str, array[int]] = {}
        for row in range(len(self) if has_others else 0):
            for member in self.members_of(row)[1:]:
                key = feature_key(self.feature_name(member, images[row]))
                if key not in others:
                    others[key] = array("q", [NONE]) * len(self)
                others[key][row] = member
        return Places(pieces, images, {**others})

    def fill(self, spool: Spool) -> None:
        self._members.fill(spool, self.members_of)

    def read(self, row: int, spool: Spool) -> Item:
        image, *others = self.members_of(row)
        features, member = {}, image
        try:
            data = self._members.read(row, image, spool)
            for member in others:
                key = feature_key(self.feature_name(member, image))
                features[key] = self._members.read(row, member, spool)
        except DataError as error:
            raise moved(error, self._members.error(member, "")) from error
        return Item(self.names[row], data, self.labels[row], features)

    def error(self, row: int, cause: str) -> DataError:
        return self._members.error(self._samples[self._ends[row]], cause)


class ShardSource(TreeSource):
    kind = "WebDataset shards"

    def __init__(self, archives: Archives, files: Sequence[int], choices: Choices) -> None:
        super().__init__(archives)
        for sample in webdataset.samples(archives, files, choices.keys):
            self.add_sample(archives.names[sample[0]], sample)
        self.measure()
        self.labelling = unlabelled(len(self))
        if choices.own_labels and choices.keys.label == BY_FOLDER:
            images = [self.members_of(row)[0] for row in range(len(self))]
            paths, _, _ = paths_of(archives, images, choices)
            wrapper = wrapper_of(paths)
            self.labelling = label_by_folder([p.removeprefix(wrapper) for p in paths], (), choices)
        elif choices.own_labels:
            self.labelling = self.label_by_members(choices)
            if not self.labelling.origin and len(set(map(names.folder_of, self.names))) > 1:
                warn(
                    f"folders such as {names.folder_of(max(self.names))} are taken for part of the "
                    f"samples' keys, so no labels are stored; --label-key {BY_FOLDER} makes them "
                    "classes"
                )


class FolderSource(TreeSource):
    """Images in folders, on disk or in archives, in the order of their names or ImageFolder's."""

    def __init__(self, members: Members, files: Sequence[int], choices: Choices) -> None:
        super().__init__(members)
        images, others = members.images_and_others(files)
        if unread := names.unread_pictures(map(members.names.__getitem__, others)):
            warn(unread)
        self._wrapper, origin = "", None
        folders = members.folders | {names.folder_of(members.names[member]) for member in others}
        if isinstance(members, Archives):
            members.warn_of_unreadable(others)
            unpacked, images, origin = paths_of(members, images, choices)
            self._wrapper = wrapper_of(unpacked)
            paths = Texts(path.removeprefix(self._wrapper) for path in unpacked)
        else:
            paths = members.names.take(images)
        runs = members.image_runs if isinstance(members, Folder) else names.folder_runs(paths)
        inner = (f[len(self._wrapper) :] for f in folders if f.startswith(self._wrapper))
        tops = set() if origin else {folder.partition("/")[0] for folder in inner} - {""}

        filled = {folder.partition("/")[0] for folder, _ in runs}
        sides: Sides = {}
        if not origin:
            images, sides = masks_beside(members.names, images, self._wrapper, filled)
        self.has_masks = bool(sides)
        if sides:
            count = len(paths)
            paths = Texts(members.names[image].removeprefix(self._wrapper) for image in images)
            runs = names.folder_runs(paths)
            self._point_out_masks(sides, runs, count)
        by_folder = choices.own_labels and not sides and choices.keys.label in (None, BY_FOLDER)
        # A name may be in several archives, and then says nothing about what belongs together.
        beside = side_files(members.names, images, others, choices.keys) if not origin else {}
        has_captions = any(
            are_captions(members, (member for member in found if member != NONE))
            for ending, found in beside.items()
            if ending in names.CAPTIONS
        )
        labelling = unlabelled(len(paths))
        if by_folder:
            labelling = label_by_folder(paths, tops, choices, has_captions, runs)
        if by_folder and choices.keys.label is None:
            _point_out_list(members, others)
        if labelling.origin and not has_captions:
            _point_out_other_labels(members, beside)
            beside = {}
        rows = self._chosen_rows(paths, runs, labelling, choices.keep_order)
        self._add_samples(rows, paths, [images, *(sides | beside).values()], labelling)
        if not choices.in_place or isinstance(members, Archives):  # a million looks take long
            self.measure()
        self.passed_over[names.NOT_IMAGES] += len(others) - sum(
            len(set(found) - {NONE}) for found in beside.values()
        )
        if labelling.origin and origin:
            self.labelling = self.labelling._replace(origin=origin)
        elif choices.own_labels and not labelling.origin and (beside or not by_folder):
            self.labelling = self.label_by_members(choices)
        if isinstance(members, Archives):
            self.kind = f"{'class folders' if labelling.origin else 'images'} in {members.kind}"
        else:
            self.kind = "a folder per class" if labelling.origin else "a folder of images"

    def _point_out_masks(self, sides: Sides, runs: names.Runs, files: int) -> None:
        warn(
            f"the files in {' and '.join(sides)} are stored as a feature of the image of "
            "their name, and no folder is taken for a class"
        )
        paired = sum(count for _, count in runs)
        if unpaired := files - paired - sum(len(m) - m.count(NONE) for m in sides.values()):
            self.passed_over["without an image or a mask of their name"] += unpaired
            warn(f"{paired:,} images have a mask; {unpaired:,} files without a match are left out")
        inner = sorted({folder.split("/")[1] for folder, _ in runs if "/" in folder})
        if are_splits(inner):
            warn(
                f"the splits {', '.join(inner[:3])} are taken together; to take one, give its "
                f"folders of images and of masks, as the pattern */{inner[0]} does"
            )

    def _chosen_rows(
        self, paths: Texts, runs: names.Runs, labelling: Labelling, as_image_folder: bool
    ) -> NDArray[np.int64]:
        """Leaves out the images that lie beside class folders."""
        starts = accumulate((count for _, count in runs), initial=0)
        kept, loose = [], list[int]()
        for (folder, _), (start, end) in zip(runs, pairwise(starts), strict=True):
            if labelling.origin and labelling.labels[start] == NO_LABEL:
                loose += range(start, end)
            else:
                kept.append((folder.partition("/")[0], folder, start, end))
        if loose:
            self.passed_over["outside the class folders"] += len(loose)
            example = paths[loose[0]]
            warn(
                f"{len(loose):,} images lie in no class folder and are left out, such as {example}"
            )
        ranges = [np.arange(*run[2:]) for run in (sorted(kept) if as_image_folder else kept)]
        return np.concatenate([np.arange(0), *ranges])

    def _add_samples(
        self,
        rows: NDArray[np.int64],
        paths: Texts,
        columns: list[Sequence[int]],
        labelling: Labelling,
    ) -> None:
        """`columns` have the members: the images, then each kind of file beside them."""
        members = np.column_stack([np.asarray(column, np.int64)[rows] for column in columns])
        self._samples.frombytes(members[members != NONE].tobytes())
        self._ends.frombytes((members != NONE).sum(1).cumsum().tobytes())
        self.names, self.labelling = paths.take(rows), labelling
        if self.names is not paths:
            labels = list(map(labelling.labels.__getitem__, rows))
            self.labelling = labelling._replace(labels=labels)

    def feature_name(self, member: int, image: int) -> str:
        name: str = self._members.names[member]
        if names.is_image_name(name):
            return name.removeprefix(self._wrapper).partition("/")[0]
        return name.rpartition(".")[2].lower()


def open_archives(paths: Sequence[Path], kind: str, choices: Choices) -> TreeSource:
    archives = Archives(paths, kind, choices)
    files = members_under(archives, choices.root) if choices.root else archives.files
    is_asked = choices.keys.image is not None or choices.keys.label not in (None, BY_FOLDER)
    if is_asked or webdataset.are_shards(archives, files):
        return ShardSource(archives, files, choices)
    return FolderSource(archives, as_unpacked(archives, files), choices)


def _point_out_list(members: Members, others: Iterable[int]) -> None:
    for name in map(members.names.__getitem__, others):
        if _LIST_OF_LABELS.search(name) and not name.endswith(tables.LABELS_FILE):
            warn(f"{name} is passed over; if it has labels, give it (unpacked) as --labels")
            break


def _point_out_other_labels(members: Members, sides: Sides) -> None:
    for ending, found in sides.items():
        if (text := members.label_text(max(found))) and not text.is_guess:
            kind = "JSON" if ending == "json" else f".{ending}"
            warn(f"the labels are the folders', not the {kind} files'; see --label-key")
            return
    if sides and isinstance(members, Archives) and webdataset.may_be_shards(members):
        warn(
            "the classes are the top folders, though they may be part of WebDataset's keys; "
            "--image-key reads the archives as that"
        )
