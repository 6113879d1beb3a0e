"""Times ofpipe.ops beside tensorflow-cpu, forward and backward, and measures their memory.

python benchmarks/ops.py [--tensorflow-python PYTHON]

Each library runs in a process of its own, and they take turns. Memory is read from Linux's /proc.
"""

import argparse
import ctypes
import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import spread

Run = Callable[[], list[Any]]


@dataclass(frozen=True)
class Case:
    image: tuple[int, int, int, int]
    output: tuple[int, int, int, int]
    patches: tuple[int, int, str] | None = None  # size, stride and padding; None: crop_and_resize


CASES = {
    "512 boxes to 14x14 from 8x64x64x256": Case((8, 64, 64, 256), (512, 14, 14, 256)),
    "64 boxes to 224x224 from 8x512x512x3": Case((8, 512, 512, 3), (64, 224, 224, 3)),
    "16x16 patches, stride 16, from 64x224x224x3": Case(
        (64, 224, 224, 3), (64, 14, 14, 768), (16, 16, "VALID")
    ),
    "3x3 SAME patches from 8x56x56x64": Case((8, 56, 56, 64), (8, 56, 56, 576), (3, 1, "SAME")),
}


def inputs_of(case: Case) -> list[np.ndarray]:
    """Returns the image, the output's gradient, boxes and their images, alike in each process."""
    rng = np.random.default_rng(0)
    count = case.output[0]
    return [
        rng.random(case.image, np.float32),
        rng.random(case.output, np.float32) - 0.5,
        np.sort(rng.random((count, 2, 2), np.float32), axis=1).reshape(count, 4),
        rng.integers(case.image[0], size=count, dtype=np.int32),
    ]


def ofpipe_runs(case: Case) -> dict[str, Run]:
    import torch

    from ofpipe import ops

    image, gradient, boxes, indices = map(torch.from_numpy, inputs_of(case))

    def forward(image: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        if case.patches:
            size, stride, padding = case.patches
            return ops.extract_image_patches(image, size, stride, 1, padding)
        return ops.crop_and_resize(image, boxes, indices, case.output[1:3])

    def backward(count: int) -> Run:
        leaves = [x.detach().requires_grad_(i < count) for i, x in enumerate([image, boxes])]
        output = forward(*leaves)
        return lambda: torch.autograd.grad(output, leaves[:count], gradient, retain_graph=True)

    runs = {"forward": lambda: [forward(image, boxes)], "backward": backward(1)}
    return runs if case.patches else runs | {"backward, also to boxes": backward(2)}


def tensorflow_runs(case: Case) -> dict[str, Run]:
    """Returns the passes as graphs, since a tape would always find both gradients."""
    import tensorflow as tf

    tensors = [tf.constant(array) for array in inputs_of(case)]

    def forward(image: Any, gradient: Any, boxes: Any, indices: Any) -> list[Any]:
        if case.patches:
            size, stride, padding = case.patches
            steps = ([1, step, step, 1] for step in (size, stride, 1))
            return [tf.image.extract_patches(image, *steps, padding)]
        return [tf.image.crop_and_resize(image, boxes, indices, case.output[1:3])]

    def backward(count: int) -> Callable[..., list[Any]]:
        return lambda image, gradient, boxes, indices: tf.gradients(
            forward(image, gradient, boxes, indices), [image, boxes][:count], [gradient]
        )

    def as_graph(function: Callable[..., list[Any]]) -> Run:
        graph = tf.function(function, autograph=False).get_concrete_function(*tensors)
        return lambda: graph(*tensors)

    runs = {"forward": as_graph(forward), "backward": as_graph(backward(1))}
    return runs if case.patches else runs | {"backward, also to boxes": as_graph(backward(2))}


def resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def peak_extra_bytes(run: Run) -> int:
    """Returns how far one call raises the resident memory, its results included."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call would hide in memory that was freed earlier
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = resident_bytes("VmRSS")
    run()
    return resident_bytes("VmHWM") - before


def seconds_per_call(run: Run, seconds: float) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or not calls:
        run()
        calls += 1
    return elapsed / calls


def fingerprints(run: Run) -> list[list[float]]:
    """Returns evenly spread values of each result."""
    flat = [np.asarray(result).ravel() for result in run()]
    return [values[:: values.size // 1000 | 1].tolist() for values in flat]


def serve(library: str, threads: int) -> None:
    """Answers each line of JSON on stdin with one on stdout."""
    if library == "ofpipe":
        import torch

        torch.set_num_threads(threads)
        runs_of, version = ofpipe_runs, f"torch {torch.__version__}"
    else:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        runs_of, version = tensorflow_runs, f"TensorFlow {tf.__version__}"
    runs: dict[str, Run] = {}

    def prepare(case: str) -> list[str]:
        runs.clear()
        runs.update(runs_of(CASES[case]))
        return list(runs)

    answers: dict[str, Callable[..., Any]] = {
        "version": lambda: version,
        "prepare": prepare,
        "results": lambda name: fingerprints(runs[name]),
        "memory": lambda name: peak_extra_bytes(runs[name]),
        "time": lambda name, seconds: seconds_per_call(runs[name], seconds),
    }
    for line in sys.stdin:
        question, *details = json.loads(line)
        print(json.dumps(answers[question](*details)), flush=True)


class Library:
    def __init__(self, name: str, python: str, threads: int) -> None:
        self.failure = f"{name} does not run in {python}"
        self.process = subprocess.Popen(
            [python, __file__, "--serve", name, "--threads", str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ},
        )

    def ask(self, *question: Any) -> Any:
        print(json.dumps(question), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.failure}; see above, and the option --tensorflow-python")
        time.sleep(0.03)  # its threads spin for a moment before they sleep
        return json.loads(answer)


def measure(libraries: list[Library], case: str, name: str, rounds: int, seconds: float) -> str:
    """Returns a row of the table. The first call warms up, and shows that both compute the same."""
    for ours, theirs in zip(*(library.ask("results", name) for library in libraries), strict=True):
        # Not all values, since TensorFlow's threads lose updates where boxes overlap.
        if np.isclose(ours, theirs, atol=1e-3 * np.abs(theirs).max()).mean() < 0.98:
            sys.exit(f"the libraries' results differ: {case}, {name}")
    memory = libraries[0].ask("memory", name) / (4 * math.prod(CASES[case].output))
    turns = [[library.ask("time", name, seconds) for library in libraries] for _ in range(rounds)]
    milliseconds = [spread([1e3 * x for x in times], ".1f") for times in zip(*turns, strict=True)]
    speedup = spread([theirs / ours for ours, theirs in turns], ".2f")
    return f"| {' | '.join([case, name, *milliseconds, speedup])} | {memory:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tensorflow-python", default=sys.executable, help="a Python that has tensorflow-cpu"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each library and round")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve, options.threads)

    pythons = {"ofpipe": sys.executable, "tensorflow": options.tensorflow_python}
    libraries = [Library(name, python, options.threads) for name, python in pythons.items()]
    print(
        *(library.ask("version") for library in libraries), f"{options.threads} threads", sep=", "
    )
    print("\n| Case | Pass | ofpipe, ms | TensorFlow, ms | Speed-up | Peak extra memory / output |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        passes, _ = (library.ask("prepare", case) for library in libraries)
        for name in passes:
            print(measure(libraries, case, name, options.rounds, options.seconds), flush=True)
    for library in libraries:
        library.process.communicate()


if __name__ == "__main__":
    main()
