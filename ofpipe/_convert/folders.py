"""A folder per class, labelled as torchvision's ImageFolder labels it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ofpipe._errors import printable

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .ppm .pgm .bmp .gif .tif .tiff .webp .avif".split()  # noqa: SIM905
)


class ImageFile(NamedTuple):
    name: str  # relative to the source, with slashes
    label: int


def list_class_folders(source: Path) -> tuple[list[str], list[ImageFile]]:
    if not source.is_dir():
        raise FileNotFoundError(f"no such folder: {printable(str(source))}")
    classes = sorted(e.name for e in os.scandir(source) if e.is_dir() and not _is_hidden(e.name))
    files = [
        ImageFile(name, label)
        for label, folder in enumerate(classes)
        for name in _image_names(source, folder, {source.resolve()})
    ]
    if not files:
        raise ValueError(f"{printable(str(source))} has no class folders with images in them")
    return classes, files


def _image_names(source: Path, folder: str, ancestors: set[Path]) -> Iterator[str]:
    real = (source / folder).resolve()
    if real in ancestors:  # a loop of symbolic links
        return
    for entry in sorted(os.scandir(source / folder), key=lambda entry: entry.name):
        if _is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _image_names(source, f"{folder}/{entry.name}", ancestors | {real})
        elif os.path.splitext(entry.name)[1].lower() in IMAGE_SUFFIXES:
            yield f"{folder}/{entry.name}"


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
