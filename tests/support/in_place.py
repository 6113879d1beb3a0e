"""The same photos as each kind of data that is loaded in place."""

import zipfile

import torch

import ofpipe
from ofpipe._pipeline.slow_paths import NO_INDEX
from support import assert_like_pillow, expected_crop, mixed_images
from support.sources import lines, tar_of, write_files, zip_of

IMAGES = mixed_images(21)
BASELINE = 18
CLASSES = ["ant", "bee", "cow"]
LABELS = [i // 7 for i in range(len(IMAGES))]
FILES = {f"{CLASSES[LABELS[i]]}/p{i:02}.jpg": data for i, data in enumerate(IMAGES)}
KINDS = ["folder", "list", "paths", "tar", "zip", "deflated zip", "shards"]
SIZE = (24, 32)


def caption(number):
    return f"a photo, number {number} é"


def shard_members(numbers):
    members = {}
    for i in numbers:
        members[f"{i:04}.cls"], members[f"{i:04}.jpg"] = b"%d" % LABELS[i], IMAGES[i]
        members[f"{i:04}.txt"] = caption(i).encode()
    return members


def make(kind, home):
    """Writes the photos below `home`, and gives the loader's `data`."""
    if kind == "shards":
        shards = {f"s-{n}.tar": tar_of(shard_members(range(7 * n, 7 * n + 7))) for n in range(3)}
        return str(write_files(home, shards) / "s-{0..2}.tar")
    if kind == "tar":
        return write_files(home, {"a.tar": tar_of(FILES)}) / "a.tar"
    if kind.endswith("zip"):
        method = zipfile.ZIP_STORED if kind == "zip" else zipfile.ZIP_DEFLATED
        return write_files(home, {"a.zip": zip_of(FILES, method)}) / "a.zip"
    write_files(home, FILES)
    if kind == "list":
        rows = [f"{name},{label}" for name, label in zip(FILES, LABELS, strict=True)]
        return write_files(home, {"list.csv": lines("path,label", *rows)}) / "list.csv"
    return [home / name for name in FILES] if kind == "paths" else home


def loader_of(data, **options):
    settings = {"drop_last": False, "seed": 3, "num_threads": 2, "dtype": torch.uint8}
    settings |= {"with_index": True, "with_window": True, "size": SIZE}
    return ofpipe.ImageLoader(data, 8, **settings | options)


def walked(loader, images=IMAGES):
    """Runs an epoch and checks its pixels. Gives how many images had no index."""
    before, seen = loader.stats.slow_images.get(NO_INDEX, 0), []
    for pixels, *_, numbers, windows, flips in loader:
        for image, number, window, flip in zip(pixels, numbers, windows, flips, strict=True):
            expected = expected_crop(images[number], window, flip, SIZE)
            assert_like_pillow(image, expected, loader.backend)
        seen += numbers.tolist()
    assert sorted(seen) == list(range(len(images)))
    return loader.stats.slow_images.get(NO_INDEX, 0) - before
