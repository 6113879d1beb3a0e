"""Loads photos where they lie for a few seconds, and prints the rate. It copies nothing.

python examples/demo.py [PHOTOS]    # a folder per class; by default cuts of examples/photos
"""

import sys
import tempfile
from pathlib import Path

from make_photos import make_photos

import ofpipe

SECONDS = 3


def run_epoch(loader: ofpipe.ImageLoader) -> bool:
    """False if the time was over before its end."""
    return all(loader.stats.seconds < SECONDS for _ in loader)


def show(photos: str, index_dir: str | None) -> None:
    dataset = ofpipe.ImageLoader(photos, 64, fields=(), index_dir=False).dataset
    fields = ["class/label"] if "class/label" in dataset[0] else []
    print(f"{len(dataset):,} images of {len(dataset.classes or []):,} classes in {photos}")

    loader = ofpipe.ImageLoader(dataset, 64, fields=fields, index_dir=index_dir)
    if run_epoch(loader):
        print(f"First epoch: {loader.stats.images_per_second:,.0f} img/s. Now the later ones.")
        loader = ofpipe.ImageLoader(dataset, 64, fields=fields, index_dir=index_dir)
        while run_epoch(loader):
            pass
    print(f"Back end: {loader.backend}, {loader.num_threads} threads; {loader.backend_reason}")
    print(f"Rate: {loader.stats}")
    images, *labels = next(iter(loader))
    rest = f", labels {tuple(labels[0].shape)}" if labels else ""
    print(f"A batch: images {tuple(images.shape)} {images.dtype}{rest}")


def main(photos: str | None) -> None:
    if photos:
        show(photos, None)
        return
    with tempfile.TemporaryDirectory() as scratch:
        make_photos(Path(scratch, "photos"))
        show(f"{scratch}/photos", f"{scratch}/index")


if __name__ == "__main__":
    try:
        main(sys.argv[1] if sys.argv[1:] else None)
    except (ofpipe.DataError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
