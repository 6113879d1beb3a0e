"""Whether DALI survives decoding windows here. A crash cannot be caught, so a child finds out.

nvImageCodec 0.9 has been reported to crash on the first batch of windows on H100 and B200.
"""

import json
import subprocess
import sys
from dataclasses import asdict
from functools import cache

import numpy as np

from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.trial_image import HEIGHT, WIDTH, trial_image
from ofpipe._plan.crops import window_crops

_MOST_SECONDS = 120
_BATCH_SIZE = 64  # enough for each of nvJPEG's engines to get some
_CHILD = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.path[:], device_id, options = json.loads(sys.argv[1])
from ofpipe._backends.dali_probe import decode_windows
decode_windows(device_id, options)
"""


@cache
def window_fault(device_id: int | None, options: DaliOptions) -> str | None:
    """What went wrong, or None. Without a device it tries DALI's CPU operators."""
    arguments = json.dumps([list(map(str, sys.path)), device_id, asdict(options)], default=float)
    try:
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it took over {_MOST_SECONDS} seconds"
    if child.returncode < 0:
        return f"it died of signal {-child.returncode}"
    return f"it failed: {' '.join(child.stderr.split())[-200:]}" if child.returncode else None


def decode_windows(device_id: int | None, options: dict[str, object]) -> None:
    from ofpipe._backends.dali_graph import Graph

    settings = DaliOptions(**options)  # type: ignore[arg-type]
    graph = Graph(PixelFormat(), None, settings, on_gpu=device_id is not None)
    steps = np.arange(_BATCH_SIZE, dtype=np.int32)
    windows = np.stack([steps, steps // 2, WIDTH - 2 * steps, HEIGHT - steps], axis=1)
    inputs = graph.inputs([trial_image()] * _BATCH_SIZE, window_crops(windows))
    pipeline = graph.define(_BATCH_SIZE, 2, device_id)
    for _ in range(2):
        pipeline.run(**inputs)
