"""Reads the layout of a folder or archive: which files are samples, masks, fields or labels."""

import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from itertools import islice, pairwise
from pathlib import Path

from ofpipe._base.errors import DoubtError
from ofpipe._listing import doubts, names
from ofpipe._listing.annotations import masks
from ofpipe._listing.file_sets import FileSet
from ofpipe._listing.files import archive_samples
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.files.side_files import SAMPLED_TEXTS, YOLO, SideLabel, read_side_label
from ofpipe._listing.labels import LABEL_KEYS, OTHER_LABELS, Labels, first_of, folder_labels, parsed
from ofpipe._listing.manifest import NOT_IMAGES, AttachedFiles, Manifest
from ofpipe._listing.options import BY_FOLDER, ListingOptions

_SIDE_FILES = frozenset(["txt", "caption", "json", "cls", "class", "label"])
_BOXES = {"txt": "YOLO's text, which `boxes=` takes", "xml": "VOC's XML, which `boxes=` takes"}
_ANNOTATIONS = _BOXES | {
    "json": "JSON, which `boxes=` takes if it is COCO's",
    "csv": "CSV, which `labels=` takes",
    "jsonl": "JSON lines, which `labels=` takes",
}


def list_archives(paths: Sequence[Path], options: ListingOptions) -> Manifest:
    """Lists tar and zip files as WebDataset's shards, or else as the folder that they unpack to."""
    archives, root = Archives(paths, options), options.root
    members = archives.members_under(root, "root") if root else range(len(archives.names))
    manifest = archive_samples.list_as_shards(archives, members, options.image_key)
    key = options.label_key if options.own_labels else None
    names_members = options.image_key or key not in (None, BY_FOLDER)
    if names_members or archive_samples.are_shards(manifest, archives):
        manifest.folders = names.without_wrapper(manifest.folders)
        interpret(manifest, options, has_classes=False)
    else:
        manifest = archive_samples.list_as_folder(archives, members, key == BY_FOLDER)
        # An archive's only folder is its wrapper, unless the classes say otherwise.
        interpret(manifest, options, has_classes=len(manifest.folders) > 1 or bool(options.classes))
    if options.labels or options.masks or options.boxes:  # these go by the images' names
        doubts.check_unique_names(manifest)
    outside = len(archives.names) - len(members)
    manifest.passed_over.update({"hidden": archives.hidden, "outside the root": outside})
    if root and manifest.labels and manifest.labels.are_folders and not options.classes:
        # The training set may be another folder of the same archive.
        folders = {names.folder_of(name) for name in archives.names if names.is_image_name(name)}
        pairs = {pair for folder in folders for pair in pairwise(folder.split("/"))}
        theirs = {name for above, name in pairs if names.is_training_set_of(above, root.name)}
        with manifest.labelling():
            doubts.check_against_training(root, manifest.labels.classes or [], None, sorted(theirs))
    return manifest


def interpret(
    manifest: Manifest,
    options: ListingOptions,
    has_classes: bool = True,
    given: Sequence[Path] = (),
) -> None:
    """Gives the images of a folder or archive their masks, side files and labels.

    Args:
        has_classes: The folders are the classes, unless an argument says otherwise.
        given: The folders as the user has named them.
    """
    key = options.label_key if options.own_labels else None
    has_masks = masks.attach_mask_folders(manifest, options)
    if options.only_paired and not has_masks:
        raise DoubtError("`masks='paired'` needs a folder such as masks beside that of the images")
    doubts.check_samples(manifest, options, has_masks)
    folders = {folder for folder, _ in manifest.folders}
    by_default = has_classes and options.own_labels and not (key or has_masks) and folders != {""}
    by_folder = by_default or key == BY_FOLDER
    has_outsiders = "" in folders and len(folders) > 1 and not manifest.attached
    if by_folder and has_outsiders and (options.classes or key):
        outsiders = [name for name in manifest.names if "/" not in name]
        manifest.pass_over(outsiders, "outside the class folders")
        manifest.keep([row for row, name in enumerate(manifest.names) if "/" in name])
    if options.masks:
        masks.attach_masks(manifest, options.masks)
    is_yolo = _has_yolo_text(manifest)
    endings = _SIDE_FILES - {"txt"} if is_yolo and (by_folder or options.boxes) else _SIDE_FILES
    _attach_side_files(manifest, endings | {(key or "").lower()})
    if not (options.boxes or options.labels):
        _count_annotations(manifest, is_yolo)
    with manifest.labelling():
        if options.own_labels and key != BY_FOLDER:
            manifest.labels = _side_file_labels(manifest, key)
        tops = sorted({names.top_folder(name) for name in manifest.other_files if "/" in name})
        if by_folder and (labels := folder_labels(manifest.folders, tops, options)):
            manifest.labels = first_of([labels, manifest.labels])
            manifest.kind = f"class folders in {manifest.kind}"
            are_apart = len({os.path.dirname(os.path.abspath(path)) for path in given}) > 1
            if are_apart and not isinstance(options.classes, list):
                raise DoubtError(
                    f"{given[0]} and {given[1]} cannot be given together as classes: a list in "
                    "`classes=` names the class folders in them, and `labels=False` takes none"
                )


