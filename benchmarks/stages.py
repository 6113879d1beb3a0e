"""Measures the native core's time per stage, on one core."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ofpipe._image_loader.views import View, geometry_of

ROOT = Path(__file__).resolve().parent.parent


def print_stages(files: Sequence[str]) -> None:
    build = ROOT / "build/stages"
    for command in (
        ["cmake", "-S", ROOT / "tools", "-B", build, "-DCMAKE_BUILD_TYPE=Release"],
        ["cmake", "--build", build, "--target", "stages", "--parallel", "2"],
    ):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    sizes = np.array([Image.open(file).size for file in files], np.int32)
    crops = geometry_of(View(), train=True)(np.arange(len(files)), sizes)
    with tempfile.NamedTemporaryFile() as plan:
        crops.tofile(plan.name)
        subprocess.run([build / "stages", plan.name, *files], check=True)
