"""WebDataset's convention: members whose names agree up to their extensions are one sample."""

import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from ofpipe._listing import names
from ofpipe._listing.files.archives import ARCHIVE, Archives
from ofpipe._listing.files.side_files import YOLO, label_member
from ofpipe._listing.manifest import NONE, Attached, Manifest, feature_key
from ofpipe._listing.texts import Texts


def list_shards(archives: Archives, members: Sequence[int], image_key: str | None) -> Manifest:
    """Keeps the archives' order. A sample's other members are attached under their extensions."""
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
    manifest.attached = [Attached.of(archives, [*map(feature_key, numbers)], triples)]
    manifest.others, manifest.folders = others, names.folder_runs(found)
    return manifest


def _samples(
    members: list[int], every: list[str], image_key: str | None
) -> Iterator[dict[str, int]]:
    """Gives the members of each by extension. A key that is used again starts another sample."""
    # A dict for each sample would double the memory that a large archive takes.
    latest = dict.fromkeys(_keys([every[member] for member in members], image_key), NONE)
    samples: list[tuple[Any, ...]] = []  # extensions and members, in turns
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


def _keys(files: list[str], image_key: str | None) -> set[str]:
    """Gives the images' names without their extensions.

    The middle of x.input.jpg or x.mask.png belongs to the extension, since it says what the file
    is. That of cat.1.jpg or john.doe.jpg belongs to the name.
    """
    if image_key:
        ending = f".{image_key.lower()}"
        return {name[: -len(ending)] for name in files if name.lower().endswith(ending)}
    stems = {name.rpartition(".")[0] for name in files if names.is_image_name(name)}
    middles = {s: middle for s in stems if (middle := s.rpartition("/")[2].partition(".")[2])}
    starts = {stem.removesuffix(f".{middles.get(stem)}") for stem in stems} if middles else stems
    counts = Counter(middles.values())
    kinds = {m for m, n in counts.items() if 2 * n > len(starts) and not m[0].isdigit()}
    if len(counts) > 16:  # then they are names, as in x.rf.3fa9.jpg
        return stems
    kinds.update(filter(names.is_mask_folder, counts))
    return {s.removesuffix(f".{middles[s]}") if middles.get(s) in kinds else s for s in stems}


def _image_among(extensions: Iterable[str], image_key: str | None) -> str | None:
    """Takes x.jpg for the image, and x.mask.png or x.png beside it for an annotation."""

    def rank(each: str) -> tuple[bool, int, bool]:
        return names.is_mask_folder(each.rpartition(".")[0]), each.count("."), "jp" not in each

    if image_key:
        return image_key.lower() if image_key.lower() in extensions else None
    return min((e for e in extensions if names.is_image_name(f"x.{e}")), key=rank, default=None)


def are_shards(shards: Manifest, archives: Archives) -> bool:
    """Tells WebDataset from class folders, which may have captions and annotations too."""
    keys, folders = shards.attached[0].keys, {folder for folder, _ in shards.folders}
    if any(label_member(key, None) for key in keys):
        return True
    if len(folders) <= 1:  # but x.png beside x.jpg alone is another sample
        return not all(names.is_image_name(f"x.{k}") and "mask" not in k for k in keys)
    last = {folder.rpartition("/")[2] for folder in folders}
    is_numbered = names.numbered_prefix(last) or all(name.startswith("00") for name in last)
    has_captions = {"txt", "caption"} & {*keys} and YOLO not in archives.notes
    has_labels = "json" in keys and any(note and note != YOLO for note in archives.notes)
    is_sharded = is_numbered or names.are_shard_names(archives.innermost_stems())
    return bool(is_sharded and (has_captions or has_labels))
