"""Times a folder and tar shards that are loaded in place, and how quickly large ones open."""

import argparse
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import against_commit
import harness
from PIL import Image

from ofpipe import ImageLoader, InPlaceDataset

CAPTION = "A photo of number {}, which someone has described in a dozen words or so."
CONVERTED, DALI = "the converted dataset", "DALI CPU"


def write_folder(photos: harness.Photos, folder: Path) -> Path:
    """Links the photos into a folder. Each repeat has its own name, or the index would know it."""
    copies: dict[str, Path] = {}
    for number, (file, label) in enumerate(zip(photos.files, photos.labels, strict=True)):
        path = folder / f"class{label:04}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if file in copies:
            path.hardlink_to(copies[file])
        else:
            copies[file] = shutil.copyfile(file, path)
    return folder


def write_shards(photos: harness.Photos, folder: Path) -> str:
    repeats = len(photos.indexed)
    return write_tars(photos.files[: len(photos.files) // repeats], repeats, folder)


def write_tars(files: Sequence[Any], count: int, folder: Path) -> str:
    """Writes WebDataset shards with labels and captions, each of which has all the files."""
    folder.mkdir()
    with tarfile.open(first := folder / "0000.tar", "w") as shard:
        for number, file in enumerate(files):
            members = {
                "cls": b"%d" % (number % 1000),
                "jpg": Path(file).read_bytes(),
                "txt": CAPTION.format(number).encode(),
            }
            for ending, data in members.items():
                info = tarfile.TarInfo(f"{number:06}.{ending}")
                info.size = len(data)
                shard.addfile(info, io.BytesIO(data))
    for number in range(1, count):
        (folder / f"{number:04}.tar").hardlink_to(first)
    return f"{folder}/*.tar"


def compare_rates(args: argparse.Namespace, photos: harness.Photos, scratch: Path) -> None:
    import peers

    def loader(data: Any, index_dir: Any) -> ImageLoader:
        return ImageLoader(data, args.batch_size, num_threads=args.threads, index_dir=index_dir)

    def first_epochs(data: Any) -> Iterator[int]:
        """Runs epochs that each have a new loader and an empty index folder."""
        while True:
            yield from (len(images) for images, _ in loader(data, tempfile.mkdtemp(dir=scratch)))

    def later_run(data: Any) -> Iterator[int]:
        return harness.endless(loader(data, scratch / "index"))

    contenders = {
        DALI: partial(peers.dali, photos, args.batch_size, args.threads),
        CONVERTED: partial(later_run, photos.indexed),
    }
    baselines = {}
    kinds = {"folder": write_folder(photos, scratch / "photos")}
    for kind, path in (kinds | {"shards": write_shards(photos, scratch / "shards")}).items():
        data = InPlaceDataset(path)
        first = loader(data, scratch / "index")
        for _ in first:
            pass
        rows = {
            f"{kind}, first epoch": (partial(first_epochs, data), DALI),
            f"{kind}, later epochs": (partial(harness.endless, first), CONVERTED),
            f"{kind}, a later run": (partial(later_run, path), CONVERTED),
        }
        for name, (contender, baseline) in rows.items():
            contenders[name], baselines[name] = contender, baseline
    harness.print_table(harness.alternate(contenders, args.rounds, args.seconds), baselines)


def tiny_image() -> bytes:
    Image.effect_noise((32, 32), 40).convert("RGB").save(tiny := io.BytesIO(), "JPEG")
    return tiny.getvalue()


def write_many(folder: Path, count: int) -> None:
    """Writes 1,000 folders of hard links, with names as long as ImageNet's."""
    image = tiny_image()
    for number in range(1000):
        (place := folder / f"n{1440764 + 97 * number:08}").mkdir(parents=True)
        paths = [f"{place}/{place.name}_{7 * i}.JPEG" for i in range(count // 1000)]
        Path(paths[0]).write_bytes(image)
        for path in paths[1:]:
            os.link(paths[0], path)


def measure_many(what: str, folder: str, index_dir: str, threads: int) -> None:
    """Prints the time or the memory of opening a large source. It needs a process of its own."""
    from torchvision.datasets import ImageFolder

    def per_file(dataset: Any) -> float:
        return (harness.megabytes("RssAnon") - before) * 1e6 / len(dataset)

    new_loader = partial(ImageLoader, folder, 256, num_threads=threads, index_dir=index_dir)
    before, start = harness.megabytes("RssAnon"), time.perf_counter()
    if what == "ImageFolder":
        dataset = ImageFolder(folder)
        found = [time.perf_counter() - start, per_file(dataset)]
    elif what == "first batch":
        with redirect_stderr(io.StringIO()):  # it says where the index is kept
            next(iter(new_loader()))
        found = [time.perf_counter() - start]
    else:
        loader, found = new_loader(size=8), []  # so that the batches are no part of the memory
        for _ in range(2):
            for _ in loader:
                pass
            found.append(per_file(loader.dataset))
    print(json.dumps(found))


def in_new_process(
    what: str, source: Path, index_dir: Path | None, threads: int, package: Path | str = ""
) -> list[float]:
    """Runs `measure_many`, with an empty index folder unless one is given."""
    with tempfile.TemporaryDirectory() as empty:
        arguments = what, str(source.resolve()), str(index_dir or empty), threads
        code = f"import against_commit; against_commit.use({str(package)!r}); import in_place; "
        command = [sys.executable, "-c", f"{code}in_place.measure_many{arguments}"]
        return list(json.loads(subprocess.check_output(command, cwd=Path(__file__).parent)))


def compare_many(args: argparse.Namespace, scratch: Path) -> None:
    if not (folder := args.many or scratch / "many").exists():
        write_many(folder, args.files)

    def measured(what: str, package: Path | str = "") -> list[float]:
        return in_new_process(what, folder, None, args.threads, package)

    rounds = [(measured("first batch"), measured("ImageFolder")) for _ in range(args.rounds)]
    times = " | ".join(harness.spread([pair[i][0] for pair in rounds], ".2f") for i in (0, 1))
    ours = ", ".join(f"{value:.0f}" for value in measured("memory"))
    theirs = statistics.median(pair[1][1] for pair in rounds)
    print(f"\n| {args.files:,} files in 1,000 folders | ofpipe | ImageFolder |\n|---|---|---|")
    print(f"| seconds to the first batch, or to the constructor's end | {times} |")
    print(f"| private bytes a file, after epochs 1 and 2 | {ours} | {theirs:.0f} |")
    if args.commit:
        old = against_commit.installed(args.commit)
        pair = lambda: measured("first batch")[0], lambda: measured("first batch", old)[0]
        title = f"Seconds | This tree | {args.commit}"
        harness.print_rows(title, {"first batch": pair}, args.rounds, ".2f")


def compare_opening(args: argparse.Namespace, scratch: Path) -> None:
    """Times the first batch from 100 shards of tiny images with labels and captions."""
    (image := scratch / "tiny.jpg").write_bytes(tiny_image())
    shards = Path(write_tars([image] * (args.samples // 100), 100, scratch / "tiny"))

    def seconds(index_dir: Path | None, package: Path | str = "") -> float:
        return in_new_process("first batch", shards, index_dir, args.threads, package)[0]

    others = {"the first time": partial(seconds, None)}
    if args.commit:
        old = against_commit.installed(args.commit)
        others[f"again, with {args.commit}"] = partial(seconds, scratch / "old", old)
    for run in (again := partial(seconds, scratch / "kept")), *others.values():
        run()
    title = f"Seconds to the first batch of {args.samples:,} samples in shards | That | Again"
    rows = {name: (run, again) for name, run in others.items()}
    harness.print_rows(title, rows, args.rounds, ".2f")


def main() -> None:
    parser = harness.arguments(__doc__)
    tables = ["rates", "many", "opening"]
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument("--commit", help="an earlier one, whose times to open are compared too")
    parser.add_argument("--samples", type=int, default=200_000, help="in the shards to open")
    parser.add_argument("--files", type=int, default=1_300_000, help="in the large folder")
    parser.add_argument("--many", type=Path, help="where the large folder stays for later runs")
    parser.set_defaults(rounds=3, seconds=1.5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "rates" in args.only:
            with harness.prepared(args.photos) as photos, redirect_stderr(io.StringIO()):
                compare_rates(args, photos, Path(scratch))
        if "many" in args.only:
            compare_many(args, Path(scratch))
        if "opening" in args.only:
            compare_opening(args, Path(scratch))


if __name__ == "__main__":
    main()
