"""Runs two loaders at once, with restores, early breaks and new loaders, and fails unless memory,
threads and open files stay flat. On Linux.

python tools/soak.py DATA [MINUTES]
"""

import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import torch

import ofpipe

ROUNDS = 15


def exercise(data: str, backend: str, seed: int, seconds: float) -> int:
    rng, end, images = random.Random(seed), time.monotonic() + seconds, 0

    def new_loader() -> ofpipe.ImageLoader:
        return ofpipe.ImageLoader(data, 16, backend=backend, num_threads=rng.randint(1, 4))

    loader = new_loader()
    while time.monotonic() < end:
        batches = iter(loader)
        images += sum(len(batch[0]) for batch in islice(batches, rng.choice([1, 2, 5, 1000])))
        if rng.random() < 0.5:
            state = loader.state_dict()
            expected = next(batches, None)
            loader = new_loader() if rng.random() < 0.3 else loader
            loader.load_state_dict(state)
            if expected:
                assert torch.equal(next(iter(loader))[0], expected[0])
    return images


def resources() -> tuple[int, int, int]:
    time.sleep(2)  # for the last loaders' threads to end
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    megabytes = pages * os.sysconf("SC_PAGE_SIZE") // 10**6
    return megabytes, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def main(data: str, minutes: float) -> None:
    history = []
    kept = ofpipe.ImageLoader(data, 16)  # one loader lives through it all
    for number in range(ROUNDS):
        with ThreadPoolExecutor(2) as pool:
            backends = "native", "pillow" if number % 2 else "native"
            runs = [
                pool.submit(exercise, data, backend, 2 * number + i, minutes * 60 / ROUNDS)
                for i, backend in enumerate(backends)
            ]
            for _ in kept:
                pass
        history.append(resources())
        images = sum(run.result() for run in runs)
        print(
            "{:,} images; {} MB, {} threads, {} open files".format(images, *history[-1]), flush=True
        )
    early, late = (
        list(map(max, *half)) for half in (history[: ROUNDS // 2], history[ROUNDS // 2 :])
    )
    if late[0] > 1.05 * early[0] or late[1] > early[1] or late[2] > early[2]:
        sys.exit(f"not flat: at most {early} in the first half, and {late} in the second")


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 15)
