"""Makes the samples of a folder, of archives or of image paths, with their fields and labels."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ofpipe._base.errors import DoubtError
from ofpipe._listing import doubts, names
from ofpipe._listing.annotations import masks
from ofpipe._listing.files import beside, unpacked, webdataset
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.manifest import NOT_IMAGES, Manifest
from ofpipe._listing.options import BY_FOLDER, ListingOptions

_SIDE_FILES = ("txt", "caption", "json", "cls", "class", "label")
_BOXES = {"txt": "YOLO's text, which `boxes=` takes", "xml": "VOC's XML, which `boxes=` takes"}
_OTHERS = {
    "json": "JSON, which `boxes=` takes if it is COCO's",
    "csv": "CSV, which `labels=` takes",
    "jsonl": "JSON lines, which `labels=` takes",
}


def list_archives(paths: Sequence[Path], options: ListingOptions) -> Manifest:
    archives, root = Archives(paths, options), options.root
    members = unpacked.members_under(archives, "root", root) if root else range(len(archives.names))
    manifest = webdataset.list_shards(archives, members, options.image_key)
    key = options.label_key if options.own_labels else None
    names_members = options.image_key or key not in (None, BY_FOLDER)
    if names_members or webdataset.are_shards(manifest, archives):
        manifest.folders = names.unwrapped(manifest.folders)
        complete(manifest, options, has_classes=False)
    else:
        manifest = unpacked.list_unpacked(archives, members, key == BY_FOLDER)
        # An archive's only folder is its wrapper, unless the classes say otherwise.
        complete(manifest, options, has_classes=len(manifest.folders) > 1 or bool(options.classes))
    if options.labels or options.masks or options.boxes:  # these go by the images' names
        doubts.check_names(manifest)
    outside = len(archives.names) - len(members)
    manifest.passed_over.update({"hidden": archives.hidden, "outside the root": outside})
    if root and manifest.labels and manifest.labels.are_folders and not options.classes:
        folders = {names.folder_of(name) for name in archives.names if names.is_image_name(name)}
        pairs = {pair for folder in folders for pair in pairwise(folder.split("/"))}
        theirs = {name for above, name in pairs if names.is_training_set_of(above, root.name)}
        with manifest.labelling():
            doubts.check_validation(root, manifest.labels.classes or [], None, sorted(theirs))
    return manifest


def complete(
    manifest: Manifest,
    options: ListingOptions,
    has_classes: bool = True,
    given: Sequence[Path] = (),
) -> Manifest:
    """Pairs the images with their other files, and finds their labels.

    Args:
        has_classes: The folders are the classes, unless an argument says otherwise.
        given: The folders as the user has named them.
    """
    key = options.label_key if options.own_labels else None
    tops, classes = {names.top_of(folder) for folder, _ in manifest.folders}, options.classes or ()
    are_classes = isinstance(classes, str) or not tops.isdisjoint(classes) or key == BY_FOLDER
    may_pair = options.only_paired or not (options.masks or are_classes or manifest.attached)
    has_masks = may_pair and masks.attach_mask_folders(manifest, options.only_paired)
    if options.only_paired and not has_masks:
        raise DoubtError("`masks='paired'` needs a folder such as masks beside that of the images")
    doubts.check_samples(manifest, options, has_masks)
    folders = {folder for folder, _ in manifest.folders}
    by_folder = has_classes and options.own_labels and not (key or has_masks) and folders != {""}
    by_folder |= key == BY_FOLDER
    has_loose = "" in folders and len(folders) > 1 and not manifest.attached
    if by_folder and has_loose and (options.classes or key):
        loose = [name for name in manifest.names if "/" not in name]
        manifest.pass_over(loose, "outside the class folders")
        manifest.keep([row for row, name in enumerate(manifest.names) if "/" in name])
    if options.masks:
        masks.attach_masks(manifest, options.masks)
    is_yolo = beside.has_yolo_text(manifest)
    endings = _SIDE_FILES[is_yolo and bool(by_folder or options.boxes) :]
    beside.attach_side_files(manifest, [*endings, (key or "").lower()])
    if not (options.boxes or options.labels):
        _count_annotations(manifest, is_yolo)
    with manifest.labelling():
        if options.own_labels and key != BY_FOLDER:
            manifest.labels = beside.labels_by_side_files(manifest, key)
        more = sorted({names.top_of(name) for name in manifest.others if "/" in name})
        if by_folder and (found := beside.labels_by_folder(manifest.folders, more, options)):
            found.rivals, manifest.labels = [*filter(None, [manifest.labels])], found
            manifest.kind = f"class folders in {manifest.kind}"
            are_apart = len({os.path.dirname(os.path.abspath(path)) for path in given}) > 1
            if are_apart and not isinstance(options.classes, list):
                raise DoubtError(
                    f"{given[0]} and {given[1]} cannot be given together as classes: a list in "
                    "`classes=` names the class folders in them, and `labels=False` takes none"
                )
    return manifest


def _count_annotations(manifest: Manifest, is_yolo: bool) -> None:
    """Counts those that lie with the images, with the argument that takes them."""
    endings = Counter(name.rpartition(".")[2].lower() for name in manifest.others)
    attached = Counter[str]()
    for _, keys, _, numbers, _ in manifest.attached:
        attached.update({key: (numbers == i).sum() for i, key in enumerate(keys) if key in _BOXES})
    once = " once unpacked" * isinstance(manifest.files, Archives)
    for ending, count in (endings + attached).items():
        if (kind := _BOXES.get(ending) or _OTHERS.get(ending)) and (is_yolo or ending != "txt"):
            manifest.passed_over[f"files of {kind}{once}"] = int(count)
            manifest.passed_over[NOT_IMAGES] -= endings[ending]
