"""Measures ofpipe against its targets, which are for an H100 and its host:

    targets.py cuda|cores PHOTOS DEVICE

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

import cores
import harness
import peers
import torch
import torchvision
from gpu import baseline_numbers, own_batches, require_own_work, runnable

import ofpipe
from ofpipe._backends.cuda.backend import ON_HOST

LEAST_RATES = {4: 40_000, 16: 100_000}  # by threads
LEAST_LEAD, MOST_STEP_RATIO = 2, 1.08
CORES, LEAST_SCALING = 16, 12

Row = tuple[str, str, str, bool]  # case, measured, target, whether that is met
NewLoader = Callable[..., ofpipe.ImageLoader]


def rate_rows(
    new_loader: NewLoader, photos: harness.Photos, device: str, size: int
) -> Iterator[Row]:
    def ours(backend: str, threads: int) -> Iterator[int]:
        return own_batches(new_loader(backend=backend, num_threads=threads), backend)

    on_gpu, most = device != "cpu", max(LEAST_RATES)
    rivals = runnable(
        {
            "DALI": partial(peers.dali, photos, size, most, device_id=0 if on_gpu else None),
            "torchvision's decoding alone": partial(
                peers.torchvision_decoding, photos, size, device
            ),
        }
    )
    own = {
        f"{backend}, {threads} threads": partial(ours, backend, threads)
        for threads in LEAST_RATES
        for backend in ("cuda", "native")
    }
    rates = harness.alternate(own | rivals, *((3, 1) if on_gpu else (1, 0.1)), burst=4)
    for threads, least in LEAST_RATES.items():
        name = f"cuda, {threads} threads"
        measured = f"{harness.spread(rates[name], ',.0f')} img/s"
        yield name, measured, f"{least:,}", statistics.median(rates[name]) >= least
        yield ratio_row(rates, name, f"native, {threads} threads", 1)
        if not rivals:
            yield f"{name}, against a peer", "no peer runs", f"{LEAST_LEAD}x", False
            continue
        fastest = max(rivals, key=lambda rival: statistics.median(rates[rival]))
        yield ratio_row(rates, name, fastest, LEAST_LEAD)


def ratio_row(rates: harness.Rates, name: str, other: str, least: float) -> Row:
    ratios = [a / b for a, b in zip(rates[name], rates[other], strict=True)]
    measured = f"{harness.spread(ratios, '.2f')} x {statistics.median(rates[other]):,.0f} img/s"
    return f"{name}, against {other}", measured, f"{least}x", statistics.median(ratios) >= least


def step_row(new_loader: NewLoader, device: str) -> Row:
    """Times a step in mixed precision and channels last, as is usual on an H100."""
    on_gpu = device != "cpu"
    model = torchvision.models.resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.9)
    loader = new_loader(backend="cuda", num_threads=4, channels_last=True)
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
    ratios = [ours / theirs for ours, theirs in pairs]
    measured = f"{harness.spread(ratios, '.3f')} x {1000 * pairs[-1][1]:.0f} ms"
    case = "ResNet-50's step, against tensors on the device"
    is_met = statistics.median(ratios) <= MOST_STEP_RATIO
    return case, measured, f"at most {MOST_STEP_RATIO}x", is_met


def cuda_rows(photos: harness.Photos, device: str, size: int) -> Iterator[Row]:
    numbers = baseline_numbers(photos)
    files, labels = ([values[i] for i in numbers] for values in (photos.files, photos.labels))
    new_loader = partial(ofpipe.ImageLoader, photos.indexed, size, device=device, subset=numbers)
    yield from rate_rows(new_loader, replace(photos, files=files, labels=labels), device, size)
    yield step_row(new_loader, device)


def core_rows(photos: harness.Photos, device: str, size: int) -> Iterator[Row]:
    """Times the loader on many cores. With fewer cores, the target is the same share of those."""
    count = min(CORES, len(cores.CPUS))
    rounds = (1, 0.1) if device == "cpu" else (3, 1)
    print(f"{count} CPUs, which lie on {cores.physical_cores(count)} cores")
    rates = cores.rates_by_cores(photos, [1, count], size, *rounds)
    for name in "ImageLoader", "DataLoader":
        yield ratio_row(rates, f"{name} on {count}", f"{name} on 1", LEAST_SCALING * count / CORES)


def main(group: str, folder: str, device: str) -> int:
    os.environ[ON_HOST] = "1"
    name, size = ("the CPU", 2) if device == "cpu" else (torch.cuda.get_device_name(), 256)
    # An epoch of 5,000 images would be over in a twentieth of a second, and fit the cache.
    with harness.prepared(
        Path(folder), least_epoch=200 * size, least_bytes=4_000_000 * size
    ) as photos:
        rows = list({"cuda": cuda_rows, "cores": core_rows}[group](photos, device, size))
    print(f"| On {name} | Measured | Target on an H100 | |\n|---|---|---|---|")
    for case, measured, target, is_met in rows:
        print(f"| {case} | {measured} | {target} | {'met' if is_met else 'MISSED'} |")
    return "H100" in name and not all(is_met for *_, is_met in rows)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
