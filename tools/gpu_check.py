"""Checks ofpipe on a machine with a GPU, within 9 minutes, offline and from a source tree.

    python tools/gpu_check.py [PHOTOS]    # a folder per class; by default cuts of examples/photos

It holds the cuda back end against the native one, runs the tests marked `gpu`, measures the targets
of tools/gpu/targets.py and each back end's rate, and goes through tools/gpu/checklist.py for DALI.
Each step is a process of its own with a time limit, so a crash or a missing package costs only that
step. It exits with 0 only if every step ran and passed, and names the wheels that are missing.
With `--device cpu` it collects those tests, and rehearses all else on the CPU.
"""

import argparse
import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUDGET_SECONDS = 530
CORE_PACKAGES = [
    "torch",
    "numpy",
    "PIL",
    "google.protobuf",
    "google_crc32c",
    "fsspec",
    "bracex",
    "deflate",
    "platformdirs",
    "typer",
    "rich",
]
DALI = "nvidia.dali"
# Where they are not named as their modules are.
WHEELS = {
    "PIL": "pillow",
    "google.protobuf": "protobuf",
    "google_crc32c": "google-crc32c",
    "pytest_timeout": "pytest-timeout",
    "scikit_build_core": "scikit-build-core",
    "cuda.bindings": "cuda-bindings",
    DALI: "nvidia-dali-cuda130",
}
# Seconds at the most, in the order of importance.
DALI_CHECKS = {"pixels": 60, "repeatability": 30, "resizing": 30, "bad_input": 40, "memory": 50}
DALI_CHECKS |= {"devices": 50, "settings": 90}


def is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:
        return False


class Steps:
    """Runs the steps. A rehearsal gets far more time, since its machine may be small and busy."""

    def __init__(self, search_path: Path, is_rehearsal: bool) -> None:
        self.results: dict[str, str] = {}
        self.missing: set[str] = set()
        self._folder = search_path  # in the tree's root, `python -m` would import it without a core
        self._patience = 10 if is_rehearsal else 1
        self._deadline = time.monotonic() + self._patience * BUDGET_SECONDS
        self._paths = [search_path, os.environ.get("PYTHONPATH", "")]
        programs = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]  # cmake, ninja
        self._environment = os.environ | {
            "PATH": os.pathsep.join(programs),
            "OFPIPE_REQUIRE_GPU": "1",
            "OFPIPE_REQUIRE_CORE": "1",
        }

    def run(
        self,
        name: str,
        packages: list[str],
        seconds: float,
        *arguments: object,
        imports: Sequence[str] = (),
    ) -> bool:
        """Runs Python. `imports` are the folders of this tree whose modules the step needs."""
        print(f"\n== {name}", flush=True)
        began = time.monotonic()
        seconds = min(self._patience * seconds, self._deadline - began)
        if missing := [package for package in packages if not is_installed(package)]:
            self.missing.update(wheels := [WHEELS.get(package, package) for package in missing])
            result = f"NOT RUN for want of {', '.join(wheels)}"
        elif seconds < 5:
            result = "NOT RUN for want of time"
        else:
            result = self._result_of([sys.executable, *map(str, arguments)], seconds, imports)
        print(f"{result} ({time.monotonic() - began:.0f} s)", flush=True)
        self.results[name] = result
        return result == "ok"

    def _result_of(self, command: list[str], seconds: float, imports: Sequence[str]) -> str:
        paths = filter(None, map(str, [*self._paths, *(ROOT / folder for folder in imports)]))
        environment = self._environment | {"PYTHONPATH": os.pathsep.join(paths)}
        options = {"cwd": self._folder, "env": environment, "start_new_session": True}
        with subprocess.Popen(command, **options) as step:
            try:
                status = step.wait(seconds)
                return f"FAILED with status {status}" if status else "ok"
            except subprocess.TimeoutExpired:
                return f"FAILED: still running after {seconds:.0f} s"
            finally:
                # Its children too, or they would take the next step's cores and GPU.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(step.pid, signal.SIGKILL)


def provide_ofpipe(steps: Steps, folder: Path) -> None:
    """Unless it is installed: built from this tree, or failing that its Python alone."""
    if is_installed("ofpipe"):
        return
    options = ["--quiet", "--no-index", "--no-build-isolation", "--no-deps", "--wheel-dir", folder]
    packages = ["pip", "scikit_build_core", "nanobind"]
    if steps.run("build the native core", packages, 240, "-m", "pip", "wheel", *options, ROOT):
        zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    else:
        shutil.copytree(ROOT / "ofpipe", folder / "ofpipe")


def add_wheels(steps: Steps, wheels: Path, folder: Path) -> None:
    """Installs the wheels for this run alone."""
    options = ["--quiet", "--no-index", "--no-deps", "--target", folder, *wheels.glob("*.whl")]
    steps.run("install the wheels", ["pip"], 90, "-m", "pip", "install", *options)
    sys.path.append(str(folder))


def run_all(steps: Steps, photos: Path, device: str, with_dali: bool) -> None:
    with_kernels = [*CORE_PACKAGES, "cuda.bindings"]
    for_tests = [*with_kernels, "torchvision", "timm", "pytest", "pytest_timeout"]
    tests = [ROOT / "tools/gpu/marked_tests.py", device]
    pixels = [ROOT / "tools/cuda_on_host.py", photos, "--device", device]
    steps.run("cuda: pixels", with_kernels, 90, *pixels)
    steps.run("tests", for_tests, 200, *tests, "not dali")
    for group, seconds in ("cuda", 150), ("cores", 60):
        targets = [ROOT / "tools/gpu/targets.py", group, photos, device]
        packages = [*with_kernels, "torchvision"]
        steps.run(f"{group}: targets", packages, seconds, *targets, imports=["benchmarks"])
    benchmark = [ROOT / "benchmarks/gpu.py", photos, "--device", device]
    steps.run("benchmark", [*CORE_PACKAGES, "torchvision"], 120, *benchmark)
    if not with_dali:
        return
    steps.run("DALI: tests", [*for_tests, DALI], 90, *tests, "dali")
    for name, seconds in DALI_CHECKS.items():
        check = [ROOT / "tools/gpu/checklist.py", name, photos, device]
        steps.run(
            f"DALI: {name}",
            [*CORE_PACKAGES, DALI],
            seconds,
            *check,
            imports=["benchmarks", "tests"],
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="?", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--wheels", type=Path, help="a folder of the wheels that are missing")
    parser.add_argument("--without-dali", action="store_true", help="leave out DALI's checks")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        steps = Steps(Path(scratch), is_rehearsal=args.device == "cpu")
        photos = (args.photos or Path(scratch, "photos")).resolve()
        if args.wheels:
            add_wheels(steps, args.wheels.resolve(), Path(scratch))
        if all(map(is_installed, CORE_PACKAGES)):  # else no step can run
            provide_ofpipe(steps, Path(scratch))
        if not args.photos:
            steps.run("make photos", ["PIL"], 30, ROOT / "examples/make_photos.py", photos)
        run_all(steps, photos, args.device, not args.without_dali)
    print("\n== summary")
    for name, result in steps.results.items():
        print(f"{name}: {result}")
    if args.device == "cpu":
        print("This was a rehearsal: nothing has run on a GPU.")
    if steps.missing:
        version = "{}.{}".format(*sys.version_info)
        print(
            "\nWheels are missing. Fetch them where there is a network, and pass --wheels wheels:\n"
            f"    pip download --only-binary :all: --python-version {version} --dest wheels",
            *sorted(steps.missing),
        )
    return set(steps.results.values()) != {"ok"}


if __name__ == "__main__":
    sys.exit(main())
