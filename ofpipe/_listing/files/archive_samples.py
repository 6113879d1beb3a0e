"""Groups the members of archives into samples, as WebDataset does or as a folder has them.

In WebDataset, members whose names agree up to their extensions are one sample.
"""

import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from ofpipe._base.errors import DoubtError
from ofpipe._listing import names
from ofpipe._listing.files.archives import ARCHIVE, Archives
from ofpipe._listing.files.side_files import YOLO, label_extension
from ofpipe._listing.manifest import NONE, AttachedFiles, Manifest, feature_key
from ofpipe._listing.names import is_image_folder, is_image_name, is_mask_folder
from ofpipe._listing.texts import Texts, packed

_InnerFolder = tuple[str, int]  # its path, and the number of the archive that holds it
_MOST_MIDDLES = 16  # more are parts of names, as in x.rf.3fa9.jpg


def list_as_shards(archives: Archives, members: Sequence[int], image_key: str | None) -> Manifest:
    """Lists samples in the archives' order, with their other members as fields by extension."""
    every, owners = list(archives.names), archives.table[:, ARCHIVE].tolist()
    images, triples, others, numbers = array("q"), array("q"), dict[str, int](), dict[str, int]()
    image_among = cache(lambda *extensions: _image_among(extensions, image_key))
    for _, inside in groupby(members, owners.__getitem__):
        for sample in _samples(list(inside), every, image_key):
            if (image := image_among(*sample)) is None:
                others |= {every[member]: member for member in sample.values()}
                continue
            images.append(sample.pop(image))
            for key, member in sample.items():
                triples.extend((len(images) - 1, numbers.setdefault(key, len(numbers)), member))
    found = [every[member] for member in images]
    manifest = Manifest("WebDataset shards", Texts.of(found), archives, np.array(images, np.int64))
    manifest.attached = [AttachedFiles.of(archives, [*map(feature_key, numbers)], triples)]
    manifest.other_files, manifest.folders = others, names.folder_runs(found)
    return manifest


def _samples(
    members: list[int], every: list[str], image_key: str | None
) -> Iterator[dict[str, int]]:
    """Yields each sample's members by extension. A name that comes again starts a new sample."""
    latest = dict.fromkeys(_sample_keys([every[member] for member in members], image_key), NONE)
    # Each has extensions and members in turns. Dicts would double a large archive's memory.
    samples: list[tuple[Any, ...]] = []
    for member in members:
        key, _, extension = every[member].rpartition(".")
        while key not in latest and "." in key.rpartition("/")[2]:
            key, _, middle = key.rpartition(".")
            extension = f"{middle}.{extension}"
        number, extension = latest.get(key, NONE), sys.intern(extension.lower())
        if number == NONE or extension in samples[number]:
            number = len(samples)
            samples.append(())
            if key in latest:
                latest[key] = number
        samples[number] += extension, member
    return (dict(zip(each[::2], each[1::2], strict=True)) for each in samples)


def _sample_keys(files: list[str], image_key: str | None) -> set[str]:
    """Returns the images' names without their extensions.

    The middle of x.input.jpg or x.mask.png belongs to the extension, since it says what the file
    is. That of cat.1.jpg or john.doe.jpg belongs to the name.
    """
    if image_key:
        ending = f".{image_key.lower()}"
        return {name[: -len(ending)] for name in files if name.lower().endswith(ending)}
    stems = {name.rpartition(".")[0] for name in files if is_image_name(name)}
    middles = {s: middle for s in stems if (middle := s.rpartition("/")[2].partition(".")[2])}
    counts = Counter(middles.values())
    if not 0 < len(counts) <= _MOST_MIDDLES:
        return stems
    starts = {stem.removesuffix(f".{middles.get(stem)}") for stem in stems}
    kinds = {m for m, n in counts.items() if 2 * n > len(starts) and not m[0].isdigit()}
    kinds.update(filter(is_mask_folder, counts))
    return {s.removesuffix(f".{middles[s]}") if middles.get(s) in kinds else s for s in stems}


