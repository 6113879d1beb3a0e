"""Holds ofpipe.DataLoader against torch's, on the same dataset: the same batches, how much sooner.

It needs the packages of the groups `dev` and `bench`.
"""

import argparse
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import styles
import timm.data
import torch
from PIL import Image
from torchvision import transforms as t
from torchvision.datasets import ImageFolder

import ofpipe

KINDS = ofpipe.DataLoader, torch.utils.data.DataLoader
EPOCH, FIRST_EPOCH = 2000, 5000


def leaves(batch: Any) -> Iterator[Any]:
    if isinstance(batch, Mapping):
        batch = list(batch.items())
    if isinstance(batch, list | tuple):
        yield type(batch), len(batch)
        for each in batch:
            yield from leaves(each)
    else:
        yield batch


def is_same(ours: Any, theirs: Any, slack: float) -> bool:
    if type(ours) is not type(theirs):
        return False
    if not isinstance(ours, torch.Tensor):
        return np.array_equal(ours, theirs)
    layouts = [(each.shape, each.dtype, each.stride()) for each in (ours, theirs)]
    return layouts[0] == layouts[1] and torch.allclose(ours, theirs, rtol=0, atol=slack)


def start_alike(loaders: list[Any], slack: float) -> bool:
    """Compares the first batches of two loaders that have no workers yet."""
    found = []
    for loader in loaders:
        for seed in torch.manual_seed, np.random.seed, random.seed:
            seed(1)
        found.append(list(leaves(list(itertools.islice(loader, 4)))))
    ours, theirs = found
    return len(ours) == len(theirs) and all(map(partial(is_same, slack=slack), ours, theirs))


def consumed(new_loader: Callable[[], Any], images_a_batch: int) -> Iterator[int]:
    loader = new_loader()
    while True:
        for batch in loader:
            for leaf in leaves(batch):
                if isinstance(leaf, torch.Tensor) and leaf.is_contiguous():
                    leaf.view(-1)[::1024].sum()  # touches every page, as a copy to a GPU would
            yield images_a_batch


