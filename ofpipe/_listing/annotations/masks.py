"""Gives each image its mask: from where `masks=` says, or from a folder beside the images."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ofpipe._base.errors import DoubtError
from ofpipe._listing import names
from ofpipe._listing.annotations.mask_detection import are_masks, are_photos, pairs_between
from ofpipe._listing.file_sets import DiskFiles, names_in
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.files.folders import find_files
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.options import BY_FOLDER, PAIRED, ListingOptions
from ofpipe._listing.pairing import pair_files

_NO_CLASS = re.compile("(jpeg)?images?|imgs?", re.IGNORECASE)  # no class has such a name


def attach_masks(manifest: Manifest, path: Path, key: str = "mask") -> None:
    """Gives every image its mask from a folder or pattern. Those masks cease to be samples."""
    own = files = manifest.files
    taken = set[int]()  # the masks among the source's own members
    if isinstance(own, Archives):
        taken = _members_at(own, path)
        if all(manifest.image(row) in taken for row in range(len(manifest))):
            taken = set()  # the masks on the disk lie as the images do in the archive
    if taken:
        start = os.path.commonpath([names.folder_of(own.names[member]) for member in taken])
        masks = {member: own.names[member].removeprefix(f"{start}/") for member in sorted(taken)}
    else:
        files = on_disk = find_files(path)
        masks = dict(enumerate(files.names))
        if isinstance(own, DiskFiles) and not manifest.fields:  # the rows of a list always stay
            inside = set(own.relative_names(on_disk.folder, files.names))
            taken = {member for member, name in enumerate(own.names) if name in inside}
    if taken and not manifest.attached:
        manifest.keep([row for row in range(len(manifest)) if manifest.image(row) not in taken])
    members = [member for member, name in masks.items() if names.is_image_name(name)]
    found = pair_files(manifest.names, [masks[member] for member in members], manifest.split)
    if missing := found.count(NONE):
        raise DoubtError(
            f"{missing:,} of the {len(found):,} images have no mask there, such as "
            f"{manifest.names[found.index(NONE)]}. `masks=` is a folder or a pattern with one file "
            "for each image; to take only some images, name them in a list",
            part=str(path),
        )
    manifest.attach(key, files, map(members.__getitem__, found))
    manifest.passed_over["masks of other images"] += len(members) - len(set(found))


def _members_at(archives: Archives, path: Path) -> set[int]:
    """Returns the members in that folder or of that pattern, or none if it is one on the disk."""
    if path.is_absolute() or path.parts[:1] in [(), (os.pardir,)]:
        return set()
    if re.search(r"[*?[]", str(path)):
        found, pattern = enumerate(map(PurePosixPath, archives.names)), str(path)
        return {i for i, name in found if name.match(pattern) or name.parent.match(pattern)}
    try:
        return set(archives.members_under(path, "masks"))
    except DoubtError:
        if path.exists():
            return set()
        raise


def attach_masks_beside(manifest: Manifest, folder: Path) -> None:
    """Attaches masks/ for images/, or masks/train/ for images/train/, if it has all masks."""
    for images, inner in (folder, ""), (folder.parent, folder.name):
        if names.is_image_folder(images.name) and (not inner or names.split_of(inner)):
            for key in sorted(filter(names.is_mask_folder, names_in(str(images.parent)))):
                with suppress(DoubtError, FileNotFoundError, PermissionError):
                    attach_masks(manifest, images.parent / key / inner, key)


def attach_mask_folders(manifest: Manifest, options: ListingOptions) -> bool:
    """Attaches masks if all top folders but one hold masks, and returns whether that was so."""
    tops = {names.top_folder(folder) for folder, _ in manifest.folders}
    classes, only_paired = options.classes or (), options.only_paired
    are_classes = isinstance(classes, str) or not tops.isdisjoint(classes)
    are_classes |= options.own_labels and options.label_key == BY_FOLDER
    if not only_paired and (options.masks or are_classes or manifest.attached):
        return False
    masks = sorted(filter(names.is_mask_folder, tops))
    if not masks or len(tops) != len(masks) + 1:
        return False
    (main,) = tops.difference(masks)
    found = [pairs_between(manifest, main, top) for top in masks]
    # The classes face and mask may each have a 1.jpg, so mostly the pixels must agree too.
    is_sure, is_named = only_paired or _NO_CLASS.fullmatch(main), names.is_image_folder(main)
    for pairs in found:
        is_plain = is_sure or (is_named and not are_photos(manifest, pairs.values()))
        if not (pairs and (is_plain or are_masks(manifest, pairs))):
            return False
    kept = sorted({row for pairs in found for row in pairs})
    used = {*kept, *(row for pairs in found for row in pairs.values())}
    unused = [name for row, name in enumerate(manifest.names) if row not in used]
    bare = [name for name in unused if names.top_folder(name) == main]
    if bare and not only_paired:
        raise DoubtError(
            f"{len(bare):,} images have no mask in {masks[0]}, such as {bare[0]}: "
            f"`masks={PAIRED!r}` takes the others, and {main} as the source takes all without masks"
        )
    members = [[manifest.image(p[row]) if row in p else NONE for row in kept] for p in found]
    manifest.keep(kept)
    for top, each in zip(masks, members, strict=True):
        manifest.attach(top, manifest.files, each)
    manifest.passed_over["files that have no image or no mask of their name"] = len(unused)
    return True
