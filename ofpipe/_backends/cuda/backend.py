"""Decodes baseline JPEG on a GPU from its seek points, with our own kernels.

The host reads, checks and packs. The kernels of ofpipe/_core/cuda/device do all else, to the bytes
of the native back end.
"""

import os
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._backends.cuda.pinned_buffer import PinnedBuffer
from ofpipe._backends.cuda.trial import agrees_with_native
from ofpipe._backends.device_output import DeviceOutput
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._backends.interface import (
    Backend,
    BackendError,
    FailedTrialError,
    Resources,
    UnavailableError,
)
from ofpipe._backends.native import NativeBackend, core_format, core_programs, core_resampling
from ofpipe._backends.output import Output
from ofpipe._base import checks
from ofpipe._base.errors import shortened
from ofpipe._base.threads import PerProcess, exit_flag
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers
from ofpipe._sources.samples import DONE, OPEN, SampleTable

# For tests: with device="cpu", the kernels run on the host, in blocks of this many threads.
ON_HOST = "OFPIPE_CUDA_ON_HOST"
_INSTALL = (
    "torch brings it from 2.10 on; else install cuda-bindings of torch's major version of CUDA "
    "(ofpipe's extra cuda12 or cuda13)"
)
# The windows and outputs of one launch have this many pixels: about 300 ImageNet photos, which fill
# a large GPU. Their intermediate results take about 10 bytes a pixel.
_LAUNCH_PIXELS = 40_000_000
# Larger groups cost less time in Python, and more memory. Each step adds 115 MB to a group.
_MOST_GROUP_SCALE, _MEMORY_PER_SCALE = 5, 15 << 30


class HostLauncher:
    """Has the methods of DeviceLauncher, and runs the kernels' host build."""

    def __init__(self, block_size: int) -> None:
        self._block_size = checks.integer(ON_HOST, block_size, 1, 1024)

    def run(self, launches: "Sequence[_core.native.Launch]", batch: NDArray[np.uint64]) -> None:
        for launch in launches:
            _core.native.run_on_host(launch, batch, self._block_size)

    def wait(self) -> None:
        pass


