"""Times each step on a 224 x 224 image: ours, torchvision's on Pillow, and OpenCV's nearest.

OpenCV's pixels are not Pillow's. Our time includes a copy of the image in and another out.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision.transforms import InterpolationMode, v2

from ofpipe import _core, augment
from ofpipe._augment.translation import read
from ofpipe._plan.program_builder import ProgramBuilder

SIDE = 224
TABLE = np.arange(256, dtype=np.uint8)[::-1].copy()
SMOOTH = np.float32([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
FLAGS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}


def _gray(image: Any) -> Any:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _stretched(image: Any) -> Any:
    return cv2.merge([cv2.normalize(p, None, 0, 255, cv2.NORM_MINMAX) for p in cv2.split(image)])


def _pillow_blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(1.5))


def steps() -> dict[str, tuple[Any, Callable[[Any], Any]]]:
    found: dict[str, tuple[Any, Callable[[Any], Any]]] = {
        "a look-up table": (v2.RandomSolarize(128, 1), lambda x: cv2.LUT(x, TABLE)),
        "contrast": (
            v2.ColorJitter(contrast=(1.3, 1.3)),
            lambda x: (cv2.mean(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)), cv2.LUT(x, TABLE)),
        ),
        "autocontrast": (v2.RandomAutocontrast(1), _stretched),
        "equalize": (
            v2.RandomEqualize(1),
            lambda x: cv2.merge(list(map(cv2.equalizeHist, cv2.split(x)))),
        ),
        "gray": (v2.Grayscale(3), _gray),
        "saturation": (
            v2.ColorJitter(saturation=(1.3, 1.3)),
            lambda x: cv2.addWeighted(x, 1.3, _gray(x), -0.3, 0),
        ),
        "hue": (
            v2.ColorJitter(hue=(0.1, 0.1)),
            lambda x: cv2.cvtColor(cv2.cvtColor(x, cv2.COLOR_RGB2HSV), cv2.COLOR_HSV2RGB),
        ),
        "sharpness": (
            v2.RandomAdjustSharpness(1.5, 1),
            lambda x: cv2.addWeighted(x, 1.5, cv2.filter2D(x, -1, SMOOTH), -0.5, 0),
        ),
        "torchvision's blur, 9 taps": (
            v2.GaussianBlur(9, 1.5),
            lambda x: cv2.GaussianBlur(x, (9, 9), 1.5),
        ),
        "Pillow's blur, radius 1.5": (
            augment.PillowBlur(1.5),
            lambda x: cv2.GaussianBlur(x, (0, 0), 1.5),
        ),
    }
    turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), 25, 1)
    for name, flags in FLAGS.items():
        found[f"rotation, {name}"] = (
            v2.RandomRotation((25, 25), InterpolationMode(name)),
            partial(cv2.warpAffine, M=turn, dsize=(SIDE, SIDE), flags=flags),
        )
    for axis, shear, matrix in (
        ("x", (15, 15), [[1, 0.27, -30], [0, 1, 0]]),
        ("y", (0, 0, 15, 15), [[1, 0, 0], [0.27, 1, -30]]),
    ):
        found[f"shear along {axis}, bicubic"] = (
            v2.RandomAffine(0, shear=shear, interpolation=InterpolationMode.BICUBIC),
            partial(
                cv2.warpAffine, M=np.float32(matrix), dsize=(SIDE, SIDE), flags=FLAGS["bicubic"]
            ),
        )
    return found


def _microseconds(work: Callable[[Any], Any], images: list[Any]) -> float:
    start = time.thread_time()
    for image in images:
        work(image)
    return (time.thread_time() - start) / len(images) * 1e6


def print_steps(files: list[str], rounds: int) -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    images = [Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file in files]
    arrays = [np.array(image) for image in images]
    planes = [array.transpose(2, 0, 1).copy() for array in arrays]
    out, engine = np.empty_like(planes[0]), _core.native.Engine(0, _core.kernel_level())
    print(f"| Microseconds | ofpipe, {_core.kernel_level()} | Pillow | OpenCV |\n|---|---|---|---|")
    for name, (step, opencv) in steps().items():
        read(step)._draw(builder := ProgramBuilder(0, np.arange(1), (SIDE, SIDE)))
        ours = partial(engine.apply, operations=builder.programs().operations, out=out)
        pillow = _pillow_blur if isinstance(step, augment.PillowBlur) else step
        work = (ours, planes), (pillow, images), (opencv, arrays)
        times = [[_microseconds(*each) for each in work] for _ in range(rounds)]
        medians = [f"{statistics.median(column):,.0f}" for column in zip(*times, strict=True)]
        print(f"| {name} | {' | '.join(medians)} |", flush=True)
