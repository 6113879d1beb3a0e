"""A worker reuses the memory that it frees, but only so much of it may lie idle."""

import platform
import statistics

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")

SCRIPT = """
import ctypes, mmap, resource, threading, torch, ofpipe

def reusing(numbers):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    megabytes = 300 + min(numbers[0], 3)  # past 256, and the first batches outgrow their gaps
    b"x" * (megabytes << 20)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def leaving_gaps(_):
    scratch = [torch.empty(5 << 20) for _ in range(3)]
    for size in range(16, 100, 2):  # these take the scraps beside aligned memory, for good
        ctypes.CDLL(None).malloc(size)
    del scratch
    return int(open("/proc/self/statm").read().split()[5]) * mmap.PAGESIZE >> 20

def run(collate):
    print(*ofpipe.DataLoader(range(30), num_workers=1, collate_fn=collate), flush=True)

run(reusing)
run(leaving_gaps)
threading.Thread(target=run, args=[leaving_gaps]).start()
"""


@pytest.fixture(scope="module")
def figures():
    """Runs all three loaders in one fresh process, since each worker has a heap of its own."""
    rows = [list(map(int, line.split())) for line in run_python(SCRIPT).stdout.splitlines()]
    return dict(zip(["faults", "main", "thread"], rows, strict=True))


def test_a_worker_needs_no_fresh_pages_for_its_scratch_memory(figures):
    first, *later = figures["faults"]
    assert statistics.median(later) < first / 10


@pytest.mark.parametrize("starter", ["main", "thread"])
def test_gaps_in_the_heap_of_a_worker_do_not_pile_up(figures, starter):
    megabytes = figures[starter]
    assert len(megabytes) == 30
    assert max(megabytes) - megabytes[0] < 400