class CudaBackend(Backend):
    merit = "it decodes on the GPU"
    needs_seek_points = reads_files = augments = decodes_on_device = True
    group_scale = _MOST_GROUP_SCALE

    @classmethod
    def require_installed(cls) -> None:
        NativeBackend.require_installed()
        if os.environ.get(ON_HOST):
            return
        if torch.version.cuda is None:
            raise UnavailableError("the cuda back end needs an NVIDIA GPU, and a torch for CUDA")
        try:
            import cuda.bindings  # noqa: F401
        except ImportError as error:
            raise UnavailableError(f"cuda.bindings is missing ({error}): {_INSTALL}") from error

    def __init__(self, resources: Resources) -> None:
        assert resources.engine
        self._engine, self._device = resources.engine, torch.device(resources.device)
        self._pinned = PerProcess(partial(PinnedBuffer, pinned=self._device.type != "cpu"))
        self._on_host: HostLauncher | None = None
        if self._device.type == "cpu":
            if not os.environ.get(ON_HOST):
                raise UnavailableError("it needs a GPU, so pass device='cuda'")
            self._on_host = HostLauncher(int(os.environ[ON_HOST]))
            self.detail = " (its kernels run on the host, which is slow)"
        try:
            if not self._on_host:
                memory = torch.cuda.get_device_properties(self._device).total_memory
                self.group_scale = min(max(memory // _MEMORY_PER_SCALE, 1), _MOST_GROUP_SCALE)
            with resources.side_stream():
                is_right = agrees_with_native(self, resources)
        except torch.OutOfMemoryError:  # a RuntimeError, but no lasting fault
            raise
        except (ImportError, OSError, RuntimeError) as error:
            raise FailedTrialError(f"its kernels do not start: {shortened(str(error))}") from error
        if not is_right:
            raise FailedTrialError(
                "it decodes a built-in image otherwise than the CPU, so this driver, compiler or "
                "GPU cannot be trusted with it; use backend='native'"
            )

    def objection(
        self, pixel_format: PixelFormat, resampling: Resampling, python_steps: Sequence[str]
    ) -> str:
        if not python_steps:
            return ""
        return f"the cuda back end has no kernel for {', '.join(python_steps)}"

    def decode(self, samples: SampleTable, outputs: list[Output], to_rgb: RgbConversion) -> None:
        """Packs each share of the samples while the GPU works on the one before."""
        on_device = [output for output in outputs if isinstance(output, DeviceOutput)]
        wanted = (samples.status == OPEN) & (samples.seek_points[:, 2] > 0)
        if not outputs or len(on_device) < len(outputs) or not wanted.any():
            return
        targets, pinned = list(map(_device_target, on_device)), self._pinned.get()
        pinned.reuse()  # this thread has waited for its last upload
        shares = starmap(slice, pairwise(_launch_bounds(samples.row, outputs)))
        try:
            faults = [self._start(samples, rows, targets, pinned) for rows in shares]
        except BackendError:
            samples.status[wanted & (samples.status == DONE)] = OPEN  # they were only packed
            raise
        packed = time.perf_counter()
        self._launcher().wait()
        # The CPU has the last word on a scan that the kernels could not follow.
        samples.status[np.concatenate(faults).nonzero()] = OPEN
        written = samples.row[wanted & (samples.status == DONE)]
        for output in on_device:
            output.note_written(written)
        samples.seconds["decode"] += time.perf_counter() - packed

    def _start(
        self, samples: SampleTable, rows: slice, targets: list[Any], pinned: PinnedBuffer
    ) -> NDArray[np.int32]:
        """Packs and launches those rows. Returns their counts of faults, valid after a wait."""
        table = samples.table[rows]
        packed = self._engine.get().pack(
            table, samples.buffers, samples.files, targets, pinned.take, exit_flag
        )
        samples.seconds["read"] += packed.read_seconds
        samples.seconds["decode"] += packed.pack_seconds
        return self._run(packed, pinned.shorten_last(packed.size), len(table), len(targets))

    def _run(
        self, packed: "_core.native.Packed", staged: NDArray[np.uint8], samples: int, outputs: int
    ) -> NDArray[np.int32]:
        """Uploads a packed share and starts the kernels on it."""
        # These are freed on return. That is safe, since their next use follows on the same stream.
        buffers = [
            self._memory(packed.size).copy_(torch.from_numpy(staged), non_blocking=True),
            self._memory(packed.coefficient_bytes).zero_(),
            self._memory(packed.work_bytes),
            faults := torch.zeros(samples, dtype=torch.int32, device=self._device),
        ]
        batch = np.array([*(buffer.data_ptr() for buffer in buffers), samples, outputs], np.uint64)
        self._launcher().run(packed.launches, batch)
        return faults.to("cpu", non_blocking=True).numpy()

    def _memory(self, size: int) -> torch.Tensor:
        """Allocates in few sizes, or torch would reserve a new block for each largest batch.

        On the host the size is exact, so that the sanitizers see every overrun.
        """
        step = 1 if self._on_host else 1 << max(size.bit_length() - 2, 0)
        return torch.empty(-(-size // step) * step, dtype=torch.uint8, device=self._device)[:size]

    def _launcher(self) -> Any:
        if self._on_host:
            return self._on_host
        from ofpipe._backends.cuda.driver import device_launcher  # imports cuda.bindings

        return device_launcher(self._device.index)


def _launch_bounds(rows: Integers, outputs: Sequence[Output]) -> list[int]:
    """Cuts the samples into shares of about equal work, which bound the device's memory."""
    pixels = np.zeros(len(rows), np.int64)
    for output in outputs:
        crops = output.crops.take(rows, axis=0)
        for sides in plan.WINDOW_SIZE, plan.OUTPUT:
            pixels += np.multiply(*crops[:, sides].T, dtype=np.int64)
    ends = pixels.cumsum()
    count = -(-int(ends[-1]) // _LAUNCH_PIXELS)
    cuts = ends.searchsorted(np.arange(1, count) * ends[-1] // count, "right")
    return sorted({0, *cuts.tolist(), len(rows)})


def _device_target(output: DeviceOutput) -> "_core.native.DeviceTarget":
    blocks = map(output.on_device, range(len(output.blocks)))
    spans = np.array([(block.data_ptr(), block.numel()) for block in blocks], np.int64)
    settings = core_resampling(output.resampling), core_format(output.format)
    return _core.native.DeviceTarget(
        output.crops, output.locations, spans, *settings, core_programs(output)
    )
