"""Reads a file of boxes for each image: YOLO's text, or Pascal VOC's XML."""

import math
from array import array
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing.annotations.boxes import FRACTIONS, UNKNOWN_FRAME, RaggedFields, frame_columns
from ofpipe._listing.file_sets import DiskFiles, read_file
from ofpipe._listing.files.folders import find_files
from ofpipe._listing.labels import Label, Labels, numbered, whole_number
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.names import folder_of, split_of_folder
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.pairing import pair_files
from ofpipe._listing.tables.rows import line_error, read_class_names, read_lines

_NAMES_FILE = "classes.txt"  # as LabelImg writes it
# A file gives the frame, and for each object its class, its corners, and 1 if it is difficult.
_FileBoxes = tuple[tuple[float, float], list[tuple[Label, list[float]]]]


def attach_box_files(manifest: Manifest, path: Path, options: ListingOptions) -> None:
    """Gives each image the boxes in its file. An image without a file has no objects."""
    if path.is_file() and len(manifest) > 1:
        forms = "COCO's JSON, or a folder with YOLO's text or Pascal VOC's XML for each image"
        raise DataError(f"`boxes=` takes no such file, but {forms}", part=str(path))
    files, classes = find_files(path), options.classes
    is_voc, names, positions = _pair(manifest, files, path)
    paths, used = [Path(files.prefix + name) for name in names], set(positions) - {NONE}
    if NONE in positions and len(used) < len(names):
        _check_spare_files(manifest, names, positions, path)
    manifest.passed_over["files of boxes for other images"] = len(names) - len(used)
    if isinstance(manifest.files, DiskFiles) and manifest.other_files:
        for name in manifest.files.relative_names(files.folder, names):
            manifest.other_files.pop(name, None)
    read = _read_voc if is_voc else _read_yolo
    rows, values, frames, labels = array("q"), array("f"), [], list[Label]()
    for row, position in enumerate(positions):
        frame, objects = (UNKNOWN_FRAME, []) if position == NONE else read(paths[position])
        frames.append(frame)
        rows.extend([row] * len(objects))
        values.extend(value for _, box in objects for value in box)
        labels += (label for label, _ in objects)
    if is_voc and classes is None:  # from all files, so that each split numbers them alike
        for i in {*range(len(paths))} - used:
            labels += (label for label, _ in _read_voc(paths[i])[1])
    elif classes is None and _NAMES_FILE in files.names:
        classes = read_class_names(Path(files.prefix + _NAMES_FILE))

    def error(box: int, cause: str) -> DataError:
        return DataError(cause, part=str(paths[positions[rows[box]]]))

    found, boxes = numbered(Labels.of(labels), classes, error), np.reshape(values, (-1, 5))
    numbers = np.array([label.number for label in found.values], np.int64)[found.codes[: len(rows)]]
    columns = {"bbox": boxes[:, :4], "category_id": numbers}
    if is_voc:
        columns["difficult"] = boxes[:, 4].astype(np.int32)
    manifest.fields.append(RaggedFields(rows, columns))
    manifest.add_columns(frame_columns("xyxy", frames))
    manifest.other_classes = found.classes
    manifest.classes_path = path if is_voc else None  # YOLO's files have their own numbers


def _pair(manifest: Manifest, files: DiskFiles, path: Path) -> tuple[bool, list[str], list[int]]:
    """Returns whether the files are VOC's, their names, and each image's position among those."""
    texts, xml = _ending_in(".txt", files.names), _ending_in(".xml", files.names)
    by_texts, by_xml = (pair_files(manifest.names, names, manifest.split) for names in (texts, xml))
    is_voc = by_xml.count(NONE) <= by_texts.count(NONE)
    names, positions = (xml, by_xml) if is_voc else (texts, by_texts)
    used = set(positions) - {NONE}
    if not used or (2 * positions.count(NONE) > len(positions) and len(names) > 2 * len(used)):
        image = manifest.names[positions.index(NONE)]
        cause = f"no .txt or .xml file there has the name of {image}, nor of most other images"
        remedy = "`boxes=` says where they are, and an empty .txt file that there are no objects"
        raise DataError(f"{cause}; {remedy}", part=str(path))
    if not is_voc and {*by_xml} != {NONE}:
        cause = "it has XML and text: choose with a pattern, *.xml or *.txt"
        raise DoubtError(cause, part=str(path))
    return is_voc, names, positions


def _check_spare_files(
    manifest: Manifest, names: list[str], positions: list[int], path: Path
) -> None:
    """Stops at a file that would be an image's but for its case, or its split's folder."""
    bare = [name for name, at in zip(manifest.names, positions, strict=True) if at == NONE]
    spare = [names[at] for at in sorted({*range(len(names))} - {*positions})]
    files = {Path(name).stem.casefold(): name for name in spare}
    for image in bare:
        if file := files.get(Path(image).stem.casefold()):
            if Path(file).stem != Path(image).stem:
                raise DataError(f"{file} and {image} differ in case: rename one", part=str(path))
            if manifest.split and split_of_folder(folder_of(file)) not in (None, manifest.split):
                cause = f"{image} has no file but another split's, {file}"
                raise DoubtError(f"{cause}: give `boxes=` one split's folder", part=str(path))


def _ending_in(ending: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(ending) and name != _NAMES_FILE]


def voc_classes(path: Path) -> list[str]:
    """Returns the class names in a folder or pattern of Pascal VOC's XML."""
    files = find_files(path)
    found = (_read_voc(Path(files.prefix + name))[1] for name in _ending_in(".xml", files.names))
    return sorted({label.name or "" for objects in found for label, _ in objects})


def _read_yolo(path: Path) -> _FileBoxes:
    objects = []
    for line, text in enumerate(read_lines(path), 1):
        if not text:
            continue
        try:
            word, *rest = text.split()
            x, y, w, h = box = [*map(float, rest)]
            number = whole_number(word)
            # A box may pass the image's edge a little.
            if number is None or number < 0 or not all(-0.5 <= value <= 1.5 for value in box):
                raise ValueError
        except ValueError:
            cause = "a line must have a class's number, and a box's centre and size as fractions"
            raise line_error(path, line, f"{cause}, not {text!r:.80}") from None
        objects.append((Label(number), [x - w / 2, y - h / 2, x + w / 2, y + h / 2, 0]))
    return FRACTIONS, objects


def _read_voc(path: Path) -> _FileBoxes:
    """Reads Pascal VOC's XML, whose pixels count from 1, and whose boxes include their last."""
    objects, sides = [], ("xmin", "ymin", "xmax", "ymax")
    try:
        if (root := ElementTree.fromstring(read_file(str(path)))).tag != "annotation":
            raise ValueError(f"it starts with <{root.tag:.80}>, not with <annotation>")
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        for found in root.findall("object"):
            box = [float(found.findtext(f"bndbox/{side}") or "nan") for side in sides]
            if not (name := found.findtext("name", "").strip()) or not all(map(math.isfinite, box)):
                raise ValueError("an <object> lacks its <name> or a side of its <bndbox>")
            box[:2] = max(box[0] - 1, 0), max(box[1] - 1, 0)
            is_difficult = found.findtext("difficult", "").strip() == "1"
            objects.append((Label(None, name), [*box, is_difficult]))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"it is not in Pascal VOC's format: {error}", part=str(path)) from error
    return (width, height), objects
