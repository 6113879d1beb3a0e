"""Measures how ImageLoader and DataLoader scale on the CPU, with a thread or worker a core."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import harness
import peers
from torchvision.datasets import ImageFolder

import ofpipe

CPUS = sorted(os.sched_getaffinity(0))


def physical_cores(count: int) -> int:
    """Tells how many cores the first `count` CPUs are, where two may be threads of one core."""
    paths = (f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list" for cpu in CPUS)
    return len({Path(path).read_text() for path in list(paths)[:count]})


def on_cores(count: int, new_loader: Callable[[int], Any]) -> Iterator[int]:
    """Runs a loader on `count` cores, which its threads and workers inherit from this thread."""
    os.sched_setaffinity(0, CPUS[:count])
    try:
        yield from harness.endless(new_loader(count))
    finally:
        os.sched_setaffinity(0, CPUS)


def rates_by_cores(
    photos: harness.Photos, counts: list[int], batch_size: int, rounds: int, seconds: float
) -> harness.Rates:
    """Gives the plain recipe's rates in later epochs, under names like "DataLoader on 4"."""
    folder = ImageFolder(photos.folder, peers.plain_transform())
    loaders = {
        "ImageLoader": lambda n: ofpipe.ImageLoader(photos.indexed, batch_size, num_threads=n),
        "DataLoader": lambda n: ofpipe.DataLoader(
            folder, batch_size, True, num_workers=n, persistent_workers=True
        ),
    }
    with tempfile.TemporaryDirectory() as os.environ["OFPIPE_INDEX_DIR"]:
        sum(1 for _ in loaders["DataLoader"](len(CPUS)))  # makes the index
        folder.samples *= len(photos.indexed)
        contenders = {
            f"{name} on {count}": partial(on_cores, count, new_loader)
            for name, new_loader in loaders.items()
            for count in counts
        }
        return harness.alternate(contenders, rounds, seconds, burst=2)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(batch_size=256, rounds=3, seconds=1)
    args = parser.parse_args()
    counts = sorted({*(2**n for n in range(len(CPUS).bit_length())), len(CPUS)})
    print(f"{len(CPUS)} CPUs on {physical_cores(len(CPUS))} cores")
    with harness.prepared(args.photos, 3000 * len(CPUS)) as photos:
        rates = rates_by_cores(photos, counts, args.batch_size, args.rounds, args.seconds)
    harness.print_table(rates, {name: f"{name.split()[0]} on 1" for name in rates})


if __name__ == "__main__":
    main()