def _side_label(files: FileSet, member: int, key: str | None, any_text: bool) -> SideLabel | None:
    if isinstance(files, Archives):  # it was read when it was listed
        return files.side_label(member)

    def read() -> bytes:
        return b"" if files.status(member).fault else files.read(member)

    return read_side_label(files.names[member], read, key, any_text)


def _has_yolo_text(manifest: Manifest) -> bool:
    if isinstance(manifest.files, Archives):
        return YOLO in manifest.files.notes
    texts = (member for name, member in manifest.other_files.items() if name.endswith(".txt"))
    some = islice(texts, SAMPLED_TEXTS)
    return any(_side_label(manifest.files, m, None, any_text=True) == YOLO for m in some)


def _attach_side_files(manifest: Manifest, endings: Set[str]) -> None:
    """Makes x.txt or x.jpg.txt beside x.jpg a field `txt`, however few images have one."""
    folders = {folder for folder, _ in manifest.folders}
    by_stem: dict[str, dict[str, str]] = {}  # has the files' names by their endings
    for name in manifest.other_files:
        stem, _, ending = name.rpartition(".")
        if ending.lower() in endings and names.folder_of(name) in folders:
            by_stem.setdefault(stem, {})[ending.lower()] = name
    if not by_stem:
        return
    numbers, triples, members = dict[str, int](), array("q"), dict(manifest.other_files)
    for row, image in enumerate(manifest.names):
        found = by_stem.get(image, {}) | by_stem.get(image.rpartition(".")[0], {})
        for ending, name in found.items():
            triples.extend((row, numbers.setdefault(ending, len(numbers)), members[name]))
            manifest.other_files.pop(name, None)
    if triples:
        manifest.attached.append(AttachedFiles.of(manifest.files, list(numbers), triples))


def _side_file_labels(manifest: Manifest, asked: str | None) -> Labels | None:
    """Reads the labels from files such as x.cls, or from a field of x.json."""
    texts = defaultdict[str, list[str]](lambda: [""] * len(manifest))  # by key and row
    for files, _, rows, _, members in manifest.attached:
        for row, member in zip(rows.tolist(), members.tolist(), strict=True):
            found = _side_label(files, member, asked, any_text=False)
            if found and found != YOLO:
                key, text = found
                texts[key][row] = text
                if len(texts) > len(LABEL_KEYS):
                    raise manifest.error(row, f"its labels have many keys; {OTHER_LABELS}")
    if asked is not None and not texts and len(manifest):
        raise manifest.error(0, f"no sample has a member or JSON field {asked!r:.80}")
    origins = {k: f"the {k} files" if k[0] == "." else f"the JSON field {k!r:.80}" for k in texts}
    raws = (Labels.of(texts[key], origins[key]) for key in sorted(texts))
    return first_of(parsed(raw, manifest.error, are_names=False) for raw in raws)


def _count_annotations(manifest: Manifest, is_yolo: bool) -> None:
    """Counts the annotations that lie with the images, and names the argument that takes them."""
    endings = Counter(name.rpartition(".")[2].lower() for name in manifest.other_files)
    attached = Counter[str]()
    for _, keys, _, numbers, _ in manifest.attached:
        attached.update({key: (numbers == i).sum() for i, key in enumerate(keys) if key in _BOXES})
    once = " once unpacked" if isinstance(manifest.files, Archives) else ""
    for ending, count in (endings + attached).items():
        if ending in _ANNOTATIONS and (is_yolo or ending != "txt"):
            manifest.passed_over[f"files of {_ANNOTATIONS[ending]}{once}"] = int(count)
            manifest.passed_over[NOT_IMAGES] -= endings[ending]
