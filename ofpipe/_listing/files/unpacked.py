"""Lists archives as the folders that they would make if they were unpacked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ofpipe._base.errors import DoubtError
from ofpipe._listing import names
from ofpipe._listing.files.archives import ARCHIVE, Archives
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.names import folder_of, is_image_folder, is_image_name, top_of
from ofpipe._listing.texts import Texts


def members_under(archives: Archives, option: str, folder: Path) -> list[int]:
    """Gives the members in one folder of the archives, or in the inner archives of its name."""
    wanted = f"/{names.plain(folder.as_posix())}/"
    folders = {f"/{folder_of(name)}/" for name in archives.names}
    starts = sorted({f[1 : f.index(wanted) + len(wanted)] for f in folders if wanted in f})
    if len(found := [wanted[1:]] if wanted[1:] in starts else starts) == 1:
        return [member for member, name in enumerate(archives.names) if name.startswith(found[0])]
    stem = names.ARCHIVE_SUFFIX.sub("", folder.name)
    if inner := [i for i, archive in enumerate(archives.archives) if archive.stem == stem]:
        return list(np.flatnonzero(np.isin(archives.table[:, ARCHIVE], inner)).tolist())
    some = ", ".join((starts or sorted(folder[1:] or "./" for folder in folders))[:5])
    raise DoubtError(f"`{option}=` must name one folder in the archive, such as {some}")


def list_unpacked(archives: Archives, members: Sequence[int], by_archive: bool) -> Manifest:
    """Gives the images in ImageFolder's order, without the folders around the class folders.

    Args:
        by_archive: Each archive of loose images is a folder, even if it is named as a shard.
    """
    every, owners = list(archives.names), archives.table[:, ARCHIVE].tolist()
    last = {(every[m], owners[m]): m for m in members}  # as `tar -u` means a repeated name
    classes = _class_archives(archives, list(last), by_archive)
    found = [
        (classes[owner] + name.rpartition("/")[2] if owner in classes else name, member)
        for (name, owner), member in last.items()
    ]
    wrapper = names.wrapper_of({folder_of(name) for name, _ in found if is_image_name(name)})
    found = [(name.removeprefix(wrapper), m) for name, m in found if name.startswith(wrapper)]
    images = [pair for pair in found if is_image_name(pair[0])]
    images.sort(key=lambda pair: (top_of(folder := folder_of(pair[0])), folder, pair[0]))
    paths, chosen = [name for name, _ in images], np.array([m for _, m in images], np.int64)
    manifest = Manifest("archives", Texts.of(paths), archives, chosen)
    manifest.folders, others = names.folder_runs(paths), manifest.others
    manifest.passed_over["replaced by a later member"] = len(members) - len(last)
    for name, member in found:
        is_twin = not is_image_name(name) and others.setdefault(name, member) != member
        if is_twin and "/" in name and name.endswith((".txt", ".caption", ".json")):
            remedy = "`image_key=` with the images' extension keeps them apart"
            raise DoubtError(f"several archives hold a file {name}: {remedy}")
    return manifest


def _class_archives(
    archives: Archives, files: list[tuple[str, int]], asked: bool
) -> dict[int, str]:
    """Gives a folder of its own name to each of several archives that hold only loose images."""
    stems, inside = archives.innermost_stems(), dict[int, set[str]]()
    is_storage = names.are_shard_names(stems) or all(map(is_image_folder, stems))
    for name, number in files if len(stems) > 1 and (asked or not is_storage) else ():
        if is_image_name(name) and (archive := archives.archives[number]).stem in stems:
            inside.setdefault(number, set()).add(folder_of(name.removeprefix(archive.folder)))
    return {
        number: f"{archives.archives[number].folder}{archives.archives[number].stem}/"
        for number, (folder, *more) in inside.items()
        if len(inside) > 1 and not more and (not folder or is_image_folder(folder))
    }
