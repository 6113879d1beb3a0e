"""Tries DALI on windows of a built-in image: in a child for crashes, and then for its pixels.

nvImageCodec 0.9 has been reported to crash on the first batch of windows on H100 and B200.
"""

import io
import json
import subprocess
import sys
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.trial_image import HEIGHT, WIDTH, trial_image
from ofpipe._plan.crops import window_crops

TRIAL_SIZE = 64  # enough for each of nvJPEG's engines to get some
_STEPS = np.arange(TRIAL_SIZE, dtype=np.int32)
_WINDOWS = np.stack([_STEPS, _STEPS // 2, WIDTH - 2 * _STEPS, HEIGHT - _STEPS], axis=1)
# Without subsampling, decoders differ only in their rounding, whether or not they smooth chroma.
_SUBSAMPLING, _MOST_MEAN_DIFFERENCE = "4:4:4", 2
_MOST_SECONDS = 120
_CHILD = """
import ctypes, json, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.path[:], nvjpeg, *arguments = json.loads(sys.argv[1])
if nvjpeg:
    ctypes.CDLL(nvjpeg)
from ofpipe._backends.dali.trial import decode_in_child
decode_in_child(*arguments)
"""


def trial_inputs(graph: Any, subsampling: str = _SUBSAMPLING) -> dict[str, Any]:
    """Returns the graph's inputs for a batch of windows of the built-in image."""
    return dict(graph.inputs([trial_image(subsampling)] * TRIAL_SIZE, window_crops(_WINDOWS)))


def mismatch_of(pixels: NDArray[np.uint8]) -> str:
    """Says how the trial's windows, laid end to end, differ from Pillow's, or "" if they agree."""
    whole = np.asarray(Image.open(io.BytesIO(trial_image(_SUBSAMPLING))), np.int16)
    windows = [whole[y : y + height, x : x + width].ravel() for x, y, width, height in _WINDOWS]
    ends = np.cumsum([len(window) for window in windows])
    if len(pixels) != ends[-1]:
        return "its windows have other sizes"
    pairs = zip(np.split(pixels, ends[:-1]), windows, strict=True)
    worst = max(np.abs(actual - expected).mean() for actual, expected in pairs)
    return f"a window is {worst:.0f} levels off on average" if worst > _MOST_MEAN_DIFFERENCE else ""


@cache
def crash_of(device_id: int | None, options: DaliOptions, decodes_windows: bool) -> str:
    """Says what went wrong in a child that has this process's nvJPEG, if anything did.

    Without a device it tries DALI's CPU operators.
    """
    from ofpipe._backends.dali.graph import nvjpeg_path

    arguments = list(map(str, sys.path)), nvjpeg_path(), device_id, asdict(options), decodes_windows
    try:
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, json.dumps(arguments, default=float)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MOST_SECONDS,
        )
    except OSError as error:
        return f"its process did not start: {error}"
    except subprocess.TimeoutExpired:
        return f"it took over {_MOST_SECONDS} seconds"
    if child.returncode < 0:
        return f"it died of signal {-child.returncode}"
    return f"it failed: {' '.join(child.stderr.split())[-200:]}" if child.returncode else ""


def decode_in_child(device_id: int | None, options: dict[str, Any], decodes_windows: bool) -> None:
    from ofpipe._backends.dali.graph import Graph

    on_gpu = device_id is not None
    graph = Graph(PixelFormat(), None, DaliOptions(**options), on_gpu, decodes_windows)
    pipeline = graph.define(TRIAL_SIZE, 2, device_id)
    for subsampling in "4:2:0", _SUBSAMPLING:
        pipeline.run(**trial_inputs(graph, subsampling))
