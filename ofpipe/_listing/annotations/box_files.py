"""Reads a file of boxes for each image: YOLO's text, or Pascal VOC's XML."""

import math
from array import array
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ofpipe._base.errors import DataError
from ofpipe._listing.annotations.boxes import FRACTIONS, Frames, Ragged
from ofpipe._listing.classes import numbered
from ofpipe._listing.files.folders import files_at
from ofpipe._listing.files.loose import read_file
from ofpipe._listing.joining import paired
from ofpipe._listing.labels import Label, Labels, whole_number
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.tables.lines import line_error, read_classes, read_lines

_NAMES_FILE = "classes.txt"  # as LabelImg writes it
# The frame, and for each object its class, its corners, and 1 if it is difficult.
_Found = tuple[tuple[float, float], list[tuple[Label, list[float]]]]


def attach_box_files(manifest: Manifest, path: Path, classes: list[str] | str | None) -> bool:
    """Gives True if it has numbered class names by their order. No file means no objects."""
    files = files_at(path)
    is_voc = any(name.lower().endswith(".xml") for name in files.names)
    ending, read = (".xml", _voc) if is_voc else (".txt", _yolo)
    names = [name for name in files.names if name.lower().endswith(ending) and name != _NAMES_FILE]
    paths, positions = [Path(files.prefix + name) for name in names], paired(manifest.names, names)
    if not (used := set(positions) - {NONE}):
        cause = f"no .txt or .xml file there has the name of an image, such as {manifest.names[0]}"
        raise DataError(f"{cause}; `boxes=` says where they are", part=str(path))
    manifest.passed_over["files of boxes for other images"] = len(names) - len(used)
    rows, values, frames, labels = array("q"), array("f"), [], list[Label]()
    for row, position in enumerate(positions):
        frame, objects = ((0, 0), []) if position == NONE else read(paths[position])
        frames.append(frame)
        rows.extend([row] * len(objects))
        values.extend(value for _, box in objects for value in box)
        labels += (label for label, _ in objects)
    if is_voc and classes is None:  # from all files, so that each split numbers them alike
        labels += (label for i in {*range(len(paths))} - used for label, _ in _voc(paths[i])[1])
    elif classes is None and _NAMES_FILE in files.names:
        classes = read_classes(Path(files.prefix + _NAMES_FILE))

    def error(box: int, cause: str) -> DataError:
        return DataError(cause, part=str(paths[positions[rows[box]]]))

    found, boxes = numbered(Labels.of(labels), classes, error), np.reshape(values, (-1, 5))
    numbers = np.array([label.number for label in found.values], np.int64)[found.codes[: len(rows)]]
    columns = {"bbox": boxes[:, :4], "category_id": numbers}
    columns |= {"difficult": boxes[:, 4].astype(np.int32)} if is_voc else {}
    manifest.fields += Ragged(rows, columns), Frames("xyxy", frames)
    manifest.other_classes = found.classes
    return is_voc and classes is None


def classes_in(folder: Path) -> list[str]:
    """Gives the names in a folder of Pascal VOC's XML."""
    return sorted({label.name or "" for path in folder.glob("*.xml") for label, _ in _voc(path)[1]})


def _yolo(path: Path) -> _Found:
    objects = []
    for line, text in enumerate(read_lines(path), 1):
        number, values = whole_number("".join(text.split()[:1])), []
        with suppress(ValueError):
            values = [*map(float, text.split()[1:])]
        # A box may pass the image's edge a little.
        if number is not None and number >= 0 and [-0.5 <= v <= 1.5 for v in values] == [True] * 4:
            x, y, w, h = values
            objects.append((Label(number), [x - w / 2, y - h / 2, x + w / 2, y + h / 2, 0]))
        elif text:
            cause = "a line must have a class's number, and a box's centre and size as fractions"
            raise line_error(path, line, f"{cause}, not {text!r:.80}")
    return FRACTIONS, objects


def _voc(path: Path) -> _Found:
    """Its pixels count from 1, and a box includes its last ones."""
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
