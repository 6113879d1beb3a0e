"""The folders that archives would make if they were unpacked."""

from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path

from ofpipe._base.errors import printable, warn
from ofpipe._listing import folder_names, names
from ofpipe._listing.archives import Archives
from ofpipe._listing.interface import BY_FOLDER, Choices

_ORIGIN = "the archives' names"


def members_under(archives: Archives, root: Path) -> Sequence[int]:
    """The members in a folder of the archives, or else in the inner archives of that name."""
    wanted = f"/{names.plain(root.as_posix())}/"
    folders = {f"/{names.folder_of(archives.names[member])}/" for member in archives.files}
    starts = sorted({f[1 : f.index(wanted) + len(wanted)] for f in folders if wanted in f})
    start = wanted[1:] if wanted[1:] in starts else starts[0] if len(starts) == 1 else None
    if start is not None:
        files = array("q", (m for m in archives.files if archives.names[m].startswith(start)))
        archives.folders = {folder for folder in archives.folders if folder.startswith(start)}
    else:
        stem = names.ARCHIVE_SUFFIX.sub("", root.name)
        inner = {i for i, archive in enumerate(archives.archives) if archive.stem == stem}
        files = array("q", (m for m in archives.files if archives.archive_of[m] in inner))
    if not files:
        found = ", ".join((starts or sorted(folder[1:] or "./" for folder in folders))[:5])
        raise ValueError(printable(f"--root must name one folder in the archive, such as {found}"))
    archives.passed_over["outside the root"] += len(archives.files) - len(files)
    return files


def as_unpacked(archives: Archives, files: Iterable[int]) -> Sequence[int]:
    """In the order of their names. Unpacking leaves only the last of a name, as `tar -u` means."""
    kept, name_of, archive_of = array("q"), archives.names.__getitem__, archives.archive_of
    for member in sorted(files, key=name_of):
        is_repeat = kept and name_of(kept[-1]) == name_of(member)
        if is_repeat and archive_of[kept[-1]] == archive_of[member]:
            archives.passed_over["replaced by a later member"] += 1
            kept.pop()
        kept.append(member)
    return kept


def paths_of(
    archives: Archives, images: Sequence[int], choices: Choices
) -> tuple[list[str], Sequence[int], str | None]:
    """The images' paths, the images in that order, and the labels' origin if it is the archives.

    Where there is an archive per class, each is a folder in the paths.
    """
    paths = [archives.names[image] for image in images]
    holders = [archives.archives[archives.archive_of[image]] for image in images]
    depth = max((holder.depth for holder in holders), default=0)
    places = {
        (h, names.folder_of(p)) for h, p in zip(holders, paths, strict=True) if h.depth == depth
    }
    stems, folders = {holder.stem for holder, _ in places}, {folder for _, folder in places}
    if len(stems) < 2 or len(folders) > 1:
        outer = {holder.folder for holder, _ in places}
        if len(stems) > len(outer) > 1 and outer == folders and choices.own_labels:
            warn(
                f"archives such as {min(stems)} are not taken for classes, since they lie in "
                "several folders; --root chooses one"
            )
        return paths, images, None
    is_asked = choices.keys.label == BY_FOLDER
    inside = {folder.removeprefix(holder.folder).rpartition("/")[2] for holder, folder in places}
    is_storage = folder_names.are_shard_names(stems) or all(
        map(folder_names.is_plain_folder, stems)
    )
    if not is_asked and (is_storage or not all(map(folder_names.is_plain_folder, inside - {""}))):
        return paths, images, None
    is_sure = True
    for i, holder in enumerate(holders):
        paths[i] = paths[i].rpartition("/")[2]
        if holder.depth == depth:
            is_sure &= paths[i].startswith(holder.stem)
            paths[i] = f"{holder.stem}/{paths[i]}"
    is_sure |= bool(folder_names.storage_among(stems))  # label_by_folder speaks of those
    if choices.own_labels and not (is_sure or is_asked or choices.has_classes):
        warn(f"each archive is taken for a class, such as {min(stems)}; --no-labels stores none")
    if is_asked:
        return paths, images, _ORIGIN
    order = sorted(range(len(paths)), key=paths.__getitem__)
    return [paths[i] for i in order], array("q", (images[i] for i in order)), _ORIGIN
