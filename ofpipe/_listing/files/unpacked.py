"""Lists archives as the folders that they would make if they were unpacked."""

from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ofpipe._base.errors import DoubtError
from ofpipe._listing import names
from ofpipe._listing.files.archives import ARCHIVE, Archives
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.names import folder_of, is_image_folder, is_image_name, top_of
from ofpipe._listing.texts import Texts, packed

Place = tuple[str, int]  # a folder, and the archive that holds it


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
    places: dict[Place, dict[str, int]] = {}  # members by name; the last counts, as for `tar -u`
    for member in members:
        folder, _, name = archives.names[member].rpartition("/")
        places.setdefault((folder, archives.table.item(member, ARCHIVE)), {})[name] = member
    with_images = [place for place, files in places.items() if any(map(is_image_name, files))]
    classes = _class_archives(archives, with_images, by_archive)
    wrapper = names.wrapper_of({classes.get(owner, folder) for folder, owner in with_images})
    folders: dict[str, list[dict[str, int]]] = {}
    for (folder, owner), files in places.items():
        if (path := f"{classes.get(owner, folder)}/".lstrip("/")).startswith(wrapper):
            folders.setdefault(path.removeprefix(wrapper)[:-1], []).append(files)
    contents, chosen, runs, others = list[bytes](), array("q"), names.Runs(), dict[str, int]()
    for folder in sorted(folders, key=lambda folder: (top_of(folder), folder)):
        found = sorted(pair for files in folders[folder] for pair in files.items())
        prefix = f"{folder}/" if folder else ""
        if images := [pair for pair in found if is_image_name(pair[0])]:
            contents.append(packed([name for name, _ in images], prefix))
            chosen.extend(member for _, member in images)
            runs.append((folder, len(images)))
        for name, member in (pair for pair in found if not is_image_name(pair[0])):
            is_twin = others.setdefault(prefix + name, member) != member
            if is_twin and folder and name.endswith((".txt", ".caption", ".json")):
                remedy = "`image_key=` with the images' extension keeps them apart"
                raise DoubtError(f"several archives hold a file {prefix}{name}: {remedy}")
    manifest = Manifest("archives", Texts(b"".join(contents)), archives, np.array(chosen, np.int64))
    manifest.folders, manifest.others = runs, others
    replaced = len(members) - sum(map(len, places.values()))
    manifest.passed_over["replaced by a later member"] = replaced
    return manifest


def _class_archives(archives: Archives, places: list[Place], asked: bool) -> dict[int, str]:
    """Gives a folder of its own name to each of several archives that hold only loose images."""
    stems, inside = archives.innermost_stems(), dict[int, set[str]]()
    is_storage = names.are_shard_names(stems) or all(map(is_image_folder, stems))
    for folder, number in places if len(stems) > 1 and (asked or not is_storage) else ():
        if (archive := archives.archives[number]).stem in stems:
            inside.setdefault(number, set()).add(f"{folder}/".removeprefix(archive.folder)[:-1])
    return {
        number: archives.archives[number].folder + archives.archives[number].stem
        for number, (folder, *more) in inside.items()
        if len(inside) > 1 and not more and (not folder or is_image_folder(folder))
    }
