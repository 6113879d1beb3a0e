"""Defines DALI's pipeline, which is the same for the GPU and for DALI's CPU operators."""

import atexit
import contextlib
import ctypes
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import nvidia.dali
from nvidia.dali import Pipeline, fn, math, types

from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._base.encoded import Buffer
from ofpipe._base.threads import finish_background_work
from ofpipe._plan import crops as plan

# It is registered again, so that our threads end before DALI's own handler frees their pipelines.
atexit.register(finish_background_work)

INTERPOLATIONS = {
    "nearest": types.INTERP_NN,
    "bilinear": types.INTERP_LINEAR,
    "bicubic": types.INTERP_CUBIC,
}
# DALI has no bfloat16; the copy into torch's memory rounds to it.
_DTYPES = {
    "uint8": types.UINT8,
    "float32": types.FLOAT,
    "float16": types.FLOAT16,
    "bfloat16": types.FLOAT,
}


@dataclass(frozen=True)
class Graph:
    """Describes a pipeline that decodes windows, resizes, flips and normalizes them."""

    pixel_format: PixelFormat
    resampling: Resampling | None  # None: windows keep their size
    options: DaliOptions
    on_gpu: bool
    decodes_windows: bool = True  # else whole images, which are then cropped

    def define(self, batch_size: int, threads: int, device_id: int | None) -> Any:
        """Returns a pipeline for one batch at a time, since ofpipe itself prefetches."""
        pipeline = Pipeline(
            batch_size, threads, device_id, prefetch_queue_depth=1, exec_dynamic=True
        )
        with pipeline:
            pipeline.set_outputs(self._normalized(self._resized(self._decoded())))
        return pipeline

    def inputs(self, files: list[Buffer], crops: plan.Crops) -> dict[str, Any]:
        """Returns a run's inputs as arrays. For tensors, DALI wants a CUDA stream even on a CPU."""
        inputs: dict[str, Any] = {
            "file": [np.frombuffer(file, np.uint8) for file in files],
            "corner": _y_first(crops[:, :2], np.int64),
            "extent": _y_first(crops[:, plan.WINDOW_SIZE], np.int64),
            "mirror": np.ascontiguousarray(crops[:, plan.FLIP], np.int32),
        }
        if self.resampling:
            shown = plan.visible_windows(crops)
            start = shown[:, :2] - crops[:, :2]
            inputs["size"] = _y_first(crops[:, plan.OUTPUT], np.float32)
            inputs["start"] = _y_first(start, np.float32)
            inputs["end"] = _y_first(start + shown[:, 2:], np.float32)
        return inputs

    def _decoded(self) -> Any:
        file = fn.external_source(name="file", dtype=types.UINT8, ndim=1, no_copy=True)
        # A bad header or window can kill the process from inside the decoder's threads. This
        # makes the decoder wait for a parse that raises instead, and keeps the window inside.
        sides = fn.peek_image_shape(file, adjust_orientation=False, dtype=types.INT64)[:2]
        corner = math.min(fn.external_source(name="corner", dtype=types.INT64), sides - 1)
        extent = math.min(fn.external_source(name="extent", dtype=types.INT64), sides - corner)
        options = asdict(self.options)
        if options["jpeg_fancy_upsampling"] is None:
            # An older nvJPEG hands smoothed windows of subsampled files back to the CPU.
            is_limited = self.on_gpu and self.decodes_windows
            options["jpeg_fancy_upsampling"] = not is_limited or nvjpeg_version() >= (13, 2)
        options |= {
            "device": "mixed" if self.on_gpu else "cpu",
            "output_type": getattr(types, self.pixel_format.color),
            "adjust_orientation": False,
        }
        if self.decodes_windows:
            return fn.decoders.image_slice(file, corner, extent, axes=[0, 1], **options)
        # This reshape changes nothing, but makes the decoder wait for that parse too.
        parsed = fn.reshape(file, shape=fn.cast(0 * sides[:1] - 1, dtype=types.INT32))
        return fn.slice(fn.decoders.image(parsed, **options), corner, extent, axes=[0, 1])

    def _resized(self, images: Any) -> Any:
        if not self.resampling:
            return images
        size, start, end = (fn.external_source(name=name) for name in ("size", "start", "end"))
        return fn.resize(
            images,
            size=size,
            roi_start=start,
            roi_end=end,
            interp_type=INTERPOLATIONS[self.resampling.interpolation],
            antialias=self.resampling.antialias and self.resampling.interpolation != "nearest",
        )

    def _normalized(self, images: Any) -> Any:
        form = self.pixel_format
        pairs = form.scale_and_bias().T.tolist()
        if form.dtype == "uint8":
            pairs = [(1.0, 0.0)]
        return fn.crop_mirror_normalize(
            images,
            mirror=fn.external_source(name="mirror"),
            mean=[-bias / scale for scale, bias in pairs],
            std=[1 / scale for scale, _ in pairs],
            dtype=_DTYPES[form.dtype],
            output_layout="HWC" if form.channels_last else "CHW",
        )


def _y_first(pairs: Any, dtype: type) -> Any:
    """Returns rows of (x, y) in DALI's order."""
    return np.ascontiguousarray(pairs[:, ::-1], dtype)


def nvjpeg_version() -> tuple[int, ...]:
    """Returns the version of the loaded nvJPEG, for which DALI's own query always gives -1."""
    if not (library := _nvjpeg()):
        return (0,)
    numbers = ctypes.c_int(), ctypes.c_int()
    for major_or_minor, number in enumerate(numbers):
        library.nvjpegGetProperty(major_or_minor, ctypes.byref(number))
    return tuple(number.value for number in numbers)


def nvjpeg_path() -> str:
    """Returns the file of the nvJPEG that DALI uses in this process, or "" if there is none."""
    if not (library := _nvjpeg()):
        return ""
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(library.nvjpegGetProperty, found)
    return os.fsdecode(found[0] or b"")


def _nvjpeg() -> ctypes.CDLL | None:
    """Returns the nvJPEG that is loaded, which may be torchvision's, and else loads DALI's."""
    name = f"libnvjpeg.so.{str(nvidia.dali.__cuda_version__)[:2]}"
    installed = [str(path) for root in nvidia.__path__ for path in Path(root).glob(f"*/lib/{name}")]
    for path, mode in [(name, os.RTLD_NOLOAD), *((path, 0) for path in [*installed, name])]:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(path, mode)
    return None
