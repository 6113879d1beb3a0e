"""Makes the Manifest of a source: its samples, then their annotations, then their labels."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing import doubts, kinds, layout, names
from ofpipe._listing.annotations import box_files, coco, masks
from ofpipe._listing.file_sets import DiskFiles
from ofpipe._listing.files import entries
from ofpipe._listing.kinds import FoundSource
from ofpipe._listing.labels import NO_LABEL, numbered, numbers_as_names
from ofpipe._listing.manifest import NOT_IMAGES, Manifest
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.tables import lists, table_labels
from ofpipe._listing.unreadable import raise_true_cause


def list_source(locations: Sequence[str], options: ListingOptions) -> Manifest:
    """Makes the Manifest of the source that these paths and patterns name."""
    source = FoundSource(kinds.IMAGES, [])
    if not kinds.are_plain_images(locations):
        paths = [path for location in locations for path in kinds.expand(location)]
        if len(locations) > 1 and kinds.kind_of(paths[0]) in kinds.SHARDS:
            doubts.check_no_gap(paths)  # a shell may have expanded their pattern
        if options.dest and options.dest.resolve() in map(Path.resolve, paths):
            raise DoubtError(f"the dataset would replace {options.dest}: choose another folder")
        source = kinds.find_source(paths, options)
        locations = [*map(str, source.paths)]
    try:
        manifest = _list_samples(source, locations, options)
    except DataError as error:
        raise_true_cause(path for path in source.paths if str(path) == error.part)
        raise
    if not len(manifest):
        raise DoubtError("the dataset is empty: it holds no images", part=locations[0])
    if source.folder is not None and source.kind != kinds.FOLDER:  # it stood for shards or a list
        named = len({*manifest.names}) if len(source.folder) else 0
        named += sum(len(each.rows) for each in manifest.attached)
        if named < len(source.folder):
            cause = f"it names {named:,} of the {len(source.folder):,} images in its folder"
            raise DoubtError(f"{cause}: to take only those, give this file", part=locations[0])
        manifest.passed_over[NOT_IMAGES] += len(source.folder.other_files) - len(source.paths)
    for path in [path for path in (options.boxes, options.labels) if path]:
        if kinds.kind_of(path) == kinds.COCO:
            coco.attach_coco(manifest, path, options)
        elif path is options.boxes:
            box_files.attach_box_files(manifest, path, options)
            if manifest.classes_path and options.classes is None and options.needs_categories:
                doubts.check_box_classes(manifest.other_classes or [], path)
        else:
            table_labels.attach_label_file(manifest, path, options)
    if source.kind in (kinds.FOLDER, kinds.IMAGES):
        assert isinstance(manifest.files, DiskFiles)
        locations = [manifest.files.prefix]
    return settled(manifest, options, options.labels or Path(locations[0]))


def _list_samples(
    source: FoundSource, locations: Sequence[str], options: ListingOptions
) -> Manifest:
    kind, paths, folder = source
    if kind in (kinds.PARQUET, kinds.TFRECORD):
        if options.lister is None:
            raise kinds.NotAtRandomError(f"{paths[0]} is a {kind} file")
        options.refuse(f"{kind} files, which hold their own", "labels", "masks", "boxes")
        return cast(Manifest, options.lister(source, options))
    if kind == kinds.ARCHIVES:
        # The last volume of a split zip has the whole directory, and so passes for a damaged zip.
        raise_true_cause(p for p in paths if p.suffix == ".zip" and p.with_suffix(".z01").exists())
        if not (options.lister or options.only_classes):
            for path in paths:
                with open(path, "rb") as file:
                    if entries.unpacker_for(entries.start_of(file)):
                        raise kinds.NotAtRandomError(f"{path} is compressed")
        return layout.list_archives(paths, options)
    if kind in (kinds.FOLDER, kinds.IMAGES):
        options.refuse(kind, "root", "image_key")
        if folder is None:
            files = DiskFiles.of(locations)
            folder = Manifest(kind, files.names, files, folders=names.folder_runs(files.names))
        layout.interpret(folder, options, given=paths if kind == kinds.FOLDER else ())
        return folder
    if options.only_paired:
        raise ValueError(f"`masks='paired'` is not for {kind}")
    is_coco = kind == kinds.COCO
    manifest = coco.list_coco(paths, options) if is_coco else lists.list_table(paths[0], options)
    if options.masks and not any("mask" in each.keys for each in manifest.attached):
        masks.attach_masks(manifest, options.masks)
    elif not (is_coco or manifest.attached) and manifest.kind != lists.LIST:
        # The list lies outside its images' folder, and so a folder beside that may hold masks.
        assert isinstance(manifest.files, DiskFiles)
        masks.attach_masks_beside(manifest, Path(os.path.abspath(manifest.files.folder)))
    return manifest


def settled(manifest: Manifest, options: ListingOptions, path: Path | None) -> Manifest:
    """Finishes a Manifest by checking and numbering its labels, which came from `path`."""
    labels, classes = manifest.labels, options.classes
    with manifest.labelling():
        if labels and not options.only_classes:
            missing = np.flatnonzero(labels.codes == [*labels.values, NO_LABEL].index(NO_LABEL))
            if len(missing) and not (options.skip_bad or labels.are_folders):
                cause = f"the label is missing from {labels.origin}; `labels=False` takes none"
                raise manifest.error(missing[0], cause)
            doubts.check_labels(manifest, labels, options)
            for row in missing.tolist():
                manifest.faults.setdefault(row, "the label is missing")
        if labels:
            manifest.labels = numbered(numbers_as_names(labels, classes), classes, manifest.error)
            if labels.unnumbered_names():
                manifest.classes_path = path
    if manifest.doubt and options.needs_labels:
        raise manifest.doubt
    if isinstance(classes, list) and not manifest.classes:
        manifest.other_classes = classes
    manifest.passed_over[NOT_IMAGES] += sum(not name.endswith("/") for name in manifest.other_files)
    manifest.other_files, manifest.folders = {}, []
    return manifest
