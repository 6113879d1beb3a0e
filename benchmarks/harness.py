"""Measures contenders in turns, since a machine's speed drifts from minute to minute."""

import argparse
import gc
import inspect
import itertools
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Yields the number of images in each batch, without end.
Contender = Callable[[], Iterator[int]]
Rates = dict[str, list[float]]

# Few photos are listed several times, so that no contender is timed on starting epochs.
_LEAST_EPOCH = 5000


@dataclass(frozen=True)
class Photos:
    """Holds the same photos in three forms, each repeated equally often."""

    files: list[str]
    labels: list[int]
    indexed: list[Path]
    unindexed: list[Path]
    folder: Path  # which holds each file once


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("photos", type=Path, help="a folder per class of JPEG files")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="for each contender and round")
    return parser


@contextmanager
def prepared(
    folder: Path, least_epoch: int = _LEAST_EPOCH, least_bytes: int = 0
) -> Iterator[Photos]:
    """Converts the photos.

    The parts are copied until they take `least_bytes`, to outgrow a cache.
    """
    import ofpipe

    with tempfile.TemporaryDirectory() as scratch:
        indexed, unindexed = Path(scratch, "indexed"), Path(scratch, "unindexed")
        command = [sys.executable, "-m", "ofpipe", "convert", str(folder), str(indexed)]
        subprocess.run(command, check=True, capture_output=True)
        unindexed.mkdir()
        for part in indexed.glob("part-*"):
            (unindexed / part.name).hardlink_to(part)
        files, labels = [], []
        for record in ofpipe.OFRecordDataset(indexed):
            files.append(str(folder / record["filename"][0].decode(errors="surrogateescape")))
            labels.append(int(record["class/label"][0]))
        times = -(-least_epoch // len(files))
        size = sum(part.stat().st_size for part in indexed.glob("part-*"))
        copies = [indexed]
        while len(copies) < min(times, least_bytes / size):
            copies.append(shutil.copytree(indexed, Path(scratch, f"copy-{len(copies)}")))
        parts = list(itertools.islice(itertools.cycle(copies), times))
        yield Photos(files * times, labels * times, parts, [unindexed] * times, folder)


def without_new_index(reader: type) -> dict[str, Any]:
    """Arguments that keep unindexed data so. Earlier commits make no index, and take none."""
    return {"index_dir": False} if "index_dir" in inspect.signature(reader).parameters else {}


def endless(loader: Iterable[Any]) -> Iterator[int]:
    while True:
        for batch in loader:
            yield len(batch[0][0] if batch[0][0].dim() == 4 else batch[0])  # views come as a list


def rate(contender: Contender, seconds: float, burst: int = 12) -> float:
    """Images a second, after a warm-up.

    Loaders deliver several batches at once, so the clock runs over multiples of `burst` batches.
    """
    batches = contender()
    for _ in range(burst + 4):
        next(batches)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        count += sum(next(batches) for _ in range(burst))
    del batches
    gc.collect()
    time.sleep(0.3)  # lets prefetched work end before the next contender starts
    return count / elapsed


def alternate(
    contenders: Mapping[str, Contender], rounds: int, seconds: float, burst: int = 12
) -> Rates:
    rates: Rates = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            rates[name].append(rate(contender, seconds, burst))
    return rates


def megabytes(field: str) -> float:
    """Returns this process's megabytes from a line of Linux's status file, such as VmRSS."""
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}}-{max(values):{form}})"


def print_table(rates: Rates, baselines: Mapping[str, str]) -> None:
    """Medians with their range. Each ratio is taken within a round."""
    print("| Contender | img/s | Ratio | To |\n|---|---|---|---|")
    for name, values in rates.items():
        ratio, baseline = "", baselines.get(name, "")
        if baseline in rates:
            ratio = spread([a / b for a, b in zip(values, rates[baseline], strict=True)], ".2f")
        print(f"| {name} | {spread(values, ',.0f')} | {ratio} | {baseline} |", flush=True)


def print_rows(title: str, rows: dict[str, tuple[Any, Any]], rounds: int, form: str) -> None:
    """Prints each row's two measurements, which take turns at going first."""
    print(f"\n| {title} | Ratio |\n|---|---|---|---|")
    for name, pair in rows.items():
        first, second = results = [], []
        for number in range(rounds):
            for side in (number % 2, 1 - number % 2):
                results[side].append(pair[side]())
        ratios = [a / b for a, b in zip(first, second, strict=True)]
        cells = (
            spread(first, form),
            spread(second, form),
            spread(ratios, ".2f"),
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
