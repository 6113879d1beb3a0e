"""Times whole training recipes beside a DataLoader on the same steps, then each step by itself.

It needs the packages of the group `bench`.
"""

import argparse
import itertools
import statistics
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import harness
import peers
import timm.data
from torchvision import transforms
from torchvision.transforms import v2

import ofpipe

# DINO's views: side, count, area, and the probabilities of blurring and of solarizing.
DINO = [(224, 1, (0.4, 1), 1, 0), (224, 1, (0.4, 1), 0.1, 0.2), (96, 8, (0.05, 0.4), 0.5, 0)]
BILINEAR = transforms.InterpolationMode.BILINEAR


def trivial_transform() -> Any:
    """Returns torchvision's reference preset."""
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.TrivialAugmentWide(interpolation=BILINEAR),
            transforms.ToTensor(),
            transforms.Normalize(peers.MEAN, peers.STD),
            transforms.RandomErasing(0.1),
        ]
    )


def deit_transform() -> Any:
    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return timm.data.create_transform(224, is_training=True, interpolation="bicubic", **policy)


def dino_steps(blur: float, solarize: float) -> list[Any]:
    return [
        v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(9, (0.1, 2))], blur),
        v2.RandomSolarize(128, solarize),
    ]


def our_options() -> dict[str, dict[str, Any]]:
    """Returns each recipe's options, with the very objects that the DataLoaders run."""
    trivial, deit = trivial_transform().transforms, deit_transform().transforms
    views = [
        ofpipe.View(side, count=count, area=area, augment=dino_steps(*chances))
        for side, count, area, *chances in DINO
    ]
    options: dict[str, dict[str, Any]] = {
        "plain": {},
        "trivial": {"augment": [trivial[2], trivial[-1]]},
        "DeiT": {"augment": [deit[2], deit[-1]], "interpolation": "bicubic"},
        "DINO": {"views": views, "interpolation": "bicubic"},
    }
    mixes = [v2.MixUp(alpha=0.2, num_classes=1000), v2.CutMix(num_classes=1000)]
    options["trivial with mix"] = options["trivial"] | {"mix": v2.RandomChoice(mixes)}
    options["DeiT with mix"] = options["DeiT"] | {"mix": timm.data.Mixup(0.8, 1.0)}
    options["DeiT with mix and repeats"] = options["DeiT with mix"] | {"repeats": 3}
    return options


def ours(photos: harness.Photos, batch_size: int, threads: int, **options: Any) -> Iterator[int]:
    loader = ofpipe.ImageLoader(photos.indexed, batch_size, num_threads=threads, **options)
    return harness.endless(loader)


def print_rates(photos: harness.Photos, args: argparse.Namespace) -> None:
    setup = photos, args.batch_size, args.threads
    theirs = {
        "plain": ("Pillow", partial(peers.pillow_data_loader, *setup)),
        "trivial": ("torchvision", partial(peers.pillow_data_loader, *setup, trivial_transform())),
        "DeiT": ("timm", partial(peers.pillow_data_loader, *setup, deit_transform())),
        "DINO": ("Albumentations", partial(peers.albumentations_views, *setup, DINO)),
    }
    contenders: dict[str, harness.Contender] = {}
    baselines = {}
    for name, options in sorted(our_options().items()):
        contenders[name], baselines[name] = partial(ours, *setup, **options), name.split()[0]
        if name in theirs:
            baselines[name] = f"{name}, DataLoader with {theirs[name][0]}"
            contenders[baselines[name]] = theirs[name][1]
    rates = harness.alternate(contenders, args.rounds, args.seconds, burst=4)
    harness.print_table(rates, baselines)


def python_seconds() -> float:
    clocks = [time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate()]
    return sum(map(time.clock_gettime, clocks))


def print_python_time(photos: harness.Photos, args: argparse.Namespace) -> None:
    print("| Recipe | Python's threads, microseconds a photo at batch 256 |\n|---|---|")
    for name, options in our_options().items():
        batches, times = ours(photos, 256, args.threads, **options), []
        sum(itertools.islice(batches, 6))
        for _ in range(args.rounds):
            before, count = python_seconds(), sum(itertools.islice(batches, 20))
            times.append((python_seconds() - before) / count * 1e6)
        print(f"| {name} | {statistics.median(times):.1f} |", flush=True)


def print_single_steps(photos: harness.Photos, args: argparse.Namespace) -> None:
    from steps import print_steps  # not above: other commits lack the private modules that it uses

    print_steps(sorted(set(photos.files))[:40], args.rounds)


SECTIONS = {
    "rates": print_rates,
    "python": print_python_time,
    "steps": print_single_steps,
}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    args = parser.parse_args()
    with harness.prepared(args.photos, least_epoch=20_000) as photos:
        for name in args.only:
            print(f"\n## {name}\n", flush=True)
            SECTIONS[name](photos, args)


if __name__ == "__main__":
    main()