def _image_among(extensions: Iterable[str], image_key: str | None) -> str | None:
    """Returns the extension of a sample's image, which is jpg rather than png or mask.png."""

    def rank(each: str) -> tuple[bool, int, bool]:
        return is_mask_folder(each.rpartition(".")[0]), each.count("."), "jp" not in each

    if image_key:
        return image_key.lower() if image_key.lower() in extensions else None
    return min((e for e in extensions if is_image_name(f"x.{e}")), key=rank, default=None)


def are_shards(shards: Manifest, archives: Archives) -> bool:
    """Tells WebDataset from class folders, which may have captions and annotations too."""
    keys, folders = shards.attached[0].keys, {folder for folder, _ in shards.folders}
    if any(label_extension(key, None) for key in keys):
        return True
    if len(folders) <= 1:  # but x.png beside x.jpg alone is another sample
        return not all(is_image_name(f"x.{k}") and "mask" not in k for k in keys)
    last = {folder.rpartition("/")[2] for folder in folders}
    is_numbered = names.numbered_prefix(last) or all(name.startswith("00") for name in last)
    has_captions = {"txt", "caption"} & {*keys} and YOLO not in archives.notes
    has_labels = "json" in keys and any(note and note != YOLO for note in archives.notes)
    is_sharded = is_numbered or names.are_shard_names(archives.innermost_stems())
    return bool(is_sharded and (has_captions or has_labels))


def list_as_folder(archives: Archives, members: Sequence[int], by_archive: bool) -> Manifest:
    """Lists the images in ImageFolder's order, without the folders around the class folders.

    Args:
        by_archive: Each archive of loose images is a folder, even if it is named as a shard.
    """
    # Of two members with one name the last counts, as for `tar -u`.
    by_folder: dict[_InnerFolder, dict[str, int]] = {}
    for member in members:
        folder, _, name = archives.names[member].rpartition("/")
        by_folder.setdefault((folder, archives.table.item(member, ARCHIVE)), {})[name] = member
    with_images = [key for key, files in by_folder.items() if any(map(is_image_name, files))]
    classes = _class_archives(archives, with_images, by_archive)
    wrapper = names.wrapper_of({classes.get(owner, folder) for folder, owner in with_images})
    folders: dict[str, list[dict[str, int]]] = {}
    for (folder, owner), files in by_folder.items():
        if (path := f"{classes.get(owner, folder)}/".lstrip("/")).startswith(wrapper):
            folders.setdefault(path.removeprefix(wrapper)[:-1], []).append(files)
    contents, chosen, runs, others = list[bytes](), array("q"), names.FolderRuns(), dict[str, int]()
    for folder in sorted(folders, key=lambda folder: (names.top_folder(folder), folder)):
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
    manifest.folders, manifest.other_files = runs, others
    replaced = len(members) - sum(map(len, by_folder.values()))
    manifest.passed_over["replaced by a later member"] = replaced
    return manifest


def _class_archives(archives: Archives, folders: list[_InnerFolder], asked: bool) -> dict[int, str]:
    """Returns a class folder, by number, for each of several archives that hold only images."""
    stems, inside = archives.innermost_stems(), dict[int, set[str]]()
    is_storage = names.are_shard_names(stems) or all(map(is_image_folder, stems))
    if len(stems) < 2 or (is_storage and not asked):
        return {}
    for folder, number in folders:
        if (archive := archives.archives[number]).stem in stems:
            inside.setdefault(number, set()).add(f"{folder}/".removeprefix(archive.folder)[:-1])
    return {
        number: archives.archives[number].folder + archives.archives[number].stem
        for number, (folder, *more) in inside.items()
        if len(inside) > 1 and not more and (not folder or is_image_folder(folder))
    }
