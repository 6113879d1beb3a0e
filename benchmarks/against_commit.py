"""Times this tree beside an earlier commit, in alternating rounds."""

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

ROOT = Path(__file__).resolve().parent.parent
RECIPES = "plain", "DeiT", "DINO"


def installed(commit: str) -> Path:
    """Returns the folder of that commit's package, which the first call builds."""
    name = ["git", "-C", ROOT, "rev-parse", "--short=7", commit]  # a branch moves on
    folder = ROOT / "build/commits" / subprocess.check_output(name, text=True).strip()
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


def compare(args: argparse.Namespace, photos: harness.Photos, new: Any, old: Any) -> None:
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
        harness.print_rows(f"img/s | This tree | {args.commit}", rows, args.rounds, ",.0f")
    if "recipes" in args.only:
        rows = {name: both("loader", photos.indexed, recipe=name) for name in RECIPES}
        harness.print_rows(f"img/s | This tree | {args.commit}", rows, args.rounds, ",.0f")
    if "python" in args.only:
        data = {"indexed": photos.indexed, "no index": photos.unindexed}
        rows = {name: both("python", each, 256) for name, each in data.items()}
        title = f"Python's microseconds an image, batch 256 | This tree | {args.commit}"
        harness.print_rows(title, rows, args.rounds, ".1f")
    if "cuda" in args.only:  # this reaches into private modules, so the commit must have the same
        from cuda_host import LEAST_EPOCH, baseline_numbers

        times = -(-LEAST_EPOCH // len(photos.files))
        subset = baseline_numbers(replace(photos, files=photos.files * times))
        rows = {"backend='cuda'": both("cuda", photos.indexed * times, 256, subset=subset)}
        title = f"Python's microseconds a batch of 256 | This tree | {args.commit}"
        harness.print_rows(title, rows, args.rounds, ",.0f")


def main() -> None:
    parser, tables = harness.arguments(__doc__), ["rates", "python"]
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--only", nargs="+", choices=[*tables, "recipes", "cuda"], default=tables)
    parser.add_argument("--kernels", help="the level for both sides, such as avx2")
    args = parser.parse_args()
    if args.kernels:  # a side that lacks the level refuses it
        os.environ["OFPIPE_KERNELS"] = args.kernels
    with (
        harness.prepared(args.photos) as photos,
        server("") as new,
        server(installed(args.commit)) as old,
    ):
        compare(args, photos, new, old)


if __name__ == "__main__":
    main()
