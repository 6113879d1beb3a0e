"""The host's share of backend="cuda": reading, checking and packing. It needs no GPU.

The loader runs as it does for a GPU, but nothing is uploaded or launched. Photos that are no
baseline JPEG are left out, since Pillow decodes those.
"""

import os
import time
from typing import Any

import harness
import numpy as np
from gpu import baseline_numbers, own_batches

import ofpipe
from ofpipe._backends.cuda import ON_HOST

MOST_MICROSECONDS = 90


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(threads=1, batch_size=256, seconds=2)
    args = parser.parse_args()
    os.environ[ON_HOST] = "1"
    sizes: list[float] = []

    def without_a_device(packed: Any, _: Any, samples: int, outputs: int) -> np.ndarray:
        sizes.append(packed.size / samples)
        return np.zeros(samples, bool)

    with harness.prepared(args.photos) as photos:
        options = {"num_threads": args.threads, "subset": baseline_numbers(photos), "prefetch": 1}
        loader = ofpipe.ImageLoader(photos.indexed, args.batch_size, backend="cuda", **options)
        loader._epochs.runtime.chain.backends[0]._run = without_a_device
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
    total, read, pack = (harness.spread(values[1:], ".1f") for values in costs.values())
    print("| For one image | |\n|---|---|")
    print(f"| CPU time of the whole process, with Python | {total} µs |")
    print(f"| the target for that | at most {MOST_MICROSECONDS} µs |")
    print(f"| reading and checking, by the clock | {read} µs |")
    print(f"| packing, by the clock | {pack} µs |")
    print(f"| to upload | {np.mean(sizes) / 1000:.0f} kB |")


if __name__ == "__main__":
    main()
