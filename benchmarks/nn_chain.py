"""Times OneFlow's ImageNet training chain in ofpipe.nn, beside DALI's CPU operators."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import peers
import torch

from ofpipe import nn


def chain(
    data: Path, batch_size: int, threads: int, spent: Counter[str] | None = None
) -> Iterator[int]:
    """Adds each module's CPU seconds, of all threads, to `spent`."""
    reader = nn.OFRecordReader(
        data,
        batch_size,
        data_part_num=len(list(data.glob("part-*"))),
        part_name_suffix_length=5,
        random_shuffle=True,
        shuffle_after_epoch=True,
        num_threads=threads,
        **harness.without_new_index(nn.OFRecordReader),
    )
    labels = nn.OFRecordRawDecoder("class/label", (), torch.int32)
    decoder = nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", num_threads=threads)
    resize = nn.image.Resize((224, 224), num_threads=threads)
    coin = nn.CoinFlip(batch_size)
    mean, std = ([255 * value for value in values] for values in (peers.MEAN, peers.STD))
    normalize = nn.CropMirrorNormalize("RGB", mean=mean, std=std, num_threads=threads)

    def call(module: torch.nn.Module, *inputs: Any) -> Any:
        if spent is None:
            return module(*inputs)
        start = time.process_time()
        result = module(*inputs)
        spent[type(module).__name__] += time.process_time() - start
        return result

    while True:
        records = call(reader)
        call(labels, records)
        images = call(resize, call(decoder, records))[0]
        yield len(call(normalize, images, call(coin)))


def print_modules(data: Path, batch_size: int) -> None:
    """Prints each module's time on one thread, since modules with more work ahead."""
    spent: Counter[str] = Counter()
    batches = chain(data, batch_size, 1, spent)
    for _ in range(20):
        next(batches)
    spent.clear()
    count = sum(next(batches) for _ in range(60))
    print("| Module | CPU microseconds an image |\n|---|---|")
    for name, seconds in [*spent.items(), ("all", spent.total())]:
        print(f"| {name} | {1e6 * seconds / count:.0f} |")
    print()


def print_chain(photos: harness.Photos, args: argparse.Namespace) -> None:
    setup = args.batch_size, args.threads
    print_modules(photos.indexed[0], args.batch_size)
    contenders = {
        "ofpipe.nn, indexed": lambda: chain(photos.indexed[0], *setup),
        "DALI CPU": lambda: peers.dali(photos, *setup),
        "ofpipe.nn, no index": lambda: chain(photos.unindexed[0], *setup),
    }
    baselines = dict.fromkeys(contenders.keys() - {"DALI CPU"}, "DALI CPU")
    harness.print_table(harness.alternate(contenders, args.rounds, args.seconds), baselines)


if __name__ == "__main__":
    arguments = harness.arguments(__doc__).parse_args()
    with harness.prepared(arguments.photos) as prepared:
        print_chain(prepared, arguments)
