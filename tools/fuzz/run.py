"""Builds and runs the fuzz targets.

    run.py quick              a seeded pass under ASan, UBSan and TSan, and a share of the tests
    run.py fuzz [TARGET...]   coverage-guided, --seconds each; needs clang, and atheris for Python's
    run.py aarch64            the same bytes there; needs g++-aarch64-linux-gnu and qemu-user

A fuzzer leaves a failing input in build/fuzz/found/. Once the fault is mended, move it to
tests/data/fuzz/TARGET/, where the quick pass and the tests replay it.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/fuzz"
NATIVE = [
    *["header", "scan", "seek_points", "progressive", "kernels", "features", "programs"],
    *["deferred", "png", "cuda"],
]
# What the bindings and ops/ must bear, less the tests that start other processes.
SANITIZED_TESTS = [
    *(f"tests/core/test_{name}.py" for name in ["reducing", "progressive", "png", "core_masks"]),
    *["tests/pipeline/test_pipeline.py", "tests/pipeline/test_fields.py"],
    *["tests/records/test_index.py", "tests/plan/test_windows.py", "tests/augment/test_mixing.py"],
    *["tests/nn/test_pixels.py", "tests/nn/test_recorded.py"],
    *["tests/ops/test_recorded.py", "tests/ops/test_crop_and_resize.py"],
    "tests/deferred/test_chains.py::test_any_chain[0-False]",
]
# These take their back end from a fixture, and run on the CUDA kernels too.
CUDA_TESTS = [
    "tests/backends/test_cuda.py",
    "tests/image_loader/test_loader_pixels.py",
    "tests/image_loader/test_skipping.py",
]
PYTHON = ["index_file", "records", "tfrecords", "markers"]
SANITIZED = "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -DOFPIPE_EXACT_SCRATCH"
# Some kernels randomize more address bits than the sanitizers of older compilers allow for.
FIXED_ADDRESSES = ["setarch", platform.machine(), "-R"] if shutil.which("setarch") else []


def build(name: str, flags: str, targets: list[str], *options: str) -> Path:
    folder = BUILD / name
    configure = ["-S", ROOT / "tools", "-B", folder, f"-DCMAKE_CXX_FLAGS={flags}", *options]
    for arguments in (
        configure,
        ["--build", folder, "-j", str(os.cpu_count()), "--target", *targets],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    return folder


def inputs(target: str) -> list[Path]:
    """Returns the project's own files with room for the target's choices, then past findings."""
    folder = BUILD / "seeds" / target
    folder.mkdir(parents=True, exist_ok=True)
    seeds = {path.name: path.read_bytes() for path in ROOT.glob("tests/data/odd/*.jpg")}
    if target in ("header", "progressive", "deferred"):
        seeds |= {path.name: path.read_bytes() for path in ROOT.glob("tests/data/scans/*.jpg")}
    if target == "png":  # several times over, since the seeds are few and the kinds are many
        files = [path.read_bytes() for path in sorted(ROOT.glob("tests/data/odd/*.png"))]
        seeds = {str(number): file for number, file in enumerate(4 * files)}
    if target == "features":  # the first message of each part
        paths = [
            *ROOT.glob("tests/data/oneflow/imagenet/*"),
            *ROOT.glob("tests/data/oneflow/[ku]*/*"),
        ]
        parts = {path.name: path.read_bytes() for path in paths}
        seeds = {
            name: part[8 : 8 + int.from_bytes(part[:8], "little")] for name, part in parts.items()
        }
    for name, seed in seeds.items():
        (folder / name).write_bytes(seed + bytes(44))
    return [*sorted(folder.iterdir()), *sorted(ROOT.glob(f"tests/data/fuzz/{target}/*"))]


def replay(launcher: list[str], folder: Path, target: str, mutations: int) -> str:
    command = [*launcher, folder / target, str(mutations), *inputs(target)]
    result = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(f"{folder.name}, {target}: {result}", end="", flush=True)
    return result


def run_tests(folder: Path) -> None:
    # Python is not built with ASan, so its runtime must come first, and see C++'s exceptions.
    libraries = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "LD_PRELOAD": ":".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONMALLOC": "malloc",  # or small buffers would lie in Python's arenas, unguarded
        "PYTHONPATH": str(ROOT / "tools/fuzz"),
        "OFPIPE_SANITIZED_BUILD": str(folder),
    }
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "sanitized_core", "--capture=sys"]
    command = [*FIXED_ADDRESSES, *pytest, "-k", "not dali and not compile", *SANITIZED_TESTS]
    subprocess.run(command, check=True, cwd=ROOT, env=environment)
    command = [*FIXED_ADDRESSES, *pytest, "-k", "cuda", "-m", "not gpu", *CUDA_TESTS]
    subprocess.run(command, check=True, cwd=ROOT, env=environment | {"OFPIPE_CUDA_ON_HOST": "1"})


def quick() -> None:
    import nanobind

    modules = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind.cmake_dir()}"]
    options = ["-DOFPIPE_WERROR=ON", "-DSKBUILD=ON", *modules]
    folder = build("sanitized", SANITIZED, [*NATIVE, "_native", "_ops"], *options)
    for target in NATIVE:
        replay(FIXED_ADDRESSES, folder, target, 100)
    run_tests(folder)
    folder = build("threads", "-O1 -g -fsanitize=thread", ["threads", "cuda"])
    subprocess.run([*FIXED_ADDRESSES, folder / "threads", *inputs("scan")], check=True)
    replay(["env", "OFPIPE_CUDA_ON_HOST=3", *FIXED_ADDRESSES], folder, "cuda", 4)


def aarch64() -> None:
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"]
    there = build("aarch64", "-O3 -static", NATIVE, *cross, "-DOFPIPE_WERROR=ON")
    here = build("plain", "-O3", NATIVE)
    for target in NATIVE:
        if replay(["qemu-aarch64"], there, target, 40) != replay([], here, target, 40):
            sys.exit(f"{target} differs on aarch64")


def fuzz(targets: list[str], seconds: int, jobs: int) -> None:
    options = ["-DCMAKE_CXX_COMPILER=clang++", "-DOFPIPE_LIBFUZZER=ON"]
    flags = f"{SANITIZED} -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp"
    folder = build("libfuzzer", flags, NATIVE, *options) if set(targets) & set(NATIVE) else BUILD

    def run(target: str) -> int:
        corpus, log = BUILD / "corpus" / target, BUILD / f"{target}.log"
        for path in corpus, BUILD / "found":
            path.mkdir(parents=True, exist_ok=True)
        command: list[object] = [sys.executable, ROOT / "tools/fuzz/parsers.py", target]
        if target in NATIVE:
            command = [*FIXED_ADDRESSES, folder / target]
            for path in inputs(target):
                shutil.copy(path, corpus)
        command += [corpus, f"-max_total_time={seconds}", "-max_len=12000", "-timeout=60"]
        command += [f"-artifact_prefix={BUILD}/found/{target}-"]
        with open(log, "w") as output:
            status = subprocess.run(
                list(map(str, command)), stdout=output, stderr=output
            ).returncode
        print(f"{target}: {log.read_text(errors='replace').splitlines()[-1]}", flush=True)
        return status

    with ThreadPoolExecutor(jobs) as pool:
        if any(list(pool.map(run, targets))):
            sys.exit(f"faults found: see the logs in {BUILD}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=["quick", "fuzz", "aarch64"])
    parser.add_argument("targets", nargs="*", default=NATIVE + PYTHON)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    if args.mode == "fuzz":
        fuzz(args.targets, args.seconds, args.jobs)
    else:
        {"quick": quick, "aarch64": aarch64}[args.mode]()
