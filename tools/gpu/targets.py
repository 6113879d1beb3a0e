"""Measures backend="cuda" against its targets, which are for an H100:  targets.py PHOTOS DEVICE

On an H100 a miss fails. With the device "cpu" it is a rehearsal, at toy sizes, on the host's build
of the kernels.
"""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import harness
import peers
import torch
import torchvision
from gpu import baseline_numbers, own_batches, require_own_work, runnable

import ofpipe
from ofpipe._backends.cuda import ON_HOST

LEAST_RATES = {4: 40_000, 16: 80_000}  # by threads
LEAST_LEAD, MOST_STEP_RATIO = 2, 1.08

Row = tuple[str, str, str, bool]  # case, measured, target, whether that is met
NewLoader = Callable[..., ofpipe.ImageLoader]


def rate_rows(
    new_loader: NewLoader, photos: harness.Photos, device: str, size: int
) -> Iterator[Row]:
    on_gpu = device != "cpu"
    for threads, least in LEAST_RATES.items():
        contenders = runnable(
            {
                "DALI": partial(peers.dali, photos, size, threads, device_id=0 if on_gpu else None),
                "torchvision": partial(peers.torchvision_batches, photos, size, device),
            }
        )
        contenders["ours"] = lambda n=threads: own_batches(new_loader(num_threads=n), "cuda")
        rounds = harness.alternate(contenders, 3 if on_gpu else 1, 1 if on_gpu else 0.1, burst=2)
        rates = {name: statistics.median(values) for name, values in rounds.items()}
        ours = rates.pop("ours")
        yield f"{threads} threads", f"{ours:,.0f} img/s", f"{least:,}", ours >= least
        if not rates:
            yield f"{threads} threads, against a peer", "no peer runs", f"{LEAST_LEAD}x", False
            continue
        peer = max(rates, key=rates.__getitem__)
        lead, case = ours / rates[peer], f"{threads} threads, against {peer}"
        yield case, f"{lead:.2f}x {rates[peer]:,.0f} img/s", f"{LEAST_LEAD}x", lead >= LEAST_LEAD


def step_row(new_loader: NewLoader, device: str) -> Row:
    """Training in mixed precision and channels last, as is usual on an H100."""
    on_gpu = device != "cpu"
    model = torchvision.models.resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.9)
    loader = new_loader(num_threads=4, channels_last=True)
    fed = itertools.chain.from_iterable(itertools.repeat(loader))
    resident = itertools.repeat(next(fed))

    def step_seconds(batches: Iterator[Any], steps: int) -> float:
        start = time.perf_counter()
        for images, labels in itertools.islice(batches, steps):
            with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
                loss = torch.nn.functional.cross_entropy(model(images), labels.view(-1) % 1000)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the device
        return (time.perf_counter() - start) / steps

    steps, rounds = (25, 3) if on_gpu else (1, 1)
    step_seconds(fed, min(steps, 5))
    pairs = [(step_seconds(fed, steps), step_seconds(resident, steps)) for _ in range(rounds)]
    require_own_work(loader, "cuda")
    ratio = statistics.median(ours / theirs for ours, theirs in pairs)
    measured = f"{ratio:.3f}x {1000 * pairs[-1][1]:.0f} ms"
    case = "ResNet-50's step, against tensors on the device"
    return case, measured, f"at most {MOST_STEP_RATIO}x", ratio <= MOST_STEP_RATIO


def main(folder: str, device: str) -> int:
    os.environ[ON_HOST] = "1"
    name, size = ("the CPU", 2) if device == "cpu" else (torch.cuda.get_device_name(), 256)
    # Long epochs, since one of 5,000 images would be over in a tenth of a second.
    with harness.prepared(Path(folder), least_epoch=200 * size) as photos:
        numbers = baseline_numbers(photos)
        files, labels = ([values[i] for i in numbers] for values in (photos.files, photos.labels))
        options = {"backend": "cuda", "device": device, "subset": numbers}
        new_loader = partial(ofpipe.ImageLoader, photos.indexed, size, **options)
        rows = [*rate_rows(new_loader, replace(photos, files=files, labels=labels), device, size)]
        rows.append(step_row(new_loader, device))
    print(f"| On {name} | Measured | Target on an H100 | |\n|---|---|---|---|")
    for case, measured, target, is_met in rows:
        print(f"| {case} | {measured} | {target} | {'met' if is_met else 'MISSED'} |")
    return "H100" in name and not all(is_met for *_, is_met in rows)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
