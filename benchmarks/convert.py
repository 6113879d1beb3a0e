"""`ofpipe convert` and `verify` beside DALI's CPU operators, and their peak memory, on Linux.

The commands run as a user runs them, so their times include starting Python, listing the source
and syncing the parts to disk. The sources are links to the photos, but the datasets are real: at
the larger count they need that many photos' room in TMPDIR.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import harness
import peers

_PHOTOS_A_CLASS = 250
# A child's ru_maxrss starts at its parent's, so the command reports its own peak.
_COMMAND = """
import atexit, pathlib, sys
from ofpipe._cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(*arguments: object) -> Cost:
    command = [sys.executable, "-c", _COMMAND, *map(str, arguments)]
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    peak = re.search(r"VmHWM:\s+(\d+) kB", result.stdout)
    if result.returncode or not peak:
        sys.exit(result.stderr)
    return Cost(seconds, int(peak[1]) * 1024 / 1e6)


def link_photos(photos: harness.Photos, folder: Path, count: int) -> Path:
    """Each class is a link to one folder of links, since a link per image is slow to clean up."""
    pool = folder.with_suffix(".pool")
    pool.mkdir()
    folder.mkdir()
    for number, file in enumerate(photos.files[:_PHOTOS_A_CLASS]):
        (pool / f"{number}.jpg").symlink_to(os.path.abspath(file))
    for label in range(count // _PHOTOS_A_CLASS):
        (folder / str(label)).symlink_to(pool)
    return folder


def convert_and_verify(source: Path, threads: int) -> dict[str, Cost]:
    data = source.with_name("data")
    costs = {
        "convert, with index": run("convert", source, data, "--threads", threads),
        "verify": run("verify", data, "--threads", threads),
    }
    shutil.rmtree(data)
    return costs


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--images", type=int, nargs=2, default=[10_000, 100_000])
    parser.set_defaults(rounds=3)
    args = parser.parse_args()
    few, many = (max(1, count // _PHOTOS_A_CLASS) * _PHOTOS_A_CLASS for count in args.images)
    with harness.prepared(args.photos) as photos, tempfile.TemporaryDirectory() as scratch:
        source = link_photos(photos, Path(scratch, "few"), few)
        rates: harness.Rates = {"DALI CPU": []}
        rounds = []
        for _ in range(args.rounds):
            rates["DALI CPU"].append(
                harness.rate(
                    lambda: peers.dali(photos, args.batch_size, args.threads), args.seconds
                )
            )
            rounds.append(convert_and_verify(source, args.threads))
            for name, cost in rounds[-1].items():
                rates.setdefault(name, []).append(few / cost.seconds)
        harness.print_table(rates, dict.fromkeys(rounds[0], "DALI CPU"))

        large = convert_and_verify(link_photos(photos, Path(scratch, "many"), many), args.threads)
        print(f"\n| Command | Peak at {few:,} images | Peak at {many:,} | img/s at {many:,} |")
        print("|---|---|---|---|")
        for name, (seconds, megabytes) in large.items():
            small = max(costs[name].megabytes for costs in rounds)
            print(f"| {name} | {small:.0f} MB | {megabytes:.0f} MB | {many / seconds:,.0f} |")


if __name__ == "__main__":
    main()
