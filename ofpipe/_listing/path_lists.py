"""Image files that are named one by one, or by a pattern."""

import os
import re
from collections.abc import Sequence
from functools import cache

from ofpipe._base.errors import DataError
from ofpipe._listing.files import file_status, read_file
from ofpipe._listing.folder_labels import label_by_folder
from ofpipe._listing.interface import BY_FOLDER, NO_LABEL, Choices, ImageSource, Item, unlabelled
from ofpipe._listing.places import Files, Places
from ofpipe._listing.spool import Spool
from ofpipe._listing.texts import Texts

_DETOUR = re.compile(r"/\.{0,2}/")


class PathListSource(ImageSource):
    """In the order given. The folders below the one that all share are the classes."""

    kind = "image files"

    def __init__(self, paths: Sequence[str], choices: Choices) -> None:
        super().__init__()
        if choices.root or choices.keys.image or choices.keys.label not in (None, BY_FOLDER):
            raise ValueError("image files take neither --root, --image-key nor a column as labels")
        self._prefix, paths = split_common_folder(_without_detours(paths))
        self.names = Texts(paths)
        for row, name in enumerate(() if choices.in_place else paths):
            size, version, fault = file_status(self._prefix + name)
            self.sizes.append(size)
            self.versions.append(version)
            if fault:
                self.faults[row] = self.error(row, fault)
        self.labelling = unlabelled(len(paths))
        if choices.own_labels:
            self.labelling = label_by_folder(paths, (), choices)
        if self.labelling.origin and NO_LABEL in self.labels:
            cause = "it lies in no class folder, as the others do; --no-labels stores no labels"
            raise self.error(self.labels.index(NO_LABEL), cause)

    def places(self) -> Places:
        return Places(Files(self._prefix, self.names), range(len(self)), {})

    def read(self, row: int, spool: Spool) -> Item:
        return Item(self.names[row], read_file(self._prefix + self.names[row]), self.labels[row])

    def error(self, row: int, cause: str) -> DataError:
        return DataError(cause, filename=self._prefix + self.names[row])


def _without_detours(paths: Sequence[str]) -> Sequence[str]:
    """Below the folder that all share, a step such as ./ or ../ would be taken for a class."""
    start = os.path.commonprefix([min(paths), max(paths)]).rfind("/") + 1  # noqa: RUF071
    has_detours = _DETOUR.search("".join(f"/{path[start:]}\0" for path in paths))
    return _absolute(paths) if has_detours else paths


def _absolute(paths: Sequence[str]) -> list[str]:
    """As os.path.abspath, which takes link/.. for the folder that holds the link."""

    @cache
    def direct(folder: str) -> str:
        plain = os.path.abspath(folder)
        if ".." in folder and os.path.realpath(plain) != (real := os.path.realpath(folder)):
            return real
        return "/" + plain.lstrip("/")

    return [os.path.join(direct(folder), name) for folder, name in map(os.path.split, paths)]


def split_common_folder(paths: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The folder that all lie in, with its slash, and the rest of each path."""
    common = os.path.commonprefix([min(paths), max(paths)])  # noqa: RUF071
    prefix = common[: common.rfind("/") + 1]
    if prefix:
        return prefix, [path[len(prefix) :] for path in paths]
    if any(path.startswith(("/", "./", "../")) for path in paths):
        return split_common_folder(_absolute(paths))
    return "", paths
