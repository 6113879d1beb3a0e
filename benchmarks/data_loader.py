"""ofpipe.DataLoader against torch's, with the same dataset object, from the second epoch."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import harness
import timm
import torch
from recipes import deit_transform
from torchvision.datasets import ImageFolder

import ofpipe

_LEAST_EPOCH = 5000


class Unknown(ImageFolder):
    """A subclass may do anything, so ofpipe leaves it to torch."""


def batches(kind: Any, dataset: Any, prepares: bool, **options: Any) -> Iterator[int]:
    loader = kind(dataset, shuffle=True, persistent_workers=True, **options)
    if prepares:
        from accelerate import Accelerator

        loader = Accelerator(cpu=True).prepare(loader)
    return harness.endless(loader)


def main() -> None:
    args = harness.arguments(__doc__).parse_args()
    evaluation = timm.data.create_transform(224, interpolation="bicubic", crop_pct=0.9)
    cases = {
        "DeiT's transform": (ImageFolder(args.photos, deit_transform()), False),
        "timm's evaluation transform": (ImageFolder(args.photos, evaluation), False),
        "DeiT's transform through Accelerate": (ImageFolder(args.photos, deit_transform()), True),
        "an unknown dataset": (Unknown(args.photos, deit_transform()), False),
    }
    warnings.filterwarnings("ignore", "ofpipe.DataLoader is no faster")
    options = {"batch_size": args.batch_size, "num_workers": args.threads}
    contenders, baselines = {}, {}
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for name, (dataset, prepares) in cases.items():
            dataset.samples *= -(-_LEAST_EPOCH // len(dataset))
            if type(dataset) is ImageFolder:  # the first epoch makes the index
                sum(1 for _ in ofpipe.DataLoader(dataset, **options))
            baselines[name] = f"{name}, torch's loader"
            for title, kind in (name, ofpipe), (baselines[name], torch.utils.data):
                contenders[title] = partial(batches, kind.DataLoader, dataset, prepares, **options)
        rates = harness.alternate(contenders, args.rounds, args.seconds, burst=4)
    harness.print_table(rates, baselines)


if __name__ == "__main__":
    main()
