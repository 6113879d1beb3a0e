"""Measures what decides how ImageLoader scales to many cores: a second thread, and the GIL."""

import threading
import time
from collections.abc import Iterator
from functools import partial

import harness

import ofpipe

_WARM_UP_IMAGES = 4096  # past the first touches of all buffers


def python_microseconds(contender: harness.Contender, seconds: float) -> float:
    """Returns the CPU time of Python's threads for each image, which bounds the GIL's."""

    def used() -> float:
        clocks = [time.pthread_getcpuclockid(thread.ident or 0) for thread in threading.enumerate()]
        return sum(map(time.clock_gettime, clocks))

    batches, count = contender(), 0
    time.sleep(0.3)  # for the threads of earlier loaders to end
    while count < _WARM_UP_IMAGES:
        count += next(batches)
    count, before, end = 0, used(), time.perf_counter() + seconds
    while time.perf_counter() < end:
        count += next(batches)
    return (used() - before) / count * 1e6


def print_scaling(photos: harness.Photos, batch_size: int, rounds: int, seconds: float) -> None:
    def ours(threads: int, size: int = batch_size) -> Iterator[int]:
        return harness.endless(ofpipe.ImageLoader(photos.indexed, size, num_threads=threads))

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
        times = [python_microseconds(partial(ours, 2, size), seconds) for _ in range(rounds)]
        print(f"Under the GIL, batch {size}: {harness.spread(times, '.1f')} microseconds an image")
