"""COCO's JSON: images by name, with their boxes, captions or classes."""

import json
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._base.checksums import checksum
from ofpipe._base.errors import DataError, warn
from ofpipe._listing.classes import classes_of
from ofpipe._listing.files import read_file
from ofpipe._listing.interface import Choices, ImageSource, Item, Label, Labelling, unlabelled
from ofpipe._listing.places import Files, Places
from ofpipe._listing.roots import choose_root, given_root
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import cause_by_content, moved

_SHAPES = ("segmentation", "keypoints", "segments_info")
_SAMPLED = 32

_Column = tuple[NDArray[Any] | Texts, NDArray[np.int64]]  # values, and where each row's start


def is_coco_name(name: str) -> bool:
    return name.lower().endswith(".json")


def _id(value: Any) -> int | str:
    """pandas writes 7 as 7.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, int | str):
        raise ValueError(f"an id must be an integer or text, not {value!r:.80}")
    return value


def _category(value: Any) -> int:
    if isinstance(number := _id(value), str) and not number.isdecimal():
        raise ValueError(f"a category's id must be an integer, not {value!r:.80}")
    return int(number)


class _Boxes:
    """Those of all images, end to end."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._rows = prefix, array("q")
        self._boxes, self._categories, self._areas = array("f"), array("q"), array("f")

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, row: int, note: dict[str, Any]) -> None:
        box: list[float] = []
        with suppress(TypeError, ValueError):  # some tools write numbers as text
            box = [*map(float, note["bbox"])] if isinstance(note["bbox"], list) else []
        if len(box) != 4 or not all(map(math.isfinite, box)):
            raise ValueError(f"its bbox must be four numbers, not {note['bbox']!r:.80}")
        self._rows.append(row)
        self._boxes.extend(box)
        self._categories.append(_category(note["category_id"]))
        self._areas.append(float(note.get("area") or box[2] * box[3]))

    def columns(self, count: int) -> dict[str, _Column]:
        order, starts = _by_row(self._rows, count)
        values = {
            "bbox": np.asarray(self._boxes).reshape(-1, 4),
            "category_id": np.asarray(self._categories),
            "area": np.asarray(self._areas),
        }
        return {self._prefix + key: (found[order], starts) for key, found in values.items()}


