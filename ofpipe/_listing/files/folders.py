"""Lists the files in a folder, at any depth. There may be millions."""

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from ofpipe._base.errors import DataError, printable
from ofpipe._listing.file_sets import DiskFiles
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.names import is_hidden, is_image_name, top_folder
from ofpipe._listing.texts import Texts, packed
from ofpipe._records.description import DESCRIPTION_FILE
from ofpipe._records.parts import INCOMPLETE_MARKER


def list_folder(root: Path, dest: Path | None = None, only: Sequence[str] = ()) -> Manifest:
    """Lists the images in ImageFolder's order, without labels. `only` chooses inner folders."""
    runs: list[tuple[str, str, int, bytes]] = []  # top folder, folder, count and packed names
    others: list[str] = []
    passed_over: Counter[str] = Counter()
    for folder, files in _walk(root, only, passed_over):
        prefix, images = f"{folder}/" if folder else "", files
        if not _are_images_alike(files):
            images = [name for name in files if is_image_name(name)]
            others += [prefix + name for name in files if not is_image_name(name)]
        if images:
            runs.append((top_folder(folder), folder, len(images), packed(images, prefix)))
        elif not files:
            others.append(prefix)
    runs.sort()
    if dest and root.resolve() in dest.resolve().parents:
        inside = f"{dest.resolve().relative_to(root.resolve()).as_posix()}/"
        if any(f"{folder}/".startswith(inside) for _, folder, *_ in runs):
            raise ValueError(printable(f"{dest} holds images of the source: choose another folder"))
    names = Texts(b"".join(content for *_, content in runs))
    others.sort()
    every = Texts(names.content + packed(others)) if others else names
    manifest = Manifest("a folder", names, DiskFiles(os.path.join(root, ""), every))
    manifest.folders, manifest.passed_over = [run[1:3] for run in runs], passed_over
    manifest.other_files = {name: member for member, name in enumerate(others, len(names))}
    return manifest


def find_files(path: Path) -> DiskFiles:
    """Lists the files of a folder or pattern, named by their paths below where that starts."""
    if path.is_dir():
        return DiskFiles(os.path.join(path, ""), list_folder(path).files.names)
    start = Path(*takewhile(lambda step: not re.search(r"[*?[]", step), path.parent.parts))
    found = glob.glob(str(path.relative_to(start)), root_dir=start, recursive=True)
    if not found:
        raise FileNotFoundError(f"no such file or folder: {printable(str(path))}")
    if folders := [name for name in found if not is_image_name(name) and (start / name).is_dir()]:
        found += list_folder(start, only=folders).files.names
    return DiskFiles(os.path.join(start, ""), Texts.of(sorted({*found})))


def _are_images_alike(files: Sequence[str]) -> bool:
    """Tells whether these are images with one extension, far quicker than one by one."""
    if not files or not is_image_name(files[0]):
        return False
    return "/".join([*files, ""]).count(f".{files[0].rpartition('.')[2]}/") == len(files)


def _walk(
    root: Path, only: Sequence[str], passed_over: Counter[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder that holds files or is empty. It follows links, but not in loops."""
    waiting = [(folder, frozenset[tuple[int, int]]()) for folder in only or [""]]
    while waiting:
        folder, ancestors = waiting.pop()
        status = os.stat(root / folder)
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            passed_over["loops of links"] += 1
            continue
        files, inner = list[str](), list[str]()
        with os.scandir(root / folder) as entries:
            for entry in entries:
                if (name := entry.name)[0] in "._" and is_hidden(name):
                    passed_over["hidden"] += 1
                elif not entry.is_symlink():
                    (inner if entry.is_dir() else files).append(name)
                elif os.path.exists(entry) or is_image_name(name) or Path(name).suffix.islower():
                    (inner if os.path.isdir(entry) else files).append(name)
                else:  # it may be a class, on a disk that is not mounted
                    raise DataError("the link leads nowhere: mend or remove it", part=entry.path)
        files.sort()
        is_dataset = DESCRIPTION_FILE in files or INCOMPLETE_MARKER in files
        if folder and is_dataset and not any(map(is_image_name, files)):
            inner = [name for name in inner if not name.startswith("ofpipe-")]
        elif files or (folder and not inner):
            yield folder, files
        waiting += ((posixpath.join(folder, name), ancestors | {identity}) for name in inner)
