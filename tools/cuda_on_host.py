"""Holds the CUDA kernels, built as host C++, against the native back end on a folder of photos.

Each photo is loaded with a training window and for evaluation, and must have the same bytes.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import torch

import ofpipe
from ofpipe._backends.cuda.backend import ON_HOST


def write_photos(folder: Path, data: str) -> list[Path]:
    """Stores every JPEG file below the folder, whatever its name and however it is damaged."""
    paths = []
    with ofpipe.OFRecordWriter(data) as writer:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            if (file := path.read_bytes()).startswith(b"\xff\xd8"):
                writer.write({"encoded": file})
                paths.append(path)
    return paths


def compare(data: str, count: int, device: str, train: bool) -> tuple[set[int], set[int]]:
    """Gives the photos that the kernels decoded, and those that differ."""
    decoded, different = set(), set()
    options = {"train": train, "seed": 0, "fields": (), "apply_exif_orientation": True}
    options |= {"on_error": "skip", "max_skipped": count, "with_index": True, "index_dir": False}
    ours = ofpipe.ImageLoader(data, 1, backend="cuda", device=device, **options)
    native, left = ofpipe.ImageLoader(data, 1, backend="native", **options), 0
    for (actual, number), (expected, _) in zip(ours, native, strict=True):
        if not torch.equal(actual.cpu(), expected):
            different.add(int(number))
        if ours.stats.fallback_images == left:
            decoded.add(int(number))
        left = ours.stats.fallback_images
    return decoded, different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--device", default="cpu", help="cuda runs the kernels on a GPU instead")
    args = parser.parse_args()
    os.environ.setdefault(ON_HOST, "1")
    with tempfile.TemporaryDirectory() as data:
        paths = write_photos(args.photos, data)
        results = [
            compare(data, len(paths), args.device, train) for train in (True, False) if paths
        ]
    decoded = set.intersection(*(each for each, _ in results)) if results else set()
    different = set().union(*(each for _, each in results))
    for number in sorted(different):
        print(f"differs: {paths[number]}")
    print(f"the kernels decoded {len(decoded)} of {len(paths)} JPEG files; {len(different)} differ")
    print(f"equal images: {len(decoded - different)}")
    return bool(different or not decoded)


if __name__ == "__main__":
    sys.exit(main())
