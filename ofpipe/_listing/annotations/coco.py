"""Reads COCO's JSON: images by name, with their boxes, captions or classes."""

import json
import math
import os
import re
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, MachineError
from ofpipe._base.limits import limits
from ofpipe._listing.annotations.boxes import RaggedFields, frame_columns
from ofpipe._listing.file_sets import DiskFiles, read_file
from ofpipe._listing.labels import ClassList, Label, Labels, classes_of
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.pairing import NameIndex
from ofpipe._listing.tables.roots import Root, choose_root
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import cause_by_content

_FAULTS = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
_SHAPES = ("keypoints", "segments_info")


def list_coco(paths: Sequence[Path], options: ListingOptions) -> Manifest:
    """Makes a sample of each image that the files name. Each file has its own root."""
    options.refuse("COCO's JSON, which has its own keys", "image_key", "label_key", "boxes")
    coco, faults = _CocoReader(options), dict[int, str]()
    rows: dict[str, int] = {}  # by the image's path
    roots: dict[tuple[str, int], Root] = {}
    for path in paths:
        cells = coco.read(path)
        root = Root(path.parent) if options.only_classes else choose_root(path, cells, options.root)
        root = roots.setdefault((os.path.realpath(root.folder), root.kept), root)
        names, missing = root.find_all(cells)
        own = [rows.setdefault(root.path(name), len(rows)) for name in names]
        faults |= {own[i]: f"{fault}, though {path} names it" for i, fault in missing.items()}
        coco.add(own)
    names = Texts.of(path.removeprefix(root.prefix) for path in rows)
    files = root.files(names) if len(roots) == 1 else DiskFiles.of(list(rows))
    kind = f"COCO's JSON for the files in {files.prefix or './'}"
    manifest = Manifest(kind, names if len(roots) == 1 else files.names, files, faults=faults)
    coco.give_to(manifest)
    return manifest


def attach_coco(manifest: Manifest, path: Path, options: ListingOptions) -> None:
    """Gives the images of another source their annotations, by their names."""
    coco, index = _CocoReader(options), NameIndex(manifest.names, manifest.split)
    rows = [next(iter(index.image_of(name)), NONE) for name in coco.read(path)]
    counts = Counter(rows)
    if odd := [row for row in range(len(manifest)) if counts[row] != 1]:
        cause = (
            f"it does not name {len(odd):,} of the {len(manifest):,} images exactly once, such as "
            f"{manifest.names[odd[0]]}; to take those that it names, make it the source"
        )
        raise DataError(cause, part=str(path))
    manifest.passed_over[f"other images of {path.name}"] = counts[NONE]
    coco.add(rows)
    coco.give_to(manifest)


