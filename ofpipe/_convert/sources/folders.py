"""A folder per class, labelled as torchvision's ImageFolder labels it, or a flat folder."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ofpipe._base.errors import printable
from ofpipe._convert.sources import names
from ofpipe._convert.sources.files import FileSource


@dataclass
class Tree:
    """What a folder holds. Names are sorted paths from it, with slashes."""

    root: Path
    top_folders: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)


def walk(root: Path, dest: Path) -> Tree:
    """Follows symbolic links, but no loop of them, and stays out of `dest`."""
    tree, output = Tree(root), {_identity(dest)} if dest.exists() else set()
    waiting = [("", {_identity(root)})]
    while waiting:
        prefix, ancestors = waiting.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                if names.is_hidden(entry.name):
                    tree.passed_over[names.HIDDEN] += 1
                elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    identity = _identity(entry.path)
                    if identity in ancestors:
                        tree.passed_over["loops of links"] += 1
                    elif identity in output:
                        _refuse_images_in(dest)
                    else:
                        waiting.append((f"{name}/", ancestors | {identity}))
                        tree.top_folders += [] if prefix else [name]
                elif names.is_image_name(name):
                    tree.images.append(name)
                elif entry.is_symlink() and not os.path.exists(entry):
                    tree.passed_over["broken links"] += 1
                    names.warn(f"the link {entry.path} leads nowhere")
                else:
                    tree.others.append(name)
    tree.images.sort()
    tree.others.sort()
    # A folder that is only there to hold `dest` is no class.
    filled = {name.partition("/")[0] for name in tree.images}
    above = dest.resolve().parents
    tree.top_folders = [
        name for name in tree.top_folders if name in filled or (root / name).resolve() not in above
    ]
    return tree


def _refuse_images_in(dest: Path) -> None:
    if any(names.is_image_name(name) for _, _, files in os.walk(dest) for name in files):
        raise ValueError(printable(f"{dest} holds images of the source: choose another folder"))


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


class FolderSource(FileSource):
    def __init__(self, tree: Tree) -> None:
        super().__init__(tree.root)
        self.passed_over = tree.passed_over + Counter({names.NOT_IMAGES: len(tree.others)})
        self.classes, labels = names.label_by_folder(
            tree.images, tree.top_folders, self.passed_over
        )
        self.kind = "a folder per class" if self.classes else "a flat folder"
        for name, label in zip(tree.images, labels, strict=True):
            if label is not None:
                self.add_file(name, label)
