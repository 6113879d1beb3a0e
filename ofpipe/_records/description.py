"""ofpipe-dataset.json: what a dataset's folder says about it beyond the records."""

import json
import posixpath
from collections.abc import Sequence

from ofpipe._base.errors import DataError, MachineError
from ofpipe._records.parts import Part

DESCRIPTION_FILE = "ofpipe-dataset.json"
_VERSION = 1


def pack_description(classes: Sequence[str] | None) -> bytes:
    return json.dumps({"version": _VERSION, "classes": classes}, indent=1).encode() + b"\n"


def unpack_description(content: bytes, name: str) -> list[str] | None:
    """The class names. `name` is the file's, for errors."""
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


def read_classes(parts: Sequence[Part]) -> list[str] | None:
    """The class names by label, or None where no folder stores any."""
    found = None
    for folder, part in {posixpath.dirname(part.path): part for part in parts}.items():
        name = posixpath.join(posixpath.dirname(part.name), DESCRIPTION_FILE)
        try:
            content = part.store.read_whole(posixpath.join(folder, DESCRIPTION_FILE))
        except part.store.absences:
            if part.store.is_file(part.path):
                continue
            raise MachineError("cannot be read: its folder is gone", part=part.name) from None
        classes = unpack_description(content, name)
        if found and classes and classes != found:
            raise DataError("its classes differ from those of the other folders", part=name)
        found = classes or found
    return found
