"""What file names say: which files are images, and which class each belongs to."""

import posixpath
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from ofpipe._base.errors import printable
from ofpipe._convert.sources.interface import NO_LABEL, Label

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .ppm .pgm .pbm .pnm .bmp .gif .tif .tiff .webp .avif .jp2".split()  # noqa: E501, SIM905
)
HIDDEN, NOT_IMAGES = "hidden", "not images"
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


def is_image_name(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def splits_in(names: Iterable[str]) -> set[str]:
    """Which of train, val and test the names speak of, each by its last such word."""
    return {found[-1] for name in names if (found := _SPLIT.findall(name.lower()))}


def label_by_folder(
    names: Sequence[str], folders: Collection[str], passed_over: Counter[str]
) -> tuple[list[str] | None, list[Label | None]]:
    """The classes as torchvision's ImageFolder numbers them, and each image's label.

    `folders` are those at the top. The label is None for an image that is to be left out.
    """
    tops = [name.partition("/")[0] if "/" in name else None for name in names]
    loose = [name for name, top in zip(names, tops, strict=True) if top is None]
    if 2 * len(loose) > len(names) or not names:
        if any(tops):
            warn("most images lie in no class folder, so all are stored without labels")
        return None, [NO_LABEL] * len(names)
    classes = sorted(folders)
    if loose:
        passed_over["outside the class folders"] += len(loose)
        warn(f"{len(loose):,} images lie in no class folder and are left out, such as {loose[0]}")
    if empty := sorted(set(classes) - set(tops)):
        warn(f"{len(empty):,} folders have no image but still get a label, such as {empty[0]}")
    if len(classes) > 1 and all(_SPLIT.fullmatch(name.lower()) for name in classes):
        warn(f"the classes are {', '.join(classes)}; if those are splits, convert each by itself")
    elif shared := _shared_subfolders(names):
        warn(
            f"the classes are the top folders, such as {classes[0]}, though each holds "
            f"{shared[0]} and {shared[1]}"
        )
    labels: dict[str | None, Label] = {name: Label(i, name) for i, name in enumerate(classes)}
    return classes, [labels.get(top) for top in tops]


def _shared_subfolders(names: Sequence[str]) -> list[str]:
    """Those that all of several top folders have, if two or more: they may be the true classes."""
    inside: dict[str, set[str]] = {}
    for folder in {name.rpartition("/")[0] for name in names} - {""}:
        top, *rest = folder.split("/")
        inside.setdefault(top, set()).update(rest[:1])
    shared = sorted(set.intersection(*inside.values())) if len(inside) > 1 else []
    return shared if len(shared) > 1 else []


def warn(message: str) -> None:
    warnings.warn(printable(message), stacklevel=2)
