"""Loads the kernels into torch's context, and launches them on its current stream."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from cuda.bindings import driver
from numpy.typing import NDArray

from ofpipe import _core
from ofpipe._backends.cuda.compiler import compiled
from ofpipe._backends.interface import BackendError
from ofpipe._backends.transfer import sleep_until_done


class DeviceLauncher:
    """Runs the kernels on one GPU."""

    def __init__(self, index: int) -> None:
        self._index = index
        major, minor = torch.cuda.get_device_capability(index)
        cubin = compiled(10 * major + minor).cubin
        _call(driver.cuInit, 0)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, index))
        with self._in_context():
            self._module = _call(driver.cuModuleLoadData, cubin)
        self._functions: dict[str, Any] = {}

    def run(self, launches: "Sequence[_core.native.Launch]", batch: NDArray[np.uint64]) -> None:
        """Starts the kernels in order, on the Batch of _core/cuda/device/jobs.h."""
        stream = torch.cuda.current_stream(self._index)
        arguments = np.array([batch.ctypes.data], np.uint64)
        with self._in_context():
            for launch in launches:
                grid, block = (launch.jobs, launch.slices, 1), (launch.threads, 1, 1)
                how = *grid, *block, 0, driver.CUstream(stream.cuda_stream)
                function = self._function(launch.kernel)
                _call(driver.cuLaunchKernel, function, *how, arguments.ctypes.data, 0)

    def wait(self) -> None:
        """Returns when all that this thread has started has ended."""
        sleep_until_done(torch.cuda.current_stream(self._index))

    def _function(self, name: str) -> Any:
        if name not in self._functions:
            self._functions[name] = _call(driver.cuModuleGetFunction, self._module, name.encode())
        return self._functions[name]

    @contextlib.contextmanager
    def _in_context(self) -> Iterator[None]:
        """Makes the device's context current, since a thread may have none or another device's."""
        _call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()


@cache
def device_launcher(index: int) -> DeviceLauncher:
    """Returns the device's launcher, which lives as long as the process."""
    return DeviceLauncher(index)


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise BackendError(f"CUDA's {function.__name__} failed with {status.name}")
    return results[0] if results else None
