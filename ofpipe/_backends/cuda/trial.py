"""Compares a back end with the native one on a built-in image, through every kind of operation."""

import numpy as np
import torch

from ofpipe import _core
from ofpipe._backends.device_output import DeviceOutput
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import AS_STORED
from ofpipe._backends.interface import Backend, Resources
from ofpipe._backends.native import NativeBackend
from ofpipe._backends.output import Output
from ofpipe._backends.trial_image import HEIGHT, WIDTH, trial_image
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.memory import BufferPool
from ofpipe._plan.crops import window_crops
from ofpipe._plan.programs import ARGUMENTS, OperationKind, Programs, set_rounding
from ofpipe._sources.samples import DONE, SampleTable

_SIZE = 40, 56
_FORMAT = PixelFormat(dtype="float32").normalized([0.4, 0.5, 0.6], [0.2, 0.3, 0.7])
_OPERATIONS: list[list[float]] = [
    *([kind, 1.3] for kind in OperationKind if kind <= OperationKind.EQUALIZE),
    [OperationKind.GAUSSIAN_BLUR, 1.3, 3, 4],
    [OperationKind.BOX_BLUR, 1.3],
    [OperationKind.FLIP, 1],
    *(
        [OperationKind.WARP, 0.9, 0.3, -2.1, -0.2, 1.1, 3.3, method, 0x406080]
        for method in range(3)
    ),
    [OperationKind.REFRAME, -3, 2, *_SIZE[::-1], 2],
]
_COUNT = len(_OPERATIONS) + 1  # each image gets one operation, and the last none


def agrees_with_native(backend: Backend, resources: Resources) -> bool:
    arguments = (0, _COUNT), _SIZE, _FORMAT, Resampling("bicubic"), BufferPool(0)
    actual = _decoded(backend, resources, DeviceOutput(resources.device, *arguments))
    expected = _decoded(NativeBackend(resources), resources, Output(*arguments))
    return actual is not None and expected is not None and torch.equal(actual, expected)


def _decoded(backend: Backend, resources: Resources, output: Output) -> torch.Tensor | None:
    """Returns the trial's images as the back end makes them, or None if it leaves one out."""
    assert resources.engine
    rows = np.arange(_COUNT)
    samples = SampleTable(rows)
    samples.row[:] = rows
    samples.set_image(rows, EncodedImage(trial_image()))
    search = _core.native.SeekPointSearch(64, WIDTH * HEIGHT)
    resources.engine.get().find_seek_points(samples.table, samples.buffers, search, False)
    windows = np.stack([rows, 2 * rows, WIDTH - 3 * rows, HEIGHT - 5 * rows], axis=1)
    output.set_crops(rows, window_crops(windows.astype(np.int32), _SIZE))
    operations = np.array([[*each, *[0] * (1 + ARGUMENTS - len(each))] for each in _OPERATIONS])
    bounds = np.stack([rows, rows + 1, rows + 1], axis=1).clip(max=len(operations))
    output.programs = Programs(set_rounding(operations), bounds)
    backend.decode(samples, [output], AS_STORED)
    return output.dense().cpu() if samples.all_are(DONE) else None
