"""Measures the rate and the peak memory of `ofpipe convert` for each kind of source, on Linux.

The commands run as a user runs them, so their times include starting Python, listing the source
and syncing the parts to disk. The table of peak memory uses small copies of the photos.

`--only dali` compares `convert` and `verify` with DALI's CPU operators instead. That takes minutes,
and the room of as many photos as the larger of `--images` in TMPDIR.
"""

import argparse
import compileall
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import against_commit
import harness
import peers
from PIL import Image

_PHOTOS_A_CLASS = 250
_TIMED = ["folder", "list", "tar", "tar.gz", "zip", "WebDataset"]
_WITH_CAPTIONS = ["list with captions", "tar of tars"]
_WEIGHED = ["folder", *_WITH_CAPTIONS]
# A child's ru_maxrss starts at its parent's, so the command reports its own peak.
_COMMAND = """
import atexit, pathlib, sys
if package := sys.argv.pop(1):  # an editable installation's finder would come before the path
    sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in type(f).__module__]
    sys.path.insert(0, package)
from ofpipe._cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(*arguments: object, package: Path | str = "") -> Cost:
    command = [sys.executable, "-c", _COMMAND, str(package), *map(str, arguments)]
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    peak = re.search(r"VmHWM:\s+(\d+) kB", result.stdout)
    if result.returncode or not peak:
        sys.exit(result.stderr)
    return Cost(seconds, int(peak[1]) * 1024 / 1e6)


def link_photos(photos: harness.Photos, folder: Path, count: int) -> Path:
    """Makes a folder of `count` photos from links.

    Each class is a link to one folder of links, since a link per image is slow to clean up.
    """
    pool = folder.with_suffix(".pool")
    pool.mkdir()
    folder.mkdir()
    for number, file in enumerate(photos.files[:_PHOTOS_A_CLASS]):
        (pool / f"{number}.jpg").symlink_to(os.path.abspath(file))
    for label in range(count // _PHOTOS_A_CLASS):
        (folder / f"n{label:08}").symlink_to(pool)
    return folder


def convert_and_verify(source: Path, threads: int) -> dict[str, Cost]:
    data = source.with_name("data")
    costs = {
        "convert, with index": run("convert", source, data, "--threads", threads),
        "verify": run("verify", data, "--threads", threads),
    }
    shutil.rmtree(data)
    return costs


def write_source(kind: str, images: list[bytes], count: int, folder: Path) -> Path:
    """Writes a source of that kind, with `count` images in classes of 250."""
    images = [images[number % len(images)] for number in range(_PHOTOS_A_CLASS)]
    classes = [f"n{label:08}" for label in range(count // _PHOTOS_A_CLASS)]

    def files(*chosen: str) -> Iterator[tuple[str, bytes]]:
        return ((f"{c}/{c}_{i}.jpg", data) for c in chosen for i, data in enumerate(images))

    def samples() -> Iterator[tuple[str, bytes]]:
        for number, (_, data) in enumerate(files(*classes)):
            yield f"{number:08}.jpg", data
            yield f"{number:08}.cls", b"%d" % (number // _PHOTOS_A_CLASS)

    def class_tars() -> Iterator[tuple[str, bytes]]:
        for name in classes:
            inside = ((path.partition("/")[2], data) for path, data in files(name))
            write_tar(folder / "inner", inside)
            yield f"{name}.tar", (folder / "inner").read_bytes()

    folder.mkdir()
    if kind == "zip":
        with zipfile.ZipFile(
            folder / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as zipped:
            for name, data in files(*classes):
                zipped.writestr(name, data)
        return folder / "a.zip"
    if kind in ("tar", "tar.gz", "WebDataset", "tar of tars"):
        members = {"WebDataset": samples(), "tar of tars": class_tars()}.get(kind, files(*classes))
        return write_tar(folder / "archive", members, is_compressed=kind == "tar.gz")
    (folder / "pool").mkdir()
    (folder / "photos").mkdir()
    for number, data in enumerate(images):
        (folder / f"pool/{number}.jpg").write_bytes(data)
    with open(folder / "list.csv", "w") as listing:
        listing.write("path,label" + ",fold,caption" * (kind in _WITH_CAPTIONS) + "\n")
        for label, name in enumerate(classes):
            (folder / "photos" / name).symlink_to(folder / "pool")
            for i in range(_PHOTOS_A_CLASS):
                more = f",{i % 5},photo {i} of the class {name}" if kind in _WITH_CAPTIONS else ""
                listing.write(f"photos/{name}/{i}.jpg,{label}{more}\n")
    return folder / ("photos" if kind == "folder" else "list.csv")


def write_tar(
    path: Path, members: Iterator[tuple[str, bytes]], is_compressed: bool = False
) -> Path:
    options = {"mode": "w:gz", "compresslevel": 1} if is_compressed else {"mode": "w"}
    with tarfile.open(path, **options) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def small_copy(image: bytes) -> bytes:
    file = io.BytesIO()
    Image.open(io.BytesIO(image)).convert("RGB").resize((48, 48)).save(file, "JPEG")
    return file.getvalue()


def converter(source: Path, threads: int) -> Callable[..., Cost]:
    def convert(package: Path | str = "") -> Cost:
        data = source.with_name("data")
        cost = run("convert", source, data, "--threads", threads, package=package)
        shutil.rmtree(data)
        return cost

    return convert


def against_dali(args: argparse.Namespace, few: int, many: int, scratch: Path) -> None:
    with harness.prepared(args.photos) as photos:
        source = link_photos(photos, scratch / "few", few)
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

        large = convert_and_verify(link_photos(photos, scratch / "many", many), args.threads)
        print(f"\n| Command | Peak at {few:,} images | Peak at {many:,} | img/s at {many:,} |")
        print("|---|---|---|---|")
        for name, (seconds, megabytes) in large.items():
            small = max(costs[name].megabytes for costs in rounds)
            print(f"| {name} | {small:.0f} MB | {megabytes:.0f} MB | {many / seconds:,.0f} |")


def rates_by_source(
    args: argparse.Namespace, images: list[bytes], count: int, scratch: Path
) -> None:
    compileall.compile_dir(against_commit.ROOT / "ofpipe", quiet=1)  # as pip would have done
    converters = {
        kind: converter(write_source(kind, images, count, scratch / kind), args.threads)
        for kind in args.sources or _TIMED
    }

    def rate(kind: str, package: Path | str = "") -> float:
        return count / converters[kind](package).seconds

    if args.commit:
        old = against_commit.installed(args.commit)
        rows = {kind: (partial(rate, kind), partial(rate, kind, old)) for kind in converters}
        harness.print_rows(f"img/s | This tree | {args.commit}", rows, args.rounds, ",.0f")
        return
    rounds = [{kind: rate(kind) for kind in converters} for _ in range(args.rounds)]
    print(f"| Source of {count:,} photos | img/s |\n|---|---|")
    for kind in converters:
        print(f"| {kind} | {harness.spread([rates[kind] for rates in rounds], ',.0f')} |")


def memory_by_source(
    args: argparse.Namespace, images: list[bytes], counts: tuple[int, int], scratch: Path
) -> None:
    small = list(map(small_copy, images))
    print(f"\n| Peak MB | {counts[0]:,} images | {counts[1]:,} | Bytes an image |")
    print("|---|---|---|---|")
    for kind in args.sources or _WEIGHED:
        peaks = []
        for count in counts:
            convert = converter(write_source(kind, small, count, scratch / "peak"), args.threads)
            peaks.append(convert().megabytes)
            shutil.rmtree(scratch / "peak")
        growth = 1e6 * (peaks[1] - peaks[0]) / max(1, counts[1] - counts[0])
        print(f"| {kind} | {peaks[0]:.0f} | {peaks[1]:.0f} | {growth:.0f} |", flush=True)


def main() -> None:
    parser, tables = harness.arguments(__doc__), ["dali", "rates", "memory"]
    kinds = list(dict.fromkeys(_TIMED + _WEIGHED))
    parser.add_argument("--images", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--commit", help="an earlier one, to compare the rates with")
    parser.add_argument("--only", nargs="+", choices=tables, default=["rates", "memory"])
    parser.add_argument("--sources", nargs="+", choices=kinds, help="by default, a few of them")
    parser.add_argument("--timed-images", type=int, default=5000, help="for the rates")
    parser.set_defaults(rounds=3)
    args = parser.parse_args()
    few, many, timed = (
        max(1, count // _PHOTOS_A_CLASS) * _PHOTOS_A_CLASS
        for count in (*args.images, args.timed_images)
    )
    files = [path for path in sorted(args.photos.glob("*/*")) if ".jp" in path.suffix.lower()]
    images = [path.read_bytes() for path in files[:_PHOTOS_A_CLASS]]
    with tempfile.TemporaryDirectory() as scratch:
        if "dali" in args.only:
            against_dali(args, few, many, Path(scratch))
        if "rates" in args.only:
            rates_by_source(args, images, timed, Path(scratch))
        if "memory" in args.only:
            memory_by_source(args, images, (few, many), Path(scratch))


if __name__ == "__main__":
    main()
