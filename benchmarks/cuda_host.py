"""Times the host's share of backend="cuda": reading, checking and packing. It needs no GPU.

The loader runs as it does for a large GPU, but nothing is uploaded or launched. Photos that are no
baseline JPEG are left out, since the kernels do not take those.
"""

import os
import time
from pathlib import Path
from typing import Any

import harness
import numpy as np
from gpu import baseline_numbers, own_batches
from scaling import python_microseconds

import ofpipe
from ofpipe._backends.cuda.backend import ON_HOST

LEAST_EPOCH = 50_000


def without_a_device(
    data: list[Path], subset: list[int], batch_size: int, threads: int, sizes: list[float]
) -> ofpipe.ImageLoader:
    """Gives a loader that only adds the bytes that it would upload for an image to `sizes`."""

    def run(packed: Any, _: Any, samples: int, outputs: int) -> np.ndarray:
        sizes.append(packed.size / samples)
        return np.zeros(samples, bool)

    os.environ[ON_HOST] = "1"
    options = {"backend": "cuda", "num_threads": threads, "subset": subset}
    loader = ofpipe.ImageLoader(data, batch_size, **options)
    loader._epochs.runtime.chain.backends[0]._run = run
    return loader


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(threads=1, batch_size=256, seconds=2)
    args = parser.parse_args()
    sizes: list[float] = []
    with harness.prepared(args.photos, LEAST_EPOCH) as photos:
        setup = photos.indexed, baseline_numbers(photos), args.batch_size, args.threads
        loader = without_a_device(*setup, sizes)
        batches = own_batches(loader, "cuda")
        costs: dict[str, list[float]] = {"all": [], "read": [], "pack": []}
        for _ in range(args.rounds + 1):
            before, start = loader.stats, time.process_time()
            while time.process_time() - start < args.seconds:
                next(batches)
            spent, after = time.process_time() - start, loader.stats
            each = 1e6 / (after.images - before.images)
            costs["all"].append(spent * each)
            costs["read"].append((after.read_seconds - before.read_seconds) * args.threads * each)
            costs["pack"].append(
                (after.decode_seconds - before.decode_seconds) * args.threads * each
            )
        python = [python_microseconds(lambda: batches, args.seconds) for _ in range(args.rounds)]
    total, read, pack = (harness.spread(values[1:], ".1f") for values in costs.values())
    print("| For one image | |\n|---|---|")
    print(f"| CPU time of the whole process, with Python | {total} µs |")
    print(f"| of that, in Python's threads | {harness.spread(python, '.1f')} µs |")
    print(f"| reading and checking, by the clock | {read} µs |")
    print(f"| packing, by the clock | {pack} µs |")
    print(f"| to upload | {np.mean(sizes) / 1000:.0f} kB |")


if __name__ == "__main__":
    main()
