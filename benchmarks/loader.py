"""Times ImageLoader beside DALI's CPU operators and DataLoaders, and then each of its stages."""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import harness
import large_photos
import nn_chain
import peers
from scaling import print_scaling
from stages import ROOT, print_stages

import ofpipe

DALI = "DALI CPU"
PILLOW = "pillow-simd" if peers.IS_PILLOW_SIMD else "Pillow"
PILLOW_SIMD_FOLDER = ROOT / "build/pillow-simd"


def ours(data: list[Path], args: argparse.Namespace, **options: Any) -> Iterator[int]:
    return harness.endless(
        ofpipe.ImageLoader(data, args.batch_size, num_threads=args.threads, **options)
    )


def training(photos: harness.Photos, args: argparse.Namespace) -> None:
    setup = photos, args.batch_size, args.threads
    contenders = {
        "ofpipe": lambda: ours(photos.indexed, args, backend="native"),
        DALI: lambda: peers.dali(*setup),
        "ofpipe, no index": lambda: ours(photos.unindexed, args, backend="native", index_dir=False),
        "ofpipe, DALI back end": lambda: ours(photos.indexed, args, backend="dali"),
        "DataLoader, torchvision v2": lambda: peers.torchvision_data_loader(*setup),
        f"ofpipe, {PILLOW} back end": lambda: ours(photos.indexed, args, backend="pillow"),
        f"DataLoader, {PILLOW}": lambda: peers.pillow_data_loader(*setup),
    }
    if PILLOW_SIMD_FOLDER.is_dir():
        simd = partial(peers.pillow_simd_data_loader, *setup, PILLOW_SIMD_FOLDER)
        contenders["DataLoader, pillow-simd"] = simd
    baselines = dict.fromkeys(contenders.keys() - {DALI}, DALI)
    baselines[f"ofpipe, {PILLOW} back end"] = f"DataLoader, {PILLOW}"
    harness.print_table(harness.alternate(contenders, args.rounds, args.seconds), baselines)


def evaluation(photos: harness.Photos, args: argparse.Namespace) -> None:
    contenders = {
        "ofpipe": lambda: ours(photos.indexed, args, backend="native", train=False),
        DALI: lambda: peers.dali(photos, args.batch_size, args.threads, train=False),
    }
    harness.print_table(harness.alternate(contenders, args.rounds, args.seconds), {"ofpipe": DALI})


def large(photos: harness.Photos, args: argparse.Namespace) -> None:
    for make in large_photos.mosaic, large_photos.enlargement:
        with large_photos.made(make, photos) as made:
            size = statistics.mean(Path(file).stat().st_size for file in made.files)
            print(f"### {make.__name__}s of {size / 1e6:.1f} MB\n")
            contenders = {
                "ofpipe": partial(ours, made.indexed, args, backend="native"),
                DALI: partial(peers.dali, made, args.batch_size, args.threads),
            }
            for gap in large_photos.GAPS:
                contenders[f"ofpipe, reducing_gap={gap}"] = partial(
                    contenders["ofpipe"], reducing_gap=gap
                )
            rates = harness.alternate(contenders, args.rounds, args.seconds, burst=2)
            harness.print_table(rates, dict.fromkeys(contenders.keys() - {DALI}, DALI))
            print()
            large_photos.print_reducing_errors(made)
            print(flush=True)
            print_stages(sorted(set(made.files)))
            print()


SECTIONS = {
    "training": training,
    "evaluation": evaluation,
    "nn": nn_chain.print_chain,
    "12-megapixel": large,
    "scaling": lambda photos, args: print_scaling(
        photos, args.batch_size, args.rounds, args.seconds
    ),
    "stages": lambda photos, _: print_stages(sorted(set(photos.files))[:1000]),
}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    args = parser.parse_args()
    with harness.prepared(args.photos) as photos:
        for name in args.only:
            print(f"\n## {name}\n", flush=True)
            SECTIONS[name](photos, args)


if __name__ == "__main__":
    main()