def _by_row(rows: "array[int]", count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    order = np.argsort(rows, kind="stable")
    return order, np.asarray(rows)[order].searchsorted(np.arange(count + 1))


class Features:
    """Gives those of a row."""

    def __init__(self, ids: list[Any], columns: dict[str, _Column]) -> None:
        self._ids, self._columns = ids, columns

    def __call__(self, row: int) -> dict[str, Any]:
        found = {"image_id": self._ids[row]}
        for key, (values, starts) in self._columns.items():
            start, end = starts[row : row + 2].tolist()
            if isinstance(values, Texts):
                found[key] = [values[i] for i in range(start, end)]
            else:
                found[key] = values[start:end].ravel()
        return found


class Coco:
    """One file, or several that speak of the same images, as those of boxes and of captions do."""

    def __init__(self, paths: Sequence[Path], choices: Choices) -> None:
        if choices.has_classes or any(choices.keys):
            raise ValueError(
                "COCO's JSON has its own keys and numbers its own categories, so it takes none of "
                "--classes, --label-key and --image-key"
            )
        self.path, self.stamp = paths[0], ""
        self.rows: dict[str, int] = {}  # by file name
        self.sizes: list[tuple[Any, Any]] = []
        self.passed_over: Counter[str] = Counter()
        self._ids: list[Any] = []
        self._boxes, self._crowds = _Boxes(""), _Boxes("crowd/")
        self._captions, self._captioned = Texts(), array("q")
        self._categories: dict[int, str] = {}
        self._classes: dict[int, set[int]] = {}  # by row, from annotations that have no box
        for path in paths:
            self._add_file(path)
        self.features, self.labelling = self._features(), self._labelling()

    def _add_file(self, path: Path) -> None:
        content, rows = self._parsed(path), dict[str, int]()  # by id
        for number, image in enumerate(content["images"]):
            with _named(path, "images", number):
                # LVIS has only URLs, which end in COCO's folder and name.
                name = image.get("file_name") or "/".join(image["coco_url"].split("/")[-2:])
                if not isinstance(name, str):
                    raise ValueError(f"its file_name must be text, not {name!r:.80}")
                row = self.rows.setdefault(name, len(self.rows))
                if rows.setdefault(str(_id(image["id"])), row) != row:
                    raise ValueError(f"another image has the id {image['id']!r:.80} too")
                if row == len(self._ids):
                    self._ids.append(_id(image["id"]))
                    self.sizes.append((image.get("width"), image.get("height")))
        for number, category in enumerate(content.get("categories") or ()):
            with _named(path, "categories", number):
                key = _category(category["id"])
                name = str(category.get("name") or key)
                if self._categories.setdefault(key, name) != name:
                    raise ValueError(f"the id {key} is that of {self._categories[key]!r:.80} too")
        strays = []
        for number, note in enumerate(content.get("annotations") or ()):
            with _named(path, "annotations", number):
                if (found := rows.get(str(_id(note["image_id"])))) is None:
                    strays.append(note["image_id"])
                else:
                    self._add_annotation(found, note)
        if strays:
            warn(
                f"{path}: {len(strays):,} annotations are passed over, since it lists no image "
                f"with their image_id, such as {strays[0]!r:.80}"
            )

    def _parsed(self, path: Path) -> dict[str, Any]:
        def without_shapes(found: dict[str, Any]) -> dict[str, Any]:
            """They would take gigabytes."""
            for key in _SHAPES:
                if found.pop(key, None):
                    self.passed_over["outlines and keypoints"] += 1
            return found

        data = read_file(str(path))
        self.stamp += f"{checksum(data):08x}"
        try:
            content = json.loads(data, object_hook=without_shapes)
        except (ValueError, RecursionError) as error:
            cause = cause_by_content(data[:512]) or f"no valid JSON: {error}"
            if "Extra data" in cause:
                cause += "; a list with an object a line must have a name that ends in .jsonl"
            raise DataError(cause, part=str(path)) from error
        keys = "images", "annotations", "categories"
        is_coco = isinstance(content, dict) and content.get("images")
        if not is_coco or not all(isinstance(content.get(key) or [], list) for key in keys):
            cause = 'it is not in COCO\'s format, which has lists of "images" and "annotations"'
            raise DataError(cause, part=str(path))
        return dict(content)

    def _add_annotation(self, row: int, note: dict[str, Any]) -> None:
        if "caption" in note:
            if not isinstance(note["caption"], str):
                raise ValueError(f"its caption must be text, not {note['caption']!r:.80}")
            self._captions.append(note["caption"])
            self._captioned.append(row)
        if note.get("bbox"):
            (self._crowds if note.get("iscrowd") in (1, "1") else self._boxes).add(row, note)
        elif "category_id" in note:
            self._classes.setdefault(row, set()).add(_category(note["category_id"]))
            self.passed_over["annotations without a box"] += 1

    def _features(self) -> Features:
        count, columns = len(self._ids), dict[str, _Column]()
        if self._boxes or self._crowds:
            columns |= self._boxes.columns(count)
        if self._crowds:
            columns |= self._crowds.columns(count)
        if self._captions:
            order, starts = _by_row(self._captioned, count)
            columns["caption"] = self._captions.take(order), starts
        has_text = any(isinstance(each, str) or abs(each) >= 2**63 for each in self._ids)
        return Features([*map(str, self._ids)] if has_text else self._ids, columns)

    def _labelling(self) -> Labelling:
        """There are labels only where each image has one category and no box, as in iNaturalist."""
        count, classes = len(self._ids), classes_of(map(Label._make, self._categories.items()))
        found = [self._classes.get(row, set()) for row in range(count)]
        if self._boxes or self._crowds or any(len(numbers) != 1 for numbers in found):
            if self._classes:
                warn(f"{self.path}: annotations that have a category but no box are passed over")
            return unlabelled(count)._replace(classes=classes)
        del self.passed_over["annotations without a box"]
        labels = [Label(number, self._categories.get(number)) for (number,) in found]
        return Labelling(labels, f"the categories of {self.path.name}", classes)

    def point_out_other_sizes(self, path_of: Callable[[int], str]) -> None:
        """Of a few images. Boxes do not fit an image that was shrunk or turned since."""
        count = len(self.sizes) if self._boxes else 0
        for row in range(0, count, max(count // _SAMPLED, 1)):
            with suppress(Exception), Image.open(path_of(row)) as image:  # reading it will tell
                size, stated = image.size, self.sizes[row]
                if all(isinstance(side, int) and side > 0 for side in stated) and size != stated:
                    break
        else:
            return
        remedy = "; if EXIF turns it, give Boxes upright=True" if size == stated[::-1] else ""
        warn(
            f"{self.path} says that {path_of(row)} is {stated[0]} x {stated[1]}, but it is "
            f"{size[0]} x {size[1]}, so its boxes may not fit{remedy}"
        )


@contextmanager
def _named(path: Path, key: str, number: int) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(cause, part=f"{path}, {key}[{number}]") from error


class CocoSource(ImageSource):
    """The images that the JSON names, in its order. They are looked for as a list's are."""

    def __init__(self, paths: Sequence[Path], choices: Choices) -> None:
        super().__init__()
        coco = Coco(paths, choices)
        cells = list(coco.rows)
        some = cells[:: max(len(cells) // _SAMPLED, 1)]
        self._path, root = coco.path, choices.root
        self._root = given_root(root, coco.path) if root else choose_root(coco.path, [some])
        self.kind = f"COCO's JSON for the files in {self._root.folder}"
        self._features, self.stamp, self.passed_over = coco.features, coco.stamp, coco.passed_over
        self.labelling = coco.labelling if choices.own_labels else unlabelled(len(cells))
        for row, cell in enumerate(cells):
            name, (size, version, fault) = self._root.look_up(cell, choices.in_place)
            self.add(name, size, version)
            if fault:
                self.faults[row] = self.error(row, fault)
        if len(self.faults) == len(self):
            cause = "none of its images can be read, and --root may say where they are"
            raise self.error(0, f"{self.faults[0].cause}; {cause}")
        coco.point_out_other_sizes(
            lambda row: "" if row in self.faults else self._root.path(self.names[row])
        )

    def places(self) -> Places:
        return Places(Files(self._root.path(""), self.names), range(len(self)), {}, self._features)

    def read(self, row: int, spool: Spool) -> Item:
        try:
            data = read_file(self._root.path(self.names[row]))
        except DataError as error:
            raise moved(error, self.error(row, "")) from error
        return Item(self.names[row], data, self.labels[row], self._features(row))

    def error(self, row: int, cause: str) -> DataError:
        return DataError(cause, part=str(self._path), filename=self.names[row])
