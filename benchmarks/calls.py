"""Times every public call and command on a small and a large input, beside what a user would take.

The ratio is the peer's time over ours, within a round, so below 1 we are slower. Loaders and
commands get `--threads`, and all else runs on one. The rows are in call_rows/.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import reduce
from pathlib import Path

import cv2
import harness
import torch
from call_rows import commands, datasets, loaders, modules, steps  # noqa: F401
from call_rows.inputs import Inputs
from call_rows.table import ROWS, Call, Row

import ofpipe
from ofpipe._cli import app

_LEAST_SECONDS = 0.01  # quicker calls are repeated
_WITH_METHODS = "OFRecordDataset InPlaceDataset ImageDataset OFRecordWriter ImageLoader DataLoader"
_NO_WORK = {
    *("DataError", "MachineError", "DaliOptions", "limits"),
    *("OFRecordDataset.parts", "OFRecordDataset.classes", "ImageDataset.classes"),
    *("ImageDataset.class_to_idx", "DataLoader.stats", "DataLoader.backend"),
    "DataLoader.backend_reason",
    *(f"ImageLoader.{name}" for name in ("batch_sampler", "dataset", "batch_size", "size")),
    *(f"ImageLoader.{name}" for name in ("views", "backend", "backend_reason", "device", "seed")),
    *(f"ImageLoader.{name}" for name in ("num_threads", "epoch", "sampler")),
    *(f"ImageLoader.{name}" for name in ("skipped", "stats", "set_epoch")),
}


def public_names() -> Iterator[str]:
    packages = "nn", "nn.image", "ops", "augment"
    for package in packages:
        names = reduce(getattr, package.split("."), ofpipe).__all__
        yield from {f"{package}.{name}" for name in names}.difference(packages)
    yield from set(ofpipe.__all__).difference(packages)
    for kind in _WITH_METHODS.split():
        for name in vars(getattr(ofpipe, kind)):
            if name in ("__getitem__", "__iter__") or not name.startswith("_"):
                yield f"{kind}.{name}"
    yield from (f"ofpipe {command.callback.__name__}" for command in app.registered_commands)


def names_without_a_row() -> list[str]:
    return sorted(set(public_names()) - _NO_WORK - {name for row in ROWS for name in row.names})


def seconds_of(call: Call, repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - began) / repeats


def take_turns(calls: tuple[Call, Call], args: argparse.Namespace) -> list[list[float]]:
    """Gives both times of each round. The first only warms up, unless it leaves no time."""
    deadline = time.perf_counter() + args.seconds
    first = [seconds_of(call, 1) for call in calls]
    repeats = [int(_LEAST_SECONDS / seconds) + 1 for seconds in first]
    rounds: list[list[float]] = []
    while len(rounds) < args.rounds and time.perf_counter() < deadline:
        rounds.append([*map(seconds_of, calls, repeats)])
    return rounds or [first]


def cells_of(row: Row, inputs: Inputs, args: argparse.Namespace) -> list[str]:
    rounds = take_turns(row.calls(inputs), args)
    ours, theirs = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = [peer / own for own, peer in rounds]
    return [*(f"{float(f'{ms:.3g}'):g}" for ms in (ours, theirs)), harness.spread(ratios, ".2f")]


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="rows with one of these texts")
    parser.set_defaults(rounds=5, seconds=1)
    args = parser.parse_args()
    if missing := names_without_a_row():
        sys.exit(f"these have no row, and are not listed as doing no work: {', '.join(missing)}")
    if not (rows := [row for row in ROWS if any(text in row.title for text in args.only)]):
        parser.error(f"no row has any of {args.only} in its title")
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    warnings.simplefilter("ignore")
    print("| Call | Peer | Small, ms | Peer's | Ratio | Large, ms | Peer's | Ratio |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch, open(os.devnull, "w") as nowhere:
        os.environ["OFPIPE_INDEX_DIR"] = f"{scratch}/index"
        both = [Inputs(args, Path(scratch, size), size == "large") for size in ("small", "large")]
        for row in rows:
            with redirect_stderr(nowhere):  # loaders say where they keep the index
                cells = [cell for inputs in both for cell in cells_of(row, inputs, args)]
            print(f"| {' | '.join([row.title, row.peer, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
