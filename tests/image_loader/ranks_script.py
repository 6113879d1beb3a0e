"""Run by test_ranks.py under torchrun: saves what each rank's loaders gave."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import ofpipe

data, damaged, out, *backends = sys.argv[1:]


def built_early(seed, **options):
    """As in a script that is started once, and whose trainer starts the ranks."""
    announced = {name: os.environ.pop(name) for name in ("RANK", "WORLD_SIZE")}
    torch.manual_seed(seed + int(announced["RANK"]))
    loader = ofpipe.ImageLoader(data, 4, 8, with_index=True, **options)
    os.environ.update(announced)
    return loader


early = [built_early(1), built_early(1), built_early(9), built_early(1, subset=range(30))]
early.append(built_early(1, train=False))
next(iter(early[1]))
torch.manual_seed(1 + int(os.environ["RANK"]))
early.append(ofpipe.ImageLoader(data, 4, 8, with_index=True))
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())


def epoch(loader):
    numbers = []
    for *_, records in loader:
        dist.all_reduce(torch.ones(1))  # hangs if a rank takes fewer steps
        numbers.append(records.tolist())
    assert len(numbers) == len(loader)
    return numbers


class Share:
    """Takes a third of one random order, which starts at `first` whatever its rank is."""

    def __init__(self, first):
        self.first, self.rank = first, dist.get_rank()

    def __len__(self):
        return 14

    def __iter__(self):
        return iter(torch.randperm(42)[self.first :: 3].tolist())


def sampled(first):
    try:
        loader = ofpipe.ImageLoader(data, 14, 8, with_index=True, sampler=Share(first))
        return next(iter(loader))[-1].tolist()
    except ValueError as error:
        return str(error)


results = {"early": [epoch(loader) for loader in early]}
results["own share"], results["same share"] = sampled(dist.get_rank()), sampled(1)
try:
    epoch(ofpipe.ImageLoader(data, 1, 8, with_index=True, seed=7 + dist.get_rank()))
except ValueError as error:
    results["seed + rank"] = str(error)
for seed in range(3):  # out of step, which must not look like other seeds
    list(ofpipe.ImageLoader(data, 1, 8, seed=seed, subset=range(30)))
for backend in backends:
    options = {"size": 8, "with_index": True, "backend": backend}
    train = ofpipe.ImageLoader(data, 4, **options)
    if dist.get_rank() == 0:
        next(iter(train))
    results[backend] = {
        "train": [epoch(train) for _ in range(4)],
        "eval": epoch(ofpipe.ImageLoader(data, 7, train=False, **options)),
        "skip": epoch(ofpipe.ImageLoader(damaged, 1, on_error="skip", **options)),
        "skip_eval": epoch(ofpipe.ImageLoader(damaged, 1, train=False, on_error="skip", **options)),
    }
Path(out, f"{dist.get_rank()}.json").write_text(json.dumps(results))
dist.destroy_process_group()
