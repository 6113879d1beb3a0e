"""The CUDA back end: baseline JPEG from its seek points, with our own kernels.

The host reads, checks and packs. The kernels of ofpipe/_core/cuda/device do all else, to the bytes
of the native back end.
"""

import os
import threading
import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._backends.cuda_trial import agrees_with_native
from ofpipe._backends.device_output import DeviceOutput
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.interface import Backend, Resources, UnavailableError
from ofpipe._backends.native import core_format, core_programs, core_resampling, required_engine
from ofpipe._backends.output import Output
from ofpipe._backends.staging import Staging
from ofpipe._base import checks
from ofpipe._base.errors import shortened
from ofpipe._base.threads import PerProcess, exit_flag
from ofpipe._sources.samples import DONE, OPEN, Samples

# For tests: with device="cpu", the kernels run on the host, in blocks of this many threads.
ON_HOST = "OFPIPE_CUDA_ON_HOST"
_INSTALL = (
    "torch brings it from 2.10 on; else install cuda-bindings of torch's major version of CUDA "
    "(ofpipe's extra cuda12 or cuda13)"
)


class Launcher(Protocol):
    def run(self, launches: "Sequence[_core.native.Launch]", batch: NDArray[np.uint64]) -> None:
        """In order, on the Batch of _core/cuda/device/jobs.h. Returns when they have ended."""


class HostLauncher:
    def __init__(self, block_size: int) -> None:
        self._block_size = checks.integer(ON_HOST, block_size, 1, 1024)

    def run(self, launches: "Sequence[_core.native.Launch]", batch: NDArray[np.uint64]) -> None:
        for launch in launches:
            _core.native.run_on_host(launch, batch, self._block_size)


class CudaBackend(Backend):
    merit = "it decodes on the GPU"
    needs_seek_points = reads_files = augments = True

    def __init__(self, resources: Resources) -> None:
        self._engine, self._device = required_engine(resources), torch.device(resources.device)
        self._per_thread = PerProcess(threading.local)
        self._on_host: HostLauncher | None = None
        if self._device.type == "cpu":
            if not os.environ.get(ON_HOST):
                raise UnavailableError("it needs a GPU, so pass device='cuda'")
            self._on_host = HostLauncher(int(os.environ[ON_HOST]))
            self.detail = " (its kernels run on the host, which is slow)"
        elif torch.version.cuda is None:
            raise UnavailableError("it needs an NVIDIA GPU")
        try:
            is_right = agrees_with_native(self, resources)
        except ImportError as error:
            raise UnavailableError(f"cuda.bindings is missing ({error}): {_INSTALL}") from error
        except RuntimeError as error:
            raise UnavailableError(shortened(str(error))) from error
        if not is_right:
            raise UnavailableError(
                "it decodes a built-in image otherwise than the CPU, so this driver, compiler or "
                "GPU cannot be trusted with it; use backend='native'"
            )

    def objection(
        self, pixel_format: PixelFormat, resampling: Resampling, python_steps: Sequence[str]
    ) -> str:
        if not python_steps:
            return ""
        return f"the cuda back end has no kernel for {', '.join(python_steps)}"

    def decode(self, samples: Samples, outputs: Sequence[Output]) -> None:
        on_device = [output for output in outputs if isinstance(output, DeviceOutput)]
        wanted = (samples.status == OPEN) & (samples.seek_points[:, 2] > 0)
        if not outputs or len(on_device) < len(outputs) or not wanted.any():
            return
        staging, staged = self._staging(), list[NDArray[np.uint8]]()

        def take(size: int) -> NDArray[np.uint8]:
            staged.append(staging.take(size))
            return staged[0]

        targets = list(map(_target_of, on_device))
        packed = self._engine.get().pack(
            samples.table, samples.buffers, samples.files, targets, take, exit_flag
        )
        began = time.perf_counter()
        if packed.launches:
            # The CPU has the last word on a scan that the kernels could not follow.
            faults = self._run(packed, staged[0], len(samples), len(outputs))
            samples.status[faults] = OPEN
            for output in on_device:
                output.note_written(samples.row[wanted & (samples.status == DONE)])
        samples.seconds["read"] += packed.read_seconds
        samples.seconds["decode"] += packed.pack_seconds + time.perf_counter() - began

    def _staging(self) -> Staging:
        """This thread's, whose last upload has ended."""
        own = self._per_thread.get()
        if not hasattr(own, "staging"):
            own.staging = Staging(pinned=self._on_host is None)
        staging: Staging = own.staging
        staging.reuse()
        return staging

    def _run(
        self, packed: "_core.native.Packed", staged: NDArray[np.uint8], samples: int, outputs: int
    ) -> NDArray[np.bool_]:
        """Gives the samples with a fault."""
        upload = torch.from_numpy(staged[: packed.size])
        buffers = [
            self._memory(packed.size).copy_(upload, non_blocking=True),
            self._memory(packed.coefficient_bytes).zero_(),
            self._memory(packed.work_bytes),
            faults := torch.zeros(samples, dtype=torch.int32, device=self._device),
        ]
        batch = np.array([*(buffer.data_ptr() for buffer in buffers), samples, outputs], np.uint64)
        self._launcher().run(packed.launches, batch)
        return np.asarray(faults.cpu().numpy() != 0)

    def _memory(self, size: int) -> torch.Tensor:
        """In few sizes, or torch would reserve a new block for each batch that sets a record.

        On the host the size is exact, so that the sanitizers see every overrun.
        """
        step = 1 if self._on_host else 1 << max(size.bit_length() - 2, 0)
        return torch.empty(-(-size // step) * step, dtype=torch.uint8, device=self._device)[:size]

    def _launcher(self) -> Launcher:
        if self._on_host:
            return self._on_host
        from ofpipe._backends.cuda_driver import device_launcher  # imports cuda.bindings

        return device_launcher(self._device.index)


def _target_of(output: DeviceOutput) -> "_core.native.DeviceTarget":
    blocks = map(output.on_device, range(len(output.blocks)))
    spans = np.array([(block.data_ptr(), block.numel()) for block in blocks], np.int64)
    settings = core_resampling(output.resampling), core_format(output.format)
    return _core.native.DeviceTarget(
        output.crops, output.places, spans, *settings, core_programs(output)
    )
