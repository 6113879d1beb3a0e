"""Gives each image its mask: from where `masks=` says, or from a folder beside the images."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ofpipe._base.errors import DoubtError
from ofpipe._listing import names
from ofpipe._listing.annotations.looks import are_drawn, are_photos
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.files.folders import files_at
from ofpipe._listing.files.loose import LooseFiles, names_in
from ofpipe._listing.files.unpacked import members_under
from ofpipe._listing.joining import paired
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.options import PAIRED

_NO_CLASS = re.compile("(jpeg)?images?|imgs?", re.IGNORECASE)


def attach_masks(manifest: Manifest, path: Path, key: str = "mask") -> None:
    """Every image must have one. Masks that a folder or archive had as samples cease to be that."""
    own, files, taken = manifest.files, manifest.files, set[int]()
    if isinstance(own, Archives):
        taken = _members_at(own, path)
        if all(manifest.image(row) in taken for row in range(len(manifest))):
            taken = set()  # the masks on the disk lie as the images do in the archive
    if taken:
        start = os.path.commonpath([names.folder_of(own.names[member]) for member in taken])
        masks = {member: own.names[member].removeprefix(f"{start}/") for member in sorted(taken)}
    else:
        files = loose = files_at(path)
        masks = dict(enumerate(loose.names))
        if isinstance(own, LooseFiles) and not manifest.fields:
            inside = set(own.renamed(loose.folder, loose.names))
            taken = {member for member, name in enumerate(own.names) if name in inside}
    if taken and not manifest.attached:
        manifest.keep([row for row in range(len(manifest)) if manifest.image(row) not in taken])
    members = [member for member, name in masks.items() if names.is_image_name(name)]
    found = paired(manifest.names, [masks[member] for member in members], manifest.split)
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
    """Gives the members in that folder or of that pattern, or none if it is one on the disk."""
    if path.is_absolute() or path.parts[:1] in [(), (os.pardir,)]:
        return set()
    if re.search(r"[*?[]", str(path)):
        found, pattern = enumerate(map(PurePosixPath, archives.names)), str(path)
        return {i for i, name in found if name.match(pattern) or name.parent.match(pattern)}
    try:
        return set(members_under(archives, "masks", path))
    except DoubtError:
        if path.exists():
            return set()
        raise


def attach_masks_beside_list(manifest: Manifest, folder: Path) -> None:
    """Takes masks/ beside images/, or masks/train/ beside images/train/, if it has all masks."""
    for images, inner in (folder, ""), (folder.parent, folder.name):
        if names.is_image_folder(images.name) and (not inner or names.split_of(inner)):
            for key in sorted(filter(names.is_mask_folder, names_in(str(images.parent)))):
                with suppress(DoubtError, FileNotFoundError, PermissionError):
                    attach_masks(manifest, images.parent / key / inner, key)


def pairs_between(manifest: Manifest, top: str, other: str) -> dict[int, int]:
    """Gives the row in the other top folder by each in the first, if most of one pair by name."""

    def inside(prefix: str) -> dict[int, str]:
        rows = enumerate(manifest.names)
        return {row: name.removeprefix(prefix) for row, name in rows if name.startswith(prefix)}

    images, masks = inside(f"{top}/"), inside(f"{other}/")
    with suppress(DoubtError):
        rows, positions = list(masks), paired([*images.values()], [*masks.values()])
        found = {row: rows[i] for row, i in zip(images, positions, strict=True) if i != NONE}
        return found if 2 * len(found) > min(len(images), len(masks)) else {}
    return {}


def attach_mask_folders(manifest: Manifest, only_paired: bool) -> bool:
    """Pairs one top folder of images with those of their masks, if that is all that there is."""
    tops = {names.top_of(folder) for folder, _ in manifest.folders}
    masks = sorted(filter(names.is_mask_folder, tops))
    if not masks or len(rest := tops.difference(masks)) != 1:
        return False
    main = rest.pop()
    found = [pairs_between(manifest, main, top) for top in masks]
    # The classes face and mask may each have a 1.jpg.
    is_sure, is_named = only_paired or _NO_CLASS.fullmatch(main), names.is_image_folder(main)
    for pairs in found:
        is_plain = is_sure or (is_named and not are_photos(manifest, pairs.values()))
        if not (pairs and (is_plain or are_drawn(manifest, pairs))):
            return False
    kept = sorted({row for pairs in found for row in pairs})
    used = {*kept, *(row for pairs in found for row in pairs.values())}
    unused = [name for row, name in enumerate(manifest.names) if row not in used]
    if not only_paired and (bare := [name for name in unused if names.top_of(name) == main]):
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