class _CocoReader:
    """Gathers the annotations of one file or of several."""

    def __init__(self, options: ListingOptions) -> None:
        self._options, self._passed_over = options, Counter[str]()
        self._given = ClassList(options.classes) if isinstance(options.classes, list) else None
        self._images: dict[int, tuple[Any, float, float]] = {}  # the id and size, by row
        self._names: dict[int, str] = {}  # of the categories
        self._boxes = array("q"), array("f")  # row, category, is a crowd; x, y, w, h, area
        self._captions: list[tuple[int, str]] = []
        self._classes: dict[int, set[int]] = {}  # by row, from annotations that have no box

    def read(self, path: Path) -> list[str]:
        """Reads a file, and returns the names of its images. `add` must be called next."""
        self._path = path
        if (size := path.stat().st_size) > limits.max_json_bytes:
            cause = limits.refusal("max_json_bytes", f"the file has {size:,} bytes")
            raise DataError(cause, part=str(path))
        data = b""
        try:
            data = read_file(str(path))
            content = json.loads(data, object_hook=self._without_shapes)
        except MemoryError:
            cause = f"there is not enough memory to read its {size:,} bytes"
            raise MachineError(cause, part=str(path)) from None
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
        self._content = content
        return self._each("images", _file_name)

    def _without_shapes(self, item: dict[str, Any]) -> dict[str, Any]:
        """Drops outlines, which would take gigabytes, unless they are all that gives a box."""
        has_box = isinstance(item.get("bbox"), list) and any(item["bbox"])
        for key in (*_SHAPES, "segmentation") if has_box else _SHAPES:
            if item.pop(key, None):
                self._passed_over["outlines and keypoints"] += 1
        return item

    def _each(self, key: str, take: Callable[[Any], Any]) -> list[Any]:
        """Calls `take` on the items of a list, and names the one that it fails on."""
        found: list[Any] = []
        try:
            found.extend(map(take, self._content.get(key) or ()))
        except (*_FAULTS, DataError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise DoubtError(cause, part=f"{self._path}, {key}[{len(found)}]") from error
        return found

    def add(self, rows: list[int]) -> None:
        """Takes the annotations of the file just read. `rows` has each image's row, or NONE."""
        by_id, waiting = dict[str, int](), iter(rows)  # the rows by the images' ids
        numbers: dict[int, int] = {}  # the labels by the categories' ids
        earlier = {name: number for number, name in self._names.items()}
        strays = Counter[str]()  # annotations, by the id of an image that the file lacks

        def add_image(image: dict[str, Any]) -> None:
            row, own = next(waiting), _id(image["id"])
            if by_id.setdefault(str(own), row) != row:
                raise ValueError(f"another image has the id {own!r:.80} too")
            size = _side(image, "width"), _side(image, "height")
            first, *known = self._images.setdefault(row, (own, *size))
            if row != NONE and all(size):
                if all(known) and known != [*size]:
                    raise ValueError("its size was given before as {:g} x {:g}".format(*known))
                self._images[row] = first, *size

        def add_category(category: dict[str, Any]) -> None:
            key = _category(category["id"])
            label = Label(key, str(category.get("name") or key))
            number, name = self._given.resolve(label) if self._given else label
            numbers[key] = number = number or 0
            remedy = "`classes=` with a list of all names numbers them anew"
            if name in earlier and number not in self._names and not self._options.classes:
                raise ValueError(f"{name!r:.80} had the id {earlier[name]} before; {remedy}")
            if (other := self._names.setdefault(number, name or "")) != name:
                raise ValueError(f"the id {key} is that of {other!r:.80} too; {remedy}")

        def add_annotation(item: dict[str, Any]) -> None:
            key = str(_id(item["image_id"]))
            if key not in by_id:
                strays[key] += 1
            elif by_id[key] != NONE:
                self._add_annotation(by_id[key], item, numbers)

        self._each("images", add_image)
        self._each("categories", add_category)
        count = len(self._each("annotations", add_annotation))
        self._passed_over["annotations of images that the JSON lacks"] += strays.total()
        # A file that was cut down to some images may keep all annotations, with ids of one form.
        forms = {key.isdecimal() for key in by_id} if count > strays.total() > 0 else set()
        if odd := [key for key in strays if key.isdecimal() not in forms]:
            cause = f"no image has an id such as {min(odd)!r:.80}"
            raise DataError(f"{cause}, which annotations name", part=str(self._path))
        del self._content

    def _add_annotation(self, row: int, item: dict[str, Any], numbers: dict[int, int]) -> None:
        if "caption" in item:
            if not isinstance(item["caption"], str):
                raise ValueError(f"its caption must be text, not {item['caption']!r:.80}")
            self._captions.append((row, item["caption"].encode(errors="replace").decode()))
        box = _outline_box(item["segmentation"]) if item.get("segmentation") else _box(item)
        if box or "category_id" in item:
            key = _category(item["category_id"])
            number = numbers.get(key, key)
            if box:
                self._boxes[0].extend((row, number, item.get("iscrowd") in (1, "1")))
                self._boxes[1].extend((*box, float(item.get("area") or box[2] * box[3])))
            else:
                self._classes.setdefault(row, set()).add(number)

    def give_to(self, manifest: Manifest) -> None:
        """Adds all that was gathered to the Manifest, as its fields, classes and labels."""
        images = [self._images[row] for row in range(len(manifest))]
        ids = [image[0] for image in images]
        has_text = any(isinstance(each, str) or abs(each) >= 2**63 for each in ids)
        manifest.add_columns({"image_id": [*map(str, ids)] if has_text else ids})
        manifest.passed_over += self._passed_over
        classes = classes_of(map(Label._make, self._names.items()))
        manifest.other_classes = self._given.names if self._given else classes
        if self._captions:
            rows, captions = zip(*self._captions, strict=True)
            manifest.fields.append(RaggedFields(rows, {"caption": np.array(captions, object)}))
        numbers, boxes = np.reshape(self._boxes[0], (-1, 3)), np.reshape(self._boxes[1], (-1, 5))
        if len(numbers):
            for is_crowd, prefix in enumerate(["", "crowd/"] if numbers[:, 2].any() else [""]):
                own, box = numbers[numbers[:, 2] == is_crowd], boxes[numbers[:, 2] == is_crowd]
                columns = {"bbox": box[:, :4], "category_id": own[:, 1], "area": box[:, 4]}
                named = {prefix + key: values for key, values in columns.items()}
                manifest.fields.append(RaggedFields(own[:, 0], named))
            manifest.add_columns(frame_columns("xywh", [image[1:] for image in images]))
        manifest.classes_path = self._path
        found = [self._classes.get(row, set()) for row in range(len(manifest))]
        if len(numbers) or self._options.labels is False or not any(found):
            manifest.passed_over["categories without a box"] = sum(map(len, found))
            return
        with manifest.labelling():
            for row in (row for row, each in enumerate(found) if len(each) != 1):
                cause = f"it has {len(found[row])} categories in {self._path.name}, and not one"
                raise manifest.error(row, f"{cause}; `labels=False` takes none")
            values = (Label(number, self._names.get(number)) for (number,) in found)
            origin = f"the categories of {self._path.name}"
            manifest.labels = Labels.of(values, origin, classes=manifest.other_classes)


def _file_name(image: dict[str, Any]) -> str:
    # LVIS has only URLs, which end in COCO's folder and name.
    name = image.get("file_name") or "/".join(image.get("coco_url", "").split("/")[-2:])
    if not (name and isinstance(name, str)):
        raise ValueError(f"its file_name must be a path, not {name!r:.80}")
    return name.encode(errors="backslashreplace").decode()


def _id(value: Any) -> int | str:
    if isinstance(value, float) and value.is_integer():  # pandas writes 7 as 7.0
        return int(value)
    if not isinstance(value, int | str):
        raise ValueError(f"an id must be an integer or text, not {value!r:.80}")
    return value


def _category(value: Any) -> int:
    if not re.fullmatch("-?[0-9]{1,18}", str(number := _id(value))):
        raise ValueError(f"a category's id must be an integer below 10^18, not {value!r:.80}")
    return int(number)


def _side(image: dict[str, Any], key: str) -> float:
    with suppress(*_FAULTS):
        if math.isfinite(side := float(image[key])):
            return side
    return 0


def _box(item: dict[str, Any]) -> list[float]:
    box: list[float] = []
    with suppress(TypeError, ValueError):  # some tools write numbers as text
        box = [*map(float, item["bbox"])] if isinstance(item.get("bbox"), list) else []
    if item.get("bbox") and (len(box) != 4 or not all(map(math.isfinite, box))):
        raise ValueError(f"its bbox must be four numbers, not {item['bbox']!r:.80}")
    return box


def _outline_box(outline: Any) -> list[float]:
    if not isinstance(outline, list):
        raise ValueError("it has no bbox, and its segmentation is no list of polygons")
    points = np.hstack(outline).astype(np.float64).reshape(-1, 2)
    return _box({"bbox": [*points.min(axis=0), *np.ptp(points, axis=0)]})
