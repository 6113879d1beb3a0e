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
from ofpipe._listing.files.loose import LooseFiles
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.names import is_hidden, is_image_name, top_of
from ofpipe._listing.texts import Texts, packed
from ofpipe._records.description import DESCRIPTION_FILE
from ofpipe._records.parts import INCOMPLETE_MARKER


def list_folder(root: Path, dest: Path | None = None, only: Sequence[str] = ()) -> Manifest:
    """Gives its images in ImageFolder's order, and no labels. `only` chooses folders below it."""
    runs: list[tuple[str, str, int, bytes]] = []
    others: list[str] = []
    passed_over: Counter[str] = Counter()
    for folder, files in _walk(root, only, passed_over):
        prefix, images = f"{folder}/" if folder else "", files
        if not _are_images_alike(files):
            images = [name for name in files if is_image_name(name)]
            others += [prefix + name for name in files if not is_image_name(name)]
        if images:
            runs.append((top_of(folder), folder, len(images), packed(images, prefix)))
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
    manifest = Manifest("a folder", names, LooseFiles(os.path.join(root, ""), every))
    manifest.folders, manifest.passed_over = [run[1:3] for run in runs], passed_over
    manifest.others = {name: member for member, name in enumerate(others, len(names))}
    return manifest


def files_at(path: Path) -> LooseFiles:
    """Names each file by its path below a folder, or below where a pattern starts."""
    if path.is_dir():
        return LooseFiles(os.path.join(path, ""), list_folder(path).files.names)
    start = Path(*takewhile(lambda step: not re.search(r"[*?[]", step), path.parent.parts))
    if not (found := glob.glob(str(path.relative_to(start)), root_dir=start, recursive=True)):
        raise FileNotFoundError(f"no such file or folder: {printable(str(path))}")
    if folders := [name for name in found if not is_image_name(name) and (start / name).is_dir()]:
        found += list_folder(start, only=folders).files.names
    return LooseFiles(os.path.join(start, ""), Texts.of(sorted({*found})))


def _are_images_alike(files: Sequence[str]) -> bool:
    """Tells whether these are images with one extension, far quicker than one by one."""
    if not files or not is_image_name(files[0]):
        return False
    return "/".join([*files, ""]).count(f".{files[0].rpartition('.')[2]}/") == len(files)


def _walk(
    root: Path, only: Sequence[str], passed_over: Counter[str]
) -> Iterator[tuple[str, list[str]]]:
    """Gives the folders that hold files or nothing. It follows links, but no loop of them."""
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
