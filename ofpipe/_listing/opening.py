"""Opens a source with the user's keywords, and reads the classes of the other datasets involved.

Those are the dataset that `classes=` names, and the training set beside a validation set.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError, printable, shortened
from ofpipe._listing import doubts, kinds, names
from ofpipe._listing.annotations import box_files
from ofpipe._listing.file_sets import names_in
from ofpipe._listing.listing import list_source
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.options import NUMBERS, PAIRED, SORTED, ListingOptions
from ofpipe._listing.tables import lists, rows, table_labels
from ofpipe._records.description import DESCRIPTION_FILE, read_classes, unpack_description
from ofpipe._records.parts import find_parts, is_url

# A training set with more bytes is not read only to compare its classes.
_LARGEST_COMPARED = {kinds.ARCHIVES: 1 << 30, kinds.COCO: 1 << 25}
_NAME_FILES = (".txt", ".names", ".labels")  # the last two are Darknet's
_TRAINING = re.compile(r"train(ing|val)?([\W_]?(set|images|data))?", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"(?<![a-z0-9])[0-9]+(-of-[0-9]+[^.]*)?(?=(\.[a-z]\w*)+$)")


def listing_options(needs_labels: bool = True, **given: Any) -> ListingOptions:
    """Checks the keywords of InPlaceDataset. A keyword about labels means that they are needed."""
    for name in "root", "labels", "masks", "boxes":
        if isinstance(value := given.get(name), str | os.PathLike):
            _refuse_urls([os.fspath(value)])
            given[name] = Path(value).expanduser()
        elif value is not None and (name, value) != ("labels", False):
            raise TypeError(f"{name} must be a path, not {value!r:.80}")
    given |= {k: str(given[k]) for k in ("image_key", "label_key") if given.get(k) is not None}
    if given.get("masks") == Path(PAIRED) and not os.path.exists(PAIRED):
        given |= {"masks": None, "only_paired": True}
    classes = given.pop("classes", None)
    options = ListingOptions(**given)
    classes = load_classes(classes, options)
    names_labels = options.labels or options.label_key or (classes and options.labels is None)
    needs_labels = bool(names_labels) or (needs_labels and not options.masks)
    return replace(options, classes=classes, needs_labels=needs_labels)


def read_manifest(locations: Sequence[str], options: ListingOptions) -> Manifest:
    """Lists paths and patterns. Only a conversion may have what cannot be read at random."""
    _refuse_urls(locations)
    manifest = list_source(locations, options)
    is_needed = manifest.labels or options.needs_categories
    if is_needed and manifest.classes_path and manifest.classes and not options.classes:
        with manifest.labelling() if manifest.labels else nullcontext():
            _check_training_set(manifest.classes_path, manifest.classes, options)
    if manifest.doubt and options.needs_labels:
        raise manifest.doubt
    return manifest


def _refuse_urls(locations: Sequence[str]) -> None:
    if url := next((each for each in locations if ":" in each and is_url(each)), None):
        raise ValueError(
            f"{printable(shortened(url))}: only the loading of OFRecord parts takes a URL. To "
            "convert this or to load it in place, download it or mount it, and give its local path"
        )


def load_classes(given: Any, options: ListingOptions) -> list[str] | str | None:
    """Reads `classes=`: names, a way to number them, a file with a name a line, or a dataset."""
    if given is None or (isinstance(given, str) and given in (SORTED, NUMBERS)):
        return given
    if not isinstance(given, str | os.PathLike):
        return _given_names(given)
    path, classes = Path(given).expanduser(), None
    if is_url(str(given)):
        classes = read_classes(find_parts(str(given).replace(f"/{DESCRIPTION_FILE}", "")))
    elif path.name == DESCRIPTION_FILE:
        classes = unpack_description(path.read_bytes(), str(path))
    elif path.suffix.lower() in _NAME_FILES and path.is_file():
        lines = rows.read_class_names(path)
        classes = None if _is_image_list(path, lines) else lines
    else:
        try:
            classes = read_classes(find_parts(given))
        except FileNotFoundError:
            if not (glob.glob(str(path)) or path.exists()):
                raise
    if classes := classes or _classes_of_source(path, options):
        return classes
    advice = "a .txt file with one name a line can give them"
    raise ValueError(f"{printable(os.fspath(given))} has no class names; {advice}")


def _is_image_list(path: Path, lines: list[str]) -> bool:
    """Tells a list of images, such as Food-101's train.txt, from a file of class names."""
    are_paths = names.SPLIT.fullmatch(path.stem) and all("/" in line for line in lines)
    return bool(are_paths) or any(map(names.is_image_name, " ".join(lines[:9]).split()))


