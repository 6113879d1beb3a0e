"""Run by test_ranks.py under torchrun: saves what each rank's loaders gave."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import ofpipe

data, damaged, out, *backends = sys.argv[1:]
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())


def epoch(loader, in_step=True):
    numbers = []
    for *_, records in loader:
        if in_step:
            dist.all_reduce(torch.ones(1))  # hangs if a rank takes fewer steps
        numbers.append(records.tolist())
    assert len(numbers) == len(loader)
    return numbers


results = {}
for backend in backends:
    options = {"size": 8, "with_index": True, "backend": backend}
    train = ofpipe.ImageLoader(data, 4, **options)
    results[backend] = {
        "train": [epoch(train) for _ in range(4)],
        "eval": epoch(ofpipe.ImageLoader(data, 7, train=False, **options), in_step=False),
        "skip": epoch(ofpipe.ImageLoader(damaged, 1, on_error="skip", **options)),
        "skip_eval": epoch(ofpipe.ImageLoader(damaged, 1, train=False, on_error="skip", **options)),
    }
Path(out, f"{dist.get_rank()}.json").write_text(json.dumps(results))
dist.destroy_process_group()
