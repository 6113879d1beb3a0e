"""Reads and writes ofpipe-dataset.json, which lies beside parts and holds their class names."""

import json
import posixpath
from collections.abc import Sequence

from ofpipe._base.errors import DataError, DoubtError, MachineError
from ofpipe._records.parts import Part

DESCRIPTION_FILE = "ofpipe-dataset.json"
_VERSION = 1


def pack_description(classes: Sequence[str] | None) -> bytes:
    return json.dumps({"version": _VERSION, "classes": classes}, indent=1).encode() + b"\n"


def unpack_description(content: bytes, name: str) -> list[str] | None:
    """Returns the class names that the content holds. Errors call the file by `name`."""
    try:
        stored = json.loads(content)
        if stored["version"] > _VERSION:
            raise DataError(f"it has format version {stored['version']}: upgrade ofpipe", part=name)
        classes = stored["classes"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DataError(f"corrupt: {type(error).__name__}: {error}", part=name) from error
    if classes is None or (isinstance(classes, list) and all(isinstance(c, str) for c in classes)):
        return classes
    raise DataError("corrupt: its classes are no list of names", part=name)


def classes_by_folder(parts: Sequence[Part]) -> dict[str, list[str]]:
    """Returns the class names that each folder of these parts stores, if it stores any."""
    found = {}
    for folder, part in {posixpath.dirname(part.path): part for part in parts}.items():
        name = posixpath.join(posixpath.dirname(part.name), DESCRIPTION_FILE)
        try:
            content = part.store.read_whole(posixpath.join(folder, DESCRIPTION_FILE))
        except part.store.absences:
            if part.store.is_file(part.path):
                continue
            raise MachineError("cannot be read: its folder is gone", part=part.name) from None
        if classes := unpack_description(content, name):
            found[posixpath.dirname(part.name)] = classes
    return found


def read_classes(parts: Sequence[Part]) -> list[str] | None:
    """Returns the class names by label, or None where no folder stores any."""
    found = list(classes_by_folder(parts).items())
    for folder, classes in found:
        if classes != found[0][1]:
            raise DoubtError(
                f"its classes differ from those of {found[0][0]}, so a label would have two "
                "meanings: `classes='sorted'`, or a list of all names, numbers them anew in "
                "ImageLoader or OFRecordDataset",
                part=folder,
            )
    return found[0][1] if found else None