def _given_names(given: Any) -> list[str]:
    """Returns the class names of a sequence, of a dataset, or of ImageFolder's class_to_idx."""
    found = getattr(given, "classes", given)
    if isinstance(found, Mapping):
        by_label = {label: name for name, label in found.items()}
        found = [*map(by_label.get, range(len(found)))]
    found = list(found) if hasattr(found, "__getitem__") else []  # a set has no order
    if not found or not all(isinstance(name, str) for name in found):
        raise TypeError(f"classes must be a path or a list of names, not {given!r:.80}")
    return found


def _classes_of_source(path: Path, like: ListingOptions) -> list[str] | None:
    """Returns the classes of another source. It is read with the keys of `like`, if they fit."""
    keyless = ListingOptions(only_classes=True, lister=like.lister)
    options = replace(keyless, image_key=like.image_key, label_key=like.label_key)
    with suppress(DataError, ValueError, OSError):
        if like.boxes and not like.label_key and (found := box_files.voc_classes(path)):
            return found
        if not like.label_key and (found := _class_folders(path)):
            return found
        if like.labels and path.suffix == ".txt" and (found := table_labels.line_classes(path)):
            return found
        return list_source([str(path)], options).classes
    has_keys = like.image_key or like.label_key  # those of a list do not fit class folders
    return _classes_of_source(path, keyless) if has_keys else None


def _class_folders(path: Path) -> list[str]:
    """Returns the top folders without listing their images, unless they may be no classes."""
    inside = [name for name in names_in(str(path)) if not names.is_hidden(name)]
    if any(names.is_image_name(name) or name in lists.METADATA_FILES for name in inside):
        return []
    tops = sorted(name for name in inside if (path / name).is_dir() and "ofpipe-" not in name)
    has_shards = tops and any(map(names.ARCHIVE_SUFFIX.search, names_in(str(path / tops[0]))))
    return [] if has_shards else tops


def _check_training_set(path: Path, own: list[str], options: ListingOptions) -> None:
    """Compares the classes of a validation set with those of the training set beside it."""
    kind = kinds.kind_of(path)
    for training, is_alike in _training_sets(path, kind in kinds.SHARDS):
        theirs = None
        with suppress(DataError, OSError):
            size = sum(file.stat().st_size for file in kinds.expand(str(training)))
            if size <= _LARGEST_COMPARED.get(kind or "", size):
                theirs = _classes_of_source(training, options)
        if theirs and (is_alike or {*theirs} & {*own}):
            # A .txt file is no good advice, since `classes=` may take it for the names themselves.
            advised = None if training.suffix.lower() == ".txt" else training
            kept = NUMBERS if kind == kinds.COCO else SORTED
            doubts.check_against_training(path, own, advised, theirs, kept)


def check_converted(folder: Path) -> None:
    """Compares the classes of converted datasets such as data/val and data/train."""
    for training, _ in _training_sets(folder, are_shards=False):
        if (theirs := _stored_classes(training)) and (own := _stored_classes(folder)):
            try:
                doubts.check_against_training(folder, own, training, theirs, kept=str(folder))
            except DataError as error:
                error.cause += ", in ImageLoader or OFRecordDataset"
                raise


def _stored_classes(folder: Path) -> list[str] | None:
    with suppress(DataError, OSError):
        return unpack_description((folder / DESCRIPTION_FILE).read_bytes(), str(folder))
    return None


def _training_sets(path: Path, are_shards: bool) -> Iterator[tuple[Path, bool]]:
    """Yields set/train for set/val, train.csv for val.csv, and train-*.tar for val-00.tar.

    With each it tells whether the two names differ only in the split.
    """

    def starred(name: str) -> str:
        return _SHARD_NUMBER.sub("*", name) if are_shards else name

    steps = path.parts if any(map(_is_split, path.parts)) else path.absolute().parts
    depth = max((i for i, step in enumerate(steps) if _is_split(step)), default=None)
    if depth is None or depth < len(steps) - 3 or names.split_of(steps[depth]) == "train":
        return
    is_doubled = depth > 0 and steps[depth - 1] == steps[depth]  # unzipping makes test/test
    for at in [depth - 1, depth] if is_doubled else [depth]:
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
