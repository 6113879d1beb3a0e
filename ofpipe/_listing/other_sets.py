"""The classes of another dataset: the one that `classes=` names, or the training set beside."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError, printable
from ofpipe._listing import doubts, kinds, names
from ofpipe._listing.annotations import box_files
from ofpipe._listing.files.loose import names_in
from ofpipe._listing.listing import Lister, list_source
from ofpipe._listing.options import NUMBERS, SORTED, ListingOptions
from ofpipe._listing.tables import label_files, lines, lists
from ofpipe._records.description import DESCRIPTION_FILE, read_classes, unpack_description
from ofpipe._records.parts import find_parts, is_url

# The most bytes of a training set that is read only to compare its classes.
_LARGEST_GLANCE = {kinds.ARCHIVES: 1 << 30, kinds.COCO: 1 << 25}
_NAME_FILES = (".txt", ".names", ".labels")  # the last two are Darknet's
_TRAINING = re.compile(r"train(ing|val)?([\W_]?(set|images|data))?", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"(?<![a-z0-9])[0-9]+(-of-[0-9]+[^.]*)?(?=(\.[a-z]\w*)+$)")


def load_classes(
    given: Any, like: ListingOptions, lister: Lister | None = None
) -> list[str] | str | None:
    """Takes the names, a way to number them, a .txt file with one a line, or another dataset."""
    if given is None or (isinstance(given, str) and given in (SORTED, NUMBERS)):
        return given
    if not isinstance(given, str | os.PathLike):
        return _names(given)
    path, classes = Path(given).expanduser(), None
    if is_url(str(given)):
        classes = read_classes(find_parts(str(given).replace(f"/{DESCRIPTION_FILE}", "")))
    elif path.name == DESCRIPTION_FILE:
        classes = unpack_description(path.read_bytes(), str(path))
    elif path.suffix.lower() in _NAME_FILES and path.is_file():
        classes = None if _is_list(path, found := lines.read_classes(path)) else found
    else:
        try:
            classes = read_classes(find_parts(given))
        except FileNotFoundError:
            if not (glob.glob(str(path)) or path.exists()):
                raise
    if classes := classes or _classes_at(path, like, lister):
        return classes
    advice = "a .txt file with one name a line can give them"
    raise ValueError(f"{printable(os.fspath(given))} has no class names; {advice}")


def _is_list(path: Path, found: list[str]) -> bool:
    """Tells a list of images, such as Food-101's train.txt, from a file of names."""
    are_paths = names.SPLIT.fullmatch(path.stem) and all("/" in line for line in found)
    return bool(are_paths) or any(map(names.is_image_name, " ".join(found[:9]).split()))


def _names(given: Any) -> list[str]:
    found = getattr(given, "classes", given)
    if isinstance(found, Mapping):  # as ImageFolder's class_to_idx
        by_label = {label: name for name, label in found.items()}
        found = [*map(by_label.get, range(len(found)))]
    found = list(found) if hasattr(found, "__getitem__") else []  # a set has no order
    if not found or not all(isinstance(name, str) for name in found):
        raise TypeError(f"classes must be a path or a list of names, not {given!r:.80}")
    return found


def _classes_at(path: Path, like: ListingOptions, lister: Lister | None) -> list[str] | None:
    """Lists a source with the keys of `like`. Of class folders, the names alone are read."""
    options = ListingOptions(image_key=like.image_key, label_key=like.label_key, only_classes=True)
    with suppress(DataError, ValueError, OSError):
        if like.boxes and not like.label_key and (found := box_files.classes_in(path)):
            return found
        if not like.label_key and (tops := _class_folders(path)):
            return tops
        if like.labels and path.suffix == ".txt" and (found := label_files.names_a_line(path)):
            return found
        return list_source([str(path)], options, lister).classes
    is_other_kind = like.image_key or like.label_key  # as class folders are for a list
    return _classes_at(path, ListingOptions(), lister) if is_other_kind else None


def _class_folders(path: Path) -> list[str]:
    """Gives the top folders, unless a glance shows that they may be no classes."""
    inside = [name for name in names_in(str(path)) if not names.is_hidden(name)]
    if any(names.is_image_name(name) or name in lists.METADATA_FILES for name in inside):
        return []
    tops = sorted(name for name in inside if (path / name).is_dir() and "ofpipe-" not in name)
    has_shards = tops and any(map(names.ARCHIVE_SUFFIX.search, names_in(str(path / tops[0]))))
    return [] if has_shards else tops


def check_training_set(
    path: Path, own: list[str], like: ListingOptions, lister: Lister | None
) -> None:
    """Looks at set/train for set/val, train.csv for val.csv, and train-*.tar for val-00.tar."""
    kind = kinds.kind_of(path)
    for training, is_alike in _training_sets(path, kind in kinds.SHARDS):
        theirs = None
        with suppress(DataError, OSError):
            size = sum(file.stat().st_size for file in kinds.expand(str(training)))
            if size <= _LARGEST_GLANCE.get(kind or "", size):
                theirs = _classes_at(training, like, lister)
        if theirs and (is_alike or {*theirs} & {*own}):
            # `classes=` may take a text for the names themselves.
            named = None if training.suffix.lower() == ".txt" else training
            kept = NUMBERS if kind == kinds.COCO else SORTED
            doubts.check_validation(path, own, named, theirs, kept)


def check_converted(folder: Path) -> None:
    """Compares the classes of converted datasets such as data/val and data/train."""
    for training, _ in _training_sets(folder, are_shards=False):
        if (theirs := _stored_classes(training)) and (own := _stored_classes(folder)):
            try:
                doubts.check_validation(folder, own, training, theirs, kept=str(folder))
            except DataError as error:
                error.cause += ", in ImageLoader or OFRecordDataset"
                raise


def _stored_classes(folder: Path) -> list[str] | None:
    with suppress(DataError, OSError):
        return unpack_description((folder / DESCRIPTION_FILE).read_bytes(), str(folder))
    return None


def _training_sets(path: Path, are_shards: bool) -> Iterator[tuple[Path, bool]]:
    """Gives each that may lie beside it, and whether its name differs only in the split."""

    def starred(name: str) -> str:
        return _SHARD_NUMBER.sub("*", name) if are_shards else name

    steps = path.parts if any(map(_is_split, path.parts)) else path.absolute().parts
    depths = [i for i, step in enumerate(steps) if _is_split(step) and i + 3 >= len(steps)]
    if not depths or names.split_of(steps[depth := depths[-1]]) == "train":
        return
    is_doubled = steps[depth - 1 : depth] == steps[depth : depth + 1]  # unzipping makes test/test
    for at in range(depth - is_doubled, depth + 1):
        above, (step, *rest) = Path(*steps[:at]), map(starred, steps[at:])
        if rest and are_shards:  # they may be named for their classes
            rest[-1] = f"*{path.suffix}"
        beside = sorted({*map(starred, os.listdir(above))}) if os.access(above, os.R_OK) else []
        alike = [name for name in beside if names.is_training_set_of(name, step)]
        for name in alike or filter(_TRAINING.fullmatch, beside):
            inner = (name if each == step else each for each in rest)
            yield above.joinpath(name, *inner), bool(alike)


def _is_split(name: str) -> bool:
    return bool(names.split_of(name) or names.OTHER_SPLIT.fullmatch(name))
