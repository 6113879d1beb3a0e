"""Measures the time to the first batch, and the memory for each of millions of records.

They are tiny and indexed, in 1,024 parts of which at most 256 are open. It needs Linux, and about
0.5 kB of disk for each record.
"""

import argparse
import io
import multiprocessing
import resource
import shutil
import tempfile
import time
from pathlib import Path

import harness
from PIL import Image

import ofpipe

PARTS = 1024


def write(folder: Path, records: int) -> None:
    """Copies one real part and its index, since opening does the same work for any content."""
    photo = Image.open(Path(__file__).parent.parent / "examples/photos/coffee.jpg")
    file = io.BytesIO()
    photo.resize((8, 8)).save(file, "JPEG", optimize=True)
    with ofpipe.OFRecordWriter(folder) as writer:
        for label in range(-(-records // PARTS)):
            writer.write({"encoded": file.getvalue(), "class/label": label % 1000})
    ofpipe.build_index(folder)
    for number in range(1, PARTS):
        for name in "part-{:05d}", "ofpipe-index/part-{:05d}.idx":
            shutil.copy(folder / name.format(0), folder / name.format(number))


def measure(folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    options = {"batch_size": 256, "size": 8}
    next(iter(ofpipe.ImageLoader(folder / "part-00000", **options)))  # imports are not timed
    before, start = harness.megabytes("RssAnon"), time.perf_counter()
    before_peak = harness.megabytes("VmRSS")
    loader = ofpipe.ImageLoader(folder, **options)
    batches = iter(loader)
    next(batches)
    first = time.perf_counter() - start
    for _ in range(200):
        next(batches)
    records = len(loader.dataset)
    steady = (harness.megabytes("RssAnon") - before) * 1e6 / records
    peak = (harness.megabytes("VmHWM") - before_peak) * 1e6 / records
    state = loader.state_dict() | {"position": records - 1000}
    start = time.perf_counter()
    loader.load_state_dict(state)
    next(iter(loader))
    resumed = time.perf_counter() - start
    print(
        f"| {records:,} | {first:.2f} s | {steady:.1f} | {peak:.1f} | {resumed:.3f} s |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=int, nargs="*", default=[1_300_000, 13_000_000])
    print("| Records | First batch | Bytes a record | At the peak | First batch after a restore |")
    print("|---|---|---|---|---|", flush=True)
    for records in parser.parse_args().records:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), records)
            process = multiprocessing.get_context("spawn").Process(
                target=measure, args=[Path(folder)]
            )
            process.start()
            process.join()


if __name__ == "__main__":
    main()
