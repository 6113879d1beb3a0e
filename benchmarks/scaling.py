"""What decides how ImageLoader scales to many cores: a second thread, and the GIL."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

import harness

import ofpipe

_WARM_UP_IMAGES = 4096  # past the first touches of all buffers


def python_microseconds(data: list[Path], batch_size: int, threads: int, seconds: float) -> float:
    """The CPU time of all Python threads, per image. They cannot hold the GIL for longer."""

    def used() -> float:
        clocks = [time.pthread_getcpuclockid(thread.ident or 0) for thread in threading.enumerate()]
        return sum(map(time.clock_gettime, clocks))

    batches = harness.endless(ofpipe.ImageLoader(data, batch_size, num_threads=threads))
    time.sleep(0.3)  # for the threads of earlier loaders to end
    for _ in range(_WARM_UP_IMAGES // batch_size):
        next(batches)
    count, before, end = 0, used(), time.perf_counter() + seconds
    while time.perf_counter() < end:
        count += next(batches)
    return (used() - before) / count * 1e6


def print_scaling(photos: harness.Photos, batch_size: int, rounds: int, seconds: float) -> None:
    def ours(threads: int) -> Iterator[int]:
        return harness.endless(ofpipe.ImageLoader(photos.indexed, batch_size, num_threads=threads))

    step_seconds = 0.8 * batch_size / harness.rate(lambda: ours(1), seconds)

    def beside_python() -> Iterator[int]:
        for count in ours(1):
            end = time.perf_counter() + step_seconds
            while time.perf_counter() < end:  # never gives up the GIL by itself
                pass
            yield count

    busy = "1 thread, and a loop that runs Python for 80% of a batch's time"
    contenders = {"2 threads": lambda: ours(2), "1 thread": lambda: ours(1), busy: beside_python}
    rates = harness.alternate(contenders, rounds, seconds)
    harness.print_table(rates, {"2 threads": "1 thread", busy: "1 thread"})
    for size in sorted({batch_size, 256}):
        times = [python_microseconds(photos.indexed, size, 2, seconds) for _ in range(rounds)]
        print(f"Under the GIL, batch {size}: {harness.spread(times, '.1f')} microseconds an image")
