"""Times the one changed line beside torch's loader, and then ImageLoader. It copies nothing.

python examples/demo.py [PHOTOS]    # a folder per class; by default crops of examples/photos
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from make_photos import make_photos
from PIL import Image
from torchvision import transforms

import ofpipe

SECONDS = 3
WORKERS = min(len(os.sched_getaffinity(0)), 8) if sys.platform == "linux" else 2
MOST_PHOTOS = 2048  # so that an epoch of torch's loader is soon over
STEPS = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


class Photos(torch.utils.data.Dataset):
    """Loads photos as any script does, and knows nothing of ofpipe."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return STEPS(Image.open(self.paths[index]).convert("RGB")), index


def rate(loader: Iterable[Any]) -> float:
    """Returns the images a second, over whole epochs."""
    start, images = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < SECONDS:
        images += sum(len(batch[0]) for batch in loader)
    return images / seconds


def show_changed_line(photos: str) -> None:
    found = (p for p in Path(photos).rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    paths = sorted(islice((path for path in found if not path.name.startswith(".")), MOST_PHOTOS))
    if not paths:
        return
    dataset = Photos(paths * (MOST_PHOTOS // len(paths)))

    def new_loader(kind: Any) -> Any:
        options = {"num_workers": WORKERS, "persistent_workers": True}
        return kind(dataset, 32, True, generator=torch.Generator().manual_seed(0), **options)

    theirs, ours = new_loader(torch.utils.data.DataLoader), new_loader(ofpipe.DataLoader)
    print(f"\nA dataset class of your own on {len(paths):,} files, with {WORKERS} workers:")
    equal = [all(map(torch.equal, *pair)) for pair in zip(theirs, ours, strict=True)]
    print(f"  {sum(equal)} of {len(equal)} batches are equal in the two loaders")
    before = rate(theirs)
    print(f"  torch.utils.data.DataLoader {before:8,.0f} img/s")
    after = rate(ours)
    print(f"  ofpipe.DataLoader           {after:8,.0f} img/s, {after / before:.1f} times as many")
    print("  " + str(ours.stats).replace("\n", "\n  "))
    if not all(equal):
        sys.exit("error: the batches differ")


def run_epoch(loader: ofpipe.ImageLoader) -> bool:
    """Runs one epoch, and tells whether it ended before the time was up."""
    return all(loader.stats.seconds < SECONDS for _ in loader)


def show_image_loader(dataset: Any) -> None:
    fields = ["class/label"] if "class/label" in dataset[0] else []
    print("\nImageLoader, which needs only the path:")
    loader = ofpipe.ImageLoader(dataset, 64, fields=fields)
    if run_epoch(loader):
        print(f"  First epoch: {loader.stats.images_per_second:,.0f} img/s. Now the later ones.")
        loader = ofpipe.ImageLoader(dataset, 64, fields=fields)
        while run_epoch(loader):
            pass
    print(f"  Back end: {loader.backend}, {loader.num_threads} threads; {loader.backend_reason}")
    print(f"  Rate: {loader.stats}".replace("\n", "\n  "))
    images, *labels = next(iter(loader))
    rest = f", labels {tuple(labels[0].shape)}" if labels else ""
    print(f"  A batch: images {tuple(images.shape)} {images.dtype}{rest}")


def show(photos: str) -> None:
    dataset = ofpipe.ImageLoader(photos, 64, fields=(), index_dir=False).dataset
    print(f"{len(dataset):,} images of {len(dataset.classes or []):,} classes in {photos}")
    show_changed_line(photos)
    show_image_loader(dataset)


def main(photos: str | None) -> None:
    if photos:
        show(photos)
        return
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OFPIPE_INDEX_DIR"] = f"{scratch}/index"
        make_photos(Path(scratch, "photos"))
        show(f"{scratch}/photos")


if __name__ == "__main__":
    try:
        main(sys.argv[1] if sys.argv[1:] else None)
    except (ofpipe.DataError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
