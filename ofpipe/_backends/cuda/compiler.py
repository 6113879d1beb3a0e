"""Compiles the kernels with NVRTC, which needs neither a GPU nor a driver."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch  # noqa: F401  It loads its own NVRTC, which is then the one that is found.
from cuda.bindings import nvrtc

_CORE = Path(__file__).parents[2] / "_core"
_STANDARD_HEADERS = ["algorithm", "cmath", "cstddef", "cstdint", "cstring"]
_OPTIONS = [
    "--std=c++17",
    "--device-as-default-execution-space",  # so that the shared headers are plain C++
    "--fmad=false",  # a fused multiply-add would round otherwise than the CPU
    "--diag-suppress=1097",  # attributes that are meant for GCC
    "--ptxas-options=--verbose",
]


class Compiled(NamedTuple):
    cubin: bytes  # and no PTX, which a driver that is older than NVRTC may refuse
    log: str


@cache
def compiled(architecture: int) -> Compiled:
    """Returns the kernels' machine code for an architecture, such as 90 for sm_90."""
    # The headers go as texts, since NVRTC cannot open every path that ofpipe may lie under.
    paths = [*_CORE.glob("shared/*.h"), *_CORE.glob("cuda/device/*.h")]
    headers = {path.relative_to(_CORE).as_posix(): path.read_bytes() for path in paths}
    headers |= dict.fromkeys(_STANDARD_HEADERS, headers["cuda/device/standard.h"])
    source, names = (_CORE / "cuda/device/kernels.cu").read_bytes(), list(map(str.encode, headers))
    program = _checked(
        nvrtc.nvrtcCreateProgram(source, b"kernels.cu", len(names), [*headers.values()], names)
    )
    try:
        options = list(map(str.encode, [*_OPTIONS, f"--gpu-architecture=sm_{architecture}"]))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = _fetched(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(f"NVRTC cannot compile for sm_{architecture}: {text or status.name}")
        return Compiled(_fetched(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), text)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetched(program: Any, get_size: Any, get: Any) -> bytes:
    data = bytearray(_checked(get_size(program)))
    _checked(get(program, data))
    return bytes(data)


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC failed with {result[0].name}")
    return result[-1]
