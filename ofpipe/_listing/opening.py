"""Makes the Manifest of a source: its samples, then their annotations, then their labels."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, printable
from ofpipe._listing import doubts, kinds, names, trees
from ofpipe._listing.annotations import box_files, coco, masks
from ofpipe._listing.classes import as_named, numbered
from ofpipe._listing.files import entries
from ofpipe._listing.files.loose import LooseFiles
from ofpipe._listing.files.unreadable import raise_true_cause
from ofpipe._listing.labels import NO_LABEL
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.options import NUMBERS, SORTED, ListingOptions
from ofpipe._listing.tables import label_files, lines, lists
from ofpipe._records.description import DESCRIPTION_FILE, read_classes, unpack_description
from ofpipe._records.parts import find_parts

# Lists Parquet or TFRecord files, which only a conversion reads.
Lister = Callable[[kinds.Source, ListingOptions], Manifest]

_LARGEST_GLANCE = 1 << 30  # the bytes of a training set that is listed only to compare its classes


def listing_options(needs_labels: bool = True, **given: Any) -> ListingOptions:
    """Checks the keywords of InPlaceDataset. Those who name labels need them."""
    for name in "root", "labels", "masks", "boxes":
        if isinstance(value := given.get(name), str | os.PathLike):
            given[name] = Path(value).expanduser()
        elif value is not None and (name, value) != ("labels", False):
            raise TypeError(f"{name} must be a path, not {value!r:.80}")
    given["classes"] = load_classes(given.get("classes"))
    names_labels = any(given.get(name) for name in ("labels", "label_key", "classes"))
    needs_labels = names_labels or (needs_labels and not given.get("masks"))
    return ListingOptions(**given, needs_labels=needs_labels)


def load_classes(given: Any) -> list[str] | str | None:
    """Takes the names, a way to number them, a .txt file with one a line, or another dataset."""
    if given is None or (isinstance(given, str) and given in (SORTED, NUMBERS)):
        return given
    if not isinstance(given, str | os.PathLike):
        if not len(given) or not all(isinstance(name, str) for name in given):
            raise TypeError(f"classes must be a path or a list of names, not {given!r:.80}")
        return list(given)
    path, classes = Path(given).expanduser(), None
    if path.name == DESCRIPTION_FILE:
        classes = unpack_description(path.read_bytes(), str(path))
    elif path.suffix.lower() == ".txt" and path.is_file():
        classes = lines.read_classes(path)
        classes = None if any(map(names.is_image_name, " ".join(classes[:9]).split())) else classes
    else:
        with suppress(*[FileNotFoundError] * path.exists()):
            classes = read_classes(find_parts(given))
    if classes := classes or _classes_at(path):
        return classes
    advice = "a .txt file with one name a line can give them"
    raise ValueError(f"{printable(os.fspath(given))} has no class names; {advice}")


def _classes_at(path: Path, lister: Lister | None = None, most: float = np.inf) -> list[str] | None:
    """Gives those of another source. Of class folders, the names alone are read."""
    with suppress(DataError, ValueError, OSError):
        if path.is_dir() and not any((path / name).exists() for name in lists.METADATA_FILES):
            tops = [entry.name for entry in os.scandir(path) if entry.is_dir()]
            tops = [name for name in tops if not (names.is_hidden(name) or "ofpipe-" in name)]
            return sorted(tops) or box_files.classes_in(path)
        if path.stat().st_size <= most:
            return read_manifest([str(path)], ListingOptions(classes=SORTED), lister).classes
    return None


def read_manifest(
    locations: Sequence[str], options: ListingOptions, lister: Lister | None = None
) -> Manifest:
    """Takes paths and patterns. Without `lister`, it refuses what cannot be read at random."""
    source = kinds.Source(kinds.IMAGES, [])
    if not kinds.are_plain_images(locations):
        paths = [path for location in locations for path in kinds.expand(location)]
        if options.dest and options.dest.resolve() in map(Path.resolve, paths):
            raise DoubtError(f"the dataset would replace {options.dest}: choose another folder")
        source = kinds.find_source(paths, options)
        locations = [*map(str, source.paths)]
    try:
        manifest = _listed(source, locations, options, lister)
    except DataError as error:
        raise_true_cause(path for path in source.paths if str(path) == error.part)
        raise
    if not len(manifest):
        raise DoubtError("the dataset is empty: it holds no images", part=locations[0])
    if source.folder is not None and source.kind != kinds.FOLDER:
        named = len({*manifest.names}) if len(source.folder) else 0
        named += sum(len(each.rows) for each in manifest.attached)
        if named < len(source.folder):
            cause = f"it names {named:,} of the {len(source.folder):,} images in its folder"
            raise DoubtError(f"{cause}: to take only those, give this file", part=locations[0])
        manifest.passed_over["not images"] += len(source.folder.others) - len(source.paths)
    for path in (path for path in (options.boxes, options.labels) if path):
        if kinds.kind_of(path) == kinds.COCO:
            coco.attach_coco(manifest, path, options)
        elif path is not options.boxes:
            label_files.take_labels(manifest, path, options)
        elif box_files.attach_box_files(manifest, path, options.classes):
            _check_validation(path, manifest.other_classes or [], None)
    origin = options.labels or (source.paths[0] if source.paths else None)
    return settled(manifest, options, origin, lister)


def _listed(
    source: kinds.Source, locations: Sequence[str], options: ListingOptions, lister: Lister | None
) -> Manifest:
    kind, paths, folder = source
    if kind in (kinds.PARQUET, kinds.TFRECORD):
        if lister is None:
            raise kinds.NotAtRandomError(f"{paths[0]} is a {kind} file")
        options.refuse(f"{kind} files, which hold their own", "labels", "masks", "boxes")
        return lister(source, options)
    if kind == kinds.ARCHIVES:
        # The last piece of a split zip has the whole directory, and so passes for a damaged zip.
        raise_true_cause(p for p in paths if p.suffix == ".zip" and p.with_suffix(".z01").exists())
        for path in () if lister else paths:
            with open(path, "rb") as file:
                if entries.unpacker_for(entries.start_of(file)):
                    raise kinds.NotAtRandomError(f"{path} is compressed")
        return trees.list_archives(paths, options)
    if kind in (kinds.FOLDER, kinds.IMAGES):
        options.refuse(kind, "root", "image_key")
        if folder is None:
            files = LooseFiles.of(locations)
            folder = Manifest(kind, files.names, files, folders=names.folder_runs(files.names))
        return trees.complete(folder, options, given=paths if kind == kinds.FOLDER else ())
    if kind == kinds.COCO:
        manifest = coco.list_coco(paths, options)
    else:
        manifest = lists.list_table(paths[0], options)
    if options.masks:
        masks.attach_masks(manifest, options.masks)
    elif manifest.place and manifest.kind != kinds.LIST and not manifest.attached:
        assert isinstance(manifest.files, LooseFiles)
        masks.attach_masks_beside_list(manifest, Path(os.path.abspath(manifest.files.folder)))
    return manifest


def settled(
    manifest: Manifest, options: ListingOptions, path: Path | None, lister: Lister | None = None
) -> Manifest:
    """Numbers the labels, unless there is a doubt. `path` is where they came from."""
    with manifest.labelling():
        if labels := manifest.labels:
            missing = np.flatnonzero(labels.codes == [*labels.values, NO_LABEL].index(NO_LABEL))
            if len(missing) and not (options.skip_bad or labels.are_folders):
                raise manifest.error(missing[0], "the label is missing; `labels=False` takes none")
            doubts.check_labels(manifest, labels, options)
            for row in missing.tolist():
                manifest.faults.setdefault(row, "the label is missing")
            classes = options.classes
            manifest.labels = numbered(as_named(labels, classes), classes, manifest.error)
            if path and not classes and any(n is None and name for n, name in labels.values):
                _check_validation(path, manifest.labels.classes or [], lister)
    if manifest.doubt and options.needs_labels:
        raise manifest.doubt
    manifest.passed_over["not images"] += sum(not name.endswith("/") for name in manifest.others)
    manifest.others, manifest.folders = {}, []
    return manifest


def _check_validation(path: Path, own: list[str], lister: Lister | None) -> None:
    """Looks at set/train for set/val, train.csv for val.csv, and train/images for test/images."""
    steps = path.parts if any(map(names.split_of, path.parts)) else path.absolute().parts
    depths = [i for i, step in enumerate(steps) if names.split_of(step) and i + 3 >= len(steps)]
    for depth in depths[-1:]:
        above = Path(*steps[:depth])
        for name in sorted(os.listdir(above)) if os.access(above, os.R_OK) else ():
            if names.is_training_set_of(name, steps[depth]):
                training = above.joinpath(name, *steps[depth + 1 :])
                theirs = _classes_at(training, lister, _LARGEST_GLANCE) or []
                doubts.check_validation(path, own, training, theirs)
