"""This tree beside an earlier commit, in alternating rounds, and the cost of fields."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import harness
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
RECIPES = "plain", "DeiT", "DINO"
# Boxes as one ragged field, and as OneFlow's four.
FIELDS = {
    "label": ["class/label"],
    "six fields": ["class/label", "filename", "class/text", "height", "width", "boxes"],
    "six fields, four of them ragged": [
        "class/label",
        "filename",
        *(f"object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")),
    ],
}


def installed(commit: str) -> Path:
    folder = ROOT / "build/commits" / commit
    if not folder.exists():
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            options = ["--quiet", "--no-build-isolation", "--no-deps", "--target", folder]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder


def use(package: str) -> None:
    """Makes `import ofpipe` take the one in that folder, or else this tree's."""
    if package:  # an editable installation's finder would come before the path
        sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in type(f).__module__]
        sys.path.insert(0, package)


def serve(package: str) -> None:
    """Measures one request a line."""
    use(package)
    import nn_chain
    from scaling import python_microseconds

    import ofpipe

    assert Path(ofpipe.__file__).is_relative_to(package or ROOT)

    def measure(
        what: str, data: list[str], size: int, threads: int, seconds: float, **options: Any
    ) -> float:
        options |= harness.without_new_index(ofpipe.ImageLoader)
        if recipe := options.pop("recipe", None):
            from recipes import our_options

            options |= our_options()[recipe]

        def loader() -> Iterator[int]:
            return harness.endless(ofpipe.ImageLoader(data, size, num_threads=threads, **options))

        if what == "cuda":
            import cuda_host  # not above: early commits have no such back end

            packing = cuda_host.without_a_device(data, options["subset"], size, threads, [])
            return size * python_microseconds(lambda: harness.endless(packing), seconds)
        if what == "python":
            return python_microseconds(loader, seconds)
        if what == "nn":
            return harness.rate(lambda: nn_chain.chain(Path(data[0]), size, threads), seconds)
        return harness.rate(loader, seconds)

    for line in sys.stdin:
        print(measure(**json.loads(line)), flush=True)


@contextmanager
def server(package: Path | str) -> Iterator[Any]:
    command = [
        sys.executable,
        "-c",
        f"import {Path(__file__).stem} as m; m.serve({str(package)!r})",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parent, **pipes) as child:

        def ask(**request: Any) -> float:
            print(json.dumps(request, default=str), file=child.stdin, flush=True)
            return float(child.stdout.readline())

        yield ask


def with_boxes(photos: harness.Photos, folder: Path) -> dict[str, list[Path]]:
    """The photos with 0 to 4 boxes each, with an index and without."""
    import ofpipe

    rng, found = np.random.default_rng(0), {}
    for name in "indexed", "no index":
        with ofpipe.OFRecordWriter(folder / name) as writer:
            for record in ofpipe.OFRecordDataset(photos.indexed[0]):
                boxes = rng.random((rng.integers(5), 4), np.float32)
                sides = zip(FIELDS["six fields, four of them ragged"][2:], boxes.T, strict=True)
                writer.write(record | {"boxes": boxes} | dict(sides))
        found[name] = [folder / name] * len(photos.indexed)
    ofpipe.build_index(folder / "indexed")
    return found


def print_rows(title: str, rows: dict[str, tuple[Any, Any]], rounds: int, form: str) -> None:
    """Each row is two measurements. They take turns, and also at going first."""
    print(f"\n| {title} | Ratio |\n|---|---|---|---|")
    for name, pair in rows.items():
        first, second = results = [], []
        for number in range(rounds):
            for side in (number % 2, 1 - number % 2):
                results[side].append(pair[side]())
        ratios = [a / b for a, b in zip(first, second, strict=True)]
        cells = (
            harness.spread(first, form),
            harness.spread(second, form),
            harness.spread(ratios, ".2f"),
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def compare(
    args: argparse.Namespace, photos: harness.Photos, boxes: Any, new: Any, old: Any
) -> None:
    def case(
        ask: Any, what: str, data: list[Path], size: int = args.batch_size, **more: Any
    ) -> Any:
        common = {"threads": args.threads, "seconds": args.seconds}
        return lambda: ask(what=what, data=data, size=size, **common, **more)

    def both(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        return case(new, *arguments, **options), case(old, *arguments, **options)

    if "rates" in args.only:
        rows = {
            "training, indexed": both("loader", photos.indexed),
            "training, no index": both("loader", photos.unindexed),
            "evaluation": both("loader", photos.indexed, train=False),
            "nn chain, indexed": both("nn", photos.indexed),
            "nn chain, no index": both("nn", photos.unindexed),
        }
        print_rows(f"img/s | This tree | {args.commit}", rows, args.rounds, ",.0f")
    if "recipes" in args.only:
        rows = {name: both("loader", photos.indexed, recipe=name) for name in RECIPES}
        print_rows(f"img/s | This tree | {args.commit}", rows, args.rounds, ",.0f")
    if "fields" in args.only:
        rows = {
            f"{name}, {kind}": tuple(
                case(new, "loader", data, fields=FIELDS[k]) for k in (name, "label")
            )
            for name in list(FIELDS)[1:]
            for kind, data in boxes.items()
        }
        print_rows("img/s | With the fields | The label alone", rows, args.rounds, ",.0f")
    if "python" in args.only:
        rows = {
            f"{name}, {kind}": both("python", data, 256, fields=keys)
            for name, keys in FIELDS.items()
            for kind, data in boxes.items()
        }
        title = f"Python's microseconds an image, batch 256 | This tree | {args.commit}"
        print_rows(title, rows, args.rounds, ".1f")
    if "cuda" in args.only:
        from cuda_host import LEAST_EPOCH, baseline_numbers

        times = -(-LEAST_EPOCH // len(photos.files))
        subset = baseline_numbers(replace(photos, files=photos.files * times))
        rows = {"backend='cuda'": both("cuda", photos.indexed * times, 256, subset=subset)}
        title = f"Python's microseconds a batch of 256 | This tree | {args.commit}"
        print_rows(title, rows, args.rounds, ",.0f")


def main() -> None:
    parser, tables = harness.arguments(__doc__), ["rates", "fields", "python"]
    parser.add_argument("--commit", default="42535d7")
    parser.add_argument("--only", nargs="+", choices=[*tables, "recipes", "cuda"], default=tables)
    parser.add_argument("--kernels", help="the level for both sides, such as avx2")
    args = parser.parse_args()
    if args.kernels:  # a side that lacks the level refuses it
        os.environ["OFPIPE_KERNELS"] = args.kernels
    with (
        harness.prepared(args.photos) as photos,
        tempfile.TemporaryDirectory() as scratch,
        server("") as new,
        server(installed(args.commit)) as old,
    ):
        compare(args, photos, with_boxes(photos, Path(scratch)), new, old)


if __name__ == "__main__":
    main()
