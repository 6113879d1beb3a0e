"""Times how long a process takes to end with batches in flight, on Linux.

It also checks that 1,000 abandoned iterations leave nothing behind.
"""

import os
import signal
import subprocess
import sys
import time

import harness

import ofpipe

CHILD = """
import sys, ofpipe
batches = iter(ofpipe.ImageLoader(sys.argv[3:], 256, backend=sys.argv[1]))
next(batches)
print(flush=True)
while sys.argv[2] == "Ctrl-C":
    next(batches)
"""


def seconds_to_end(command: list[str], interrupt: bool) -> float:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        child.stdout.readline()
        start = time.perf_counter()
        if interrupt:
            child.send_signal(signal.SIGINT)
    return time.perf_counter() - start


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--backends", nargs="+", default=["native", "pillow", "dali"])
    args = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with harness.prepared(args.photos) as photos:
        bare = [sys.executable, "-c", "import torch; print(flush=True)"]
        times = [seconds_to_end(bare, False) for _ in range(args.rounds)]
        print(f"torch alone, exit: {harness.spread(times, '.2f')} s")
        for backend in args.backends:
            for how in "exit", "Ctrl-C":
                command = [sys.executable, "-c", CHILD, backend, how, *map(str, photos.indexed)]
                times = [seconds_to_end(command, how == "Ctrl-C") for _ in range(args.rounds)]
                print(f"{backend}, {how}: {harness.spread(times, '.2f')} s", flush=True)
        loader = ofpipe.ImageLoader(photos.indexed, 8)
        for number in range(1, 1001):
            next(iter(loader))
            if number in (100, 1000):
                threads, memory = len(os.listdir("/proc/self/task")), harness.megabytes("VmRSS")
                print(f"after {number} abandoned iterations: {threads} threads, {memory:.0f} MB")


if __name__ == "__main__":
    main()
