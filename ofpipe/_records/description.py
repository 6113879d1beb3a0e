"""ofpipe-dataset.json: what a dataset's folder says about it beyond the records."""

import json
import posixpath
from collections.abc import Sequence

from ofpipe._errors import DataError
from ofpipe._records.parts import Part

DESCRIPTION_FILE = "ofpipe-dataset.json"
_VERSION = 1


def pack_description(classes: Sequence[str] | None) -> bytes:
    return json.dumps({"version": _VERSION, "classes": classes}, indent=1).encode() + b"\n"


def read_classes(parts: Sequence[Part]) -> list[str] | None:
    """The class names by label, or None where no folder stores any."""
    found = None
    for folder, part in {posixpath.dirname(part.path): part for part in parts}.items():
        name = posixpath.join(posixpath.dirname(part.name), DESCRIPTION_FILE)
        try:
            stored = json.loads(part.filesystem.cat_file(posixpath.join(folder, DESCRIPTION_FILE)))
            if stored["version"] > _VERSION:
                cause = f"it has format version {stored['version']}: upgrade ofpipe"
                raise DataError(cause, part=name)
            classes = stored["classes"]
        except FileNotFoundError:
            continue
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"corrupt: {error!r}", part=name) from error
        if found and classes and classes != found:
            raise DataError("its classes differ from those of the other folders", part=name)
        found = classes or found
    return found
