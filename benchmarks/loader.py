"""ImageLoader beside DALI's CPU operators and DataLoaders, then its time per stage."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import peers
import PIL
from scaling import print_scaling
from stages import print_stages

import ofpipe

DALI = "DALI CPU"
PILLOW = "pillow-simd" if ".post" in PIL.__version__ else "Pillow"


def ours(data: list[Path], args: argparse.Namespace, **options: Any) -> Iterator[int]:
    return harness.endless(
        ofpipe.ImageLoader(data, args.batch_size, num_threads=args.threads, **options)
    )


def training(photos: harness.Photos, args: argparse.Namespace) -> None:
    setup = photos, args.batch_size, args.threads
    contenders = {
        "ofpipe": lambda: ours(photos.indexed, args, backend="native"),
        DALI: lambda: peers.dali(*setup),
        "ofpipe, no index": lambda: ours(photos.unindexed, args, backend="native"),
        "ofpipe, DALI back end": lambda: ours(photos.indexed, args, backend="dali"),
        "DataLoader, torchvision v2": lambda: peers.torchvision_data_loader(*setup),
        f"ofpipe, {PILLOW} back end": lambda: ours(photos.indexed, args, backend="pillow"),
        f"DataLoader, {PILLOW}": lambda: peers.pillow_data_loader(*setup),
    }
    baselines = dict.fromkeys(contenders.keys() - {DALI}, DALI)
    baselines[f"ofpipe, {PILLOW} back end"] = f"DataLoader, {PILLOW}"
    rates = harness.alternate(contenders, args.rounds, args.seconds)
    harness.print_table(rates, baselines)
    if args.chart:
        from chart import draw_rates

        draw_rates(rates, args.chart)


def against_dali(photos: harness.Photos, args: argparse.Namespace, train: bool, burst: int) -> None:
    contenders = {
        "ofpipe": lambda: ours(photos.indexed, args, backend="native", train=train),
        DALI: lambda: peers.dali(photos, args.batch_size, args.threads, train),
    }
    harness.print_table(
        harness.alternate(contenders, args.rounds, args.seconds, burst), {"ofpipe": DALI}
    )


def large(photos: harness.Photos, args: argparse.Namespace) -> None:
    with harness.mosaics(photos, (4000, 3000), 16) as mosaics:
        against_dali(mosaics, args, train=True, burst=1)


SECTIONS = {
    "training": training,
    "evaluation": lambda photos, args: against_dali(photos, args, train=False, burst=10),
    "12-megapixel": large,
    "scaling": lambda photos, args: print_scaling(
        photos, args.batch_size, args.rounds, args.seconds
    ),
    "stages": lambda photos, _: print_stages(sorted(set(photos.files))[:1000]),
}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--chart", type=Path, help="a PNG of the training table; needs matplotlib")
    args = parser.parse_args()
    with harness.prepared(args.photos) as photos:
        for name in args.only:
            print(f"\n## {name}\n", flush=True)
            SECTIONS[name](photos, args)


if __name__ == "__main__":
    main()
