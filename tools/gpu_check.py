"""Checks ofpipe on a machine with a GPU, within 8 minutes, offline and from a source tree.

    python tools/gpu_check.py [PHOTOS]    # a folder per class; by default cuts of examples/photos

It runs the tests marked `gpu`, the checklist of tools/gpu/checklist.py and a benchmark. Each step
is a process of its own with a time limit, so a crash or a missing package costs only that step.
With `--device cpu` it rehearses what it can on DALI's CPU operators.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUDGET_SECONDS = 470
CORE_PACKAGES = [
    "torch",
    "numpy",
    "PIL",
    "google.protobuf",
    "google_crc32c",
    "fsspec",
    "typer",
    "rich",
]
# Name, packages, seconds at the most. The order is that of importance.
CHECKS = [
    ("pixels", ["nvidia.dali"], 40),
    ("repeatability", ["nvidia.dali"], 25),
    ("resizing", ["nvidia.dali"], 25),
    ("bad_input", ["nvidia.dali"], 35),
    ("memory", ["nvidia.dali"], 45),
    ("devices", ["nvidia.dali"], 45),
    ("settings", ["nvidia.dali"], 70),
]


def is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:
        return False


class Steps:
    def __init__(self, search_path: Path) -> None:
        self.results: dict[str, str] = {}
        self._folder = search_path  # in the tree's root, `python -m` would import it without a core
        self._deadline = time.monotonic() + BUDGET_SECONDS
        paths = [search_path, ROOT / "benchmarks", ROOT / "tests", os.environ.get("PYTHONPATH", "")]
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, map(str, paths))),
            "OFPIPE_REQUIRE_GPU": "1",
            "OFPIPE_REQUIRE_CORE": "1",
        }

    def run(self, name: str, packages: list[str], seconds: float, *arguments: object) -> bool:
        print(f"\n== {name}", flush=True)
        seconds = min(seconds, self._deadline - time.monotonic())
        if missing := [package for package in packages if not is_installed(package)]:
            result = f"not run: {', '.join(missing)} is missing"
        elif seconds < 5:
            result = "not run: out of time"
        else:
            command = [sys.executable, *map(str, arguments)]
            try:
                status = subprocess.run(
                    command, cwd=self._folder, env=self._environment, timeout=seconds
                ).returncode
                result = f"FAILED with status {status}" if status else "ok"
            except subprocess.TimeoutExpired:
                result = f"FAILED: still running after {seconds:.0f} s"
        print(result, flush=True)
        self.results[name] = result
        return result == "ok"


def provide_ofpipe(steps: Steps, folder: Path) -> None:
    """Unless it is installed: built from this tree, or failing that its Python alone."""
    if is_installed("ofpipe"):
        return
    options = ["--quiet", "--no-index", "--no-build-isolation", "--no-deps", "--wheel-dir", folder]
    packages = ["pip", "scikit_build_core", "nanobind"]
    if steps.run("build the native core", packages, 100, "-m", "pip", "wheel", *options, ROOT):
        zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    else:
        shutil.copytree(ROOT / "ofpipe", folder / "ofpipe")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="?", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        steps, photos = Steps(Path(scratch)), (args.photos or Path(scratch, "photos")).resolve()
        provide_ofpipe(steps, Path(scratch))
        if not args.photos:
            steps.run("make photos", ["PIL"], 30, ROOT / "examples/make_photos.py", photos)
        if args.device == "cuda":
            # Only the files with such tests: the others may import packages that are not here.
            files = [
                path for path in ROOT.glob("tests/**/test_*.py") if "mark.gpu" in path.read_text()
            ]
            options = [
                "-q",
                "-rs",
                "-m",
                "gpu",
                "-p",
                "no:cacheprovider",
                "--continue-on-collection-errors",
            ]
            steps.run("tests", [*CORE_PACKAGES, "pytest"], 120, "-m", "pytest", *options, *files)
        benchmark = [ROOT / "benchmarks/gpu.py", photos, "--device", args.device]
        steps.run("benchmark", CORE_PACKAGES, 110, *benchmark)
        for name, packages, seconds in CHECKS:
            check = [ROOT / "tools/gpu/checklist.py", name, photos, args.device]
            steps.run(name, CORE_PACKAGES + packages, seconds, *check)
    print(
        "\n== summary", *(f"{name}: {result}" for name, result in steps.results.items()), sep="\n"
    )
    return any(result.startswith("FAILED") for result in steps.results.values())


if __name__ == "__main__":
    sys.exit(main())