class Bench:
    """Times one case after another, and prints a row for each."""

    def __init__(self, args: argparse.Namespace) -> None:
        found = sorted(p for p in args.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
        self.photos = list(itertools.islice(itertools.cycle(found), EPOCH))
        self.args, self.ratios, self.all_alike = args, {}, True
        self.options = {"batch_size": args.batch_size, "num_workers": args.threads}
        self.options |= {"shuffle": True, "persistent_workers": True}

    def row(self, name: str, ours: list[float], theirs: list[float], is_alike: bool) -> None:
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        self.ratios[name] = statistics.median(ratios)
        self.all_alike &= is_alike
        rates = (f"{statistics.median(each):,.0f}" for each in (ours, theirs))
        cells = name + ("" if is_alike else ", WITH OTHER BATCHES"), *rates
        print(f"| {' | '.join(cells)} | {harness.spread(ratios, '.1f')} |", flush=True)

    def compare(self, name: str, new_loader: Callable[[Any], Any], slack: float = 0) -> None:
        """Times `new_loader` with each of KINDS, once the index has been made."""
        is_alike = start_alike([new_loader(kind) for kind in KINDS], slack)
        loader = new_loader(KINDS[0])
        size = round(len(self.photos) / sum(1 for _ in loader))
        size = getattr(loader, "batch_size", None) or size
        del loader
        contenders = {kind: partial(consumed, partial(new_loader, kind), size) for kind in KINDS}
        rates = harness.alternate(contenders, self.args.rounds, self.args.seconds, burst=4)
        self.row(name, *rates.values(), is_alike)

    def dataset(self, name: str, dataset: Any, extra: Any = (), slack: float = 0) -> None:
        self.compare(name, lambda kind: kind(dataset, **self.options | dict(extra)), slack)

    def style(self, name: str, scratch: Path) -> None:
        dataset, extra = styles.STYLES[name](self.photos, scratch)
        self.dataset(styles.TITLES[name], dataset, extra, styles.SLACK.get(name, 0))


def through_accelerate(bench: Bench, scratch: Path) -> None:
    from accelerate import Accelerator

    dataset, _ = styles.folder_with_policy(bench.photos, scratch)
    prepare = Accelerator(cpu=True).prepare
    name = "DeiT's transform, through Accelerate's `prepare`"
    bench.compare(name, lambda kind: prepare(kind(dataset, **bench.options)))


def through_timm(bench: Bench, scratch: Path) -> None:
    folder = styles.class_folders(bench.photos, scratch)
    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    policy |= {"is_training": True, "interpolation": "bicubic", "device": torch.device("cpu")}

    class Loader:
        def __init__(self, kind: Any, **options: Any) -> None:
            dataset, self.kind = timm.data.ImageDataset(str(folder)), kind
            options |= policy | {"num_workers": bench.args.threads}
            self.inner = timm.data.create_loader(dataset, 224, bench.args.batch_size, **options)

        def __iter__(self) -> Iterator[Any]:
            if self.kind is ofpipe.DataLoader:
                ofpipe.enable()
            batches = iter(self.inner)
            first = next(batches)  # which starts the workers
            ofpipe.disable()
            return itertools.chain([first], batches)

    name = "DeiT's transform, through `enable()` and timm's `create_loader`"
    bench.compare(name, partial(Loader, use_prefetcher=False))
    bench.compare("the same with timm's prefetcher, which here normalizes on the CPU", Loader)


def first_epoch(bench: Bench, scratch: Path) -> None:
    """Times a first epoch. Each file gets other bytes at its end, so the index knows none."""
    paths = [scratch / f"{number}.jpg" for number in range(FIRST_EPOCH)]
    for number, (path, photo) in enumerate(zip(paths, itertools.cycle(bench.photos))):
        path.write_bytes(photo.read_bytes() + b"%d" % number)
    dataset, _ = styles.folder_with_compose(paths, scratch)

    def rate(kind: Any) -> float:
        os.environ["OFPIPE_INDEX_DIR"] = tempfile.mkdtemp(dir=scratch)
        batches = consumed(lambda: kind(dataset, **bench.options), bench.args.batch_size)
        start = time.perf_counter()
        images = sum(itertools.islice(batches, len(paths) // bench.args.batch_size))
        return images / (time.perf_counter() - start)

    is_alike = start_alike([kind(dataset, **bench.options) for kind in KINDS], 0)
    rounds = [[rate(kind) for kind in KINDS] for _ in range(bench.args.rounds)]
    name = "the plain transform in its first epoch, with the workers' start"
    bench.row(name, *zip(*rounds, strict=True), is_alike)


def tiny_files(bench: Bench, scratch: Path) -> None:
    (scratch / "class").mkdir()
    for number, photo in enumerate(dict.fromkeys(bench.photos)):
        with Image.open(photo) as image:
            image.convert("RGB").resize((32, 32)).save(scratch / f"class/{number}.jpg")
    steps = [t.RandomCrop(32, padding=4), t.RandomHorizontalFlip(), t.ToTensor()]
    dataset = ImageFolder(scratch, t.Compose([*steps, t.Normalize(styles.MEAN, styles.STD)]))
    dataset.samples *= 20_000 // len(dataset)
    name = "JPEG files of 32 x 32, padded and cropped, at batch 128"
    bench.dataset(name, dataset, {"batch_size": 128})


def no_images(bench: Bench, scratch: Path) -> None:
    dataset = torch.utils.data.TensorDataset(torch.rand(20_000, 784), torch.arange(20_000))
    bench.dataset("a `TensorDataset` with rows of 784 floats", dataset)


CASES = {
    **{name: lambda bench, path, name=name: bench.style(name, path) for name in styles.STYLES},
    **{
        f.__name__: f
        for f in (through_accelerate, through_timm, first_epoch, tiny_files, no_images)
    },
}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(rounds=3, seconds=1.5)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    parser.add_argument("--chart", type=Path, help="a PNG of the styles' ratios")
    args = parser.parse_args()
    bench = Bench(args)
    torch.set_num_threads(1)  # the loop's own work must not take the workers' cores
    print("| Case | ofpipe, img/s | torch, img/s | Ratio |\n|---|---|---|---|")
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["OFPIPE_INDEX_DIR"] = f"{scratch}/index"
            CASES[name](bench, Path(scratch))
    in_pillow, others = {}, {}
    for name in filter(styles.TITLES.get, args.only):
        group = others if name in styles.WHOLE_PHOTO else in_pillow
        group[styles.TITLES[name]] = bench.ratios[styles.TITLES[name]]
    if in_pillow:
        mean = statistics.geometric_mean(in_pillow.values())
        print(f"\nThe {len(in_pillow)} styles in Pillow have a geometric mean of {mean:.1f}.")
    if args.chart:
        from chart import draw_styles

        draw_styles(in_pillow, others, args.chart)
    sys.exit(None if bench.all_alike else "error: some batches are not those of torch's loader")


if __name__ == "__main__":
    main()
