"""Times PNG and WebP through both loaders, and single images, each beside a peer.

The photos are saved again with Pillow's default settings. It needs the group `bench`.
"""

import argparse
import io
import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import torch
from data_loader import KINDS, consumed, start_alike
from large_photos import mosaic
from peers import MEAN, STD
from PIL import Image
from torchvision import transforms as t
from torchvision.datasets import ImageFolder

import ofpipe

STREET, CROP = (2048, 1024), 768
PLAIN = [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]


def saved(images: Iterator[Image.Image], folder: Path, ending: str) -> Path:
    for number, image in enumerate(images):
        (path := folder / f"class-{number % 10}/{number}.{ending}").parent.mkdir(exist_ok=True)
        image.info.clear()
        image.save(path)
    return folder


class Bench:
    """Times one case after another, and prints its rows."""

    def __init__(self, args: argparse.Namespace) -> None:
        found = (p for p in args.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
        self.args, self.files = args, sorted(map(str, found))

    def photos(self) -> Iterator[Image.Image]:
        return (Image.open(file).convert("RGB") for file in self.files)

    def rows(self, case: str, contenders: dict[str, harness.Contender], burst: int = 4) -> None:
        """Holds each contender against the last."""
        rates = harness.alternate(contenders, self.args.rounds, self.args.seconds, burst)
        peer, theirs = rates.popitem()
        for name, ours in rates.items():
            ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
            cells = f"{np.median(ours):,.0f}", harness.spread(ratios, ".2f"), peer
            print(f"| {case} | {name} | {' | '.join(cells)}, at {np.median(theirs):,.0f} |")
        sys.stdout.flush()

    def loaders(
        self, case: str, folder: Path, steps: list[Any], batch: int, times: int, **ways: Any
    ) -> None:
        """Lists the folder so many times. Each way holds ImageLoader's arguments for the steps."""
        dataset = ImageFolder(folder, t.Compose([*steps, t.ToTensor(), t.Normalize(MEAN, STD)]))
        dataset.samples *= times
        options = {"num_workers": self.args.threads, "shuffle": True, "persistent_workers": True}
        ours, theirs = (partial(kind, dataset, batch, **options) for kind in KINDS)
        if not start_alike([ours(), theirs()], 0):
            sys.exit(f"error: the batches of {case} are not those of torch's loader")
        ready = partial(ofpipe.ImageLoader, folder, batch, num_threads=self.args.threads)
        subset = np.tile(np.arange(len(dataset) // times), times)
        loaders = {
            **{name: partial(ready, subset=subset, **way) for name, way in ways.items()},
            "`DataLoader`": ours,
            "torch's loader": theirs,
        }
        for make in loaders[next(iter(ways))], ours:
            sum(1 for _ in itertools.islice(make(), 3 * len(subset) // times // batch))  # the index
        self.rows(case, {name: partial(consumed, make, batch) for name, make in loaders.items()})

    def calls(self, case: str, inputs: Sequence[Any], functions: dict[str, Callable]) -> None:
        for each in inputs[:20]:
            ours, *others = (np.asarray(function(each)) for function in functions.values())
            if not all(np.array_equal(ours, other) for other in others):
                sys.exit(f"error: the pixels of {case} differ")

        def called(function: Callable[[Any], Any]) -> Iterator[int]:
            return (function(each) is not None for each in itertools.cycle(inputs))

        contenders = {name: partial(called, function) for name, function in functions.items()}
        self.rows(case, contenders, burst=len(inputs))


def with_pillow(file: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(file))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def png_photos(bench: Bench, scratch: Path) -> None:
    from pywuffs import PixelFormat, aux

    folder = saved(bench.photos(), scratch, "png")
    bench.loaders("PNG photos", folder, PLAIN, bench.args.batch_size, 8, **{"`ImageLoader`": {}})
    config = aux.ImageDecoderConfig()
    config.pixel_format = PixelFormat.RGB
    wuffs = aux.ImageDecoder(config)
    functions = {"`decode_image`": ofpipe.decode_image, "Wuffs": lambda f: wuffs.decode(f).pixbuf}
    bench.calls("a whole PNG", [path.read_bytes() for path in folder.rglob("*.png")], functions)


def large_pngs(bench: Bench, scratch: Path) -> None:
    files = itertools.cycle(bench.files)
    folder = saved((mosaic(files, STREET) for _ in range(24)), scratch, "png")
    steps, share = [t.RandomCrop(CROP), t.RandomHorizontalFlip()], CROP**2 / np.prod(STREET)
    ways = {
        "`ImageLoader`": {"size": CROP, "area": (share, share), "aspect_ratio": (1, 1)},
        "`ImageLoader`, with the crop as `augment`": _whole(STREET[::-1]) | {"augment": steps},
    }
    bench.loaders("PNG of 2048 x 1024, cropped to 768", folder, steps, 8, 20, **ways)


def tiny_pngs(bench: Bench, scratch: Path) -> None:
    def shrunk(photo: Image.Image) -> Iterator[Image.Image]:
        return (photo.resize((32, 32), box=(left, 0, *photo.size)) for left in range(20))

    folder = saved(itertools.chain.from_iterable(map(shrunk, bench.photos())), scratch, "png")
    steps = [t.RandomCrop(32, padding=4), t.RandomHorizontalFlip()]
    ways = {"`ImageLoader`": _whole((32, 32)) | {"augment": steps}}
    bench.loaders("PNG of 32 x 32, padded and cropped", folder, steps, 128, 10, **ways)


def _whole(size: tuple[int, int]) -> dict[str, Any]:
    shape = size[1] / size[0]
    return {"size": size, "area": (1, 1), "aspect_ratio": (shape, shape), "flip": False}


def webp_photos(bench: Bench, scratch: Path) -> None:
    folder = saved(bench.photos(), scratch, "webp")
    bench.loaders("WebP photos", folder, PLAIN, bench.args.batch_size, 8, **{"`ImageLoader`": {}})


def single_jpegs(bench: Bench, scratch: Path) -> None:
    files = [Path(file).read_bytes() for file in bench.files]
    functions = {"`decode_image`": ofpipe.decode_image, "Pillow, to an array": with_pillow}
    bench.calls("a whole JPEG", files, functions)
    ours, theirs = (kind(bench.args.photos) for kind in (ofpipe.ImageDataset, ImageFolder))
    functions = {"`ImageDataset[i]`": lambda i: ours[i][0], "ImageFolder": lambda i: theirs[i][0]}
    bench.calls("a whole JPEG", range(len(ours)), functions)


CASES = {f.__name__: f for f in (png_photos, large_pngs, tiny_pngs, webp_photos, single_jpegs)}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(seconds=2)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    args = parser.parse_args()
    bench = Bench(args)
    torch.set_num_threads(1)  # the loop's own work must not take the workers' cores
    print("| Case | Through | img/s | Ratio | To |\n|---|---|---|---|---|")
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as index:
            os.environ["OFPIPE_INDEX_DIR"] = index
            CASES[name](bench, Path(scratch))


if __name__ == "__main__":
    main()
