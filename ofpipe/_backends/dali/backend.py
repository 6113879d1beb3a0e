"""Decodes baseline JPEG through DALI and nvJPEG."""

import ctypes
import math
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch

from ofpipe._backends.dali.trial import TRIAL_SIZE, crash_of, mismatch_of, trial_inputs
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files.jpeg_markers import END_OF_IMAGE, is_whole_baseline
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._backends.interface import (
    Backend,
    BackendError,
    FailedTrialError,
    Resources,
    UnavailableError,
)
from ofpipe._backends.output import Output
from ofpipe._backends.transfer import sleep_until_done
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import shortened, warn
from ofpipe._base.threads import PerProcess, stop_if_exiting
from ofpipe._plan import crops as plan
from ofpipe._sources.samples import SampleTable, Status, indices_of

_INSTALL = (
    "install it with `pip install 'nvidia-dali-cuda130>=2.4,<3'` (ofpipe's extra dali-cuda13), or "
    "nvidia-dali-cuda120 (dali-cuda12) beside a torch for CUDA 12"
)
# Larger images would make DALI grow buffers that it never gives back.
_MOST_PIXELS, _LONGEST_SIDE = 64_000_000, 16384
# Each thread of each pipeline reserves DaliOptions' paddings, on the device and pinned.
_MOST_THREADS = 16
_MOST_FAILURES = 3  # in a row


class _Pipelines:
    """Holds one process's pipelines, which can be neither pickled nor used after a fork."""

    def __init__(self, most_running: int) -> None:
        self.running = threading.Semaphore(most_running)
        self.idle: dict[Any, list[Any]] = {}  # by graph
        self.failures = 0  # in a row


class DaliBackend(Backend):
    """Takes only scans that have been checked, since DALI does not notice a cut or corrupt one."""

    merit = "it decodes on the GPU"
    needs_seek_points = decodes_on_device = True

    @classmethod
    def require_installed(cls) -> None:
        try:
            import nvidia.dali

            if tuple(map(int, nvidia.dali.__version__.split(".")[:2])) < (2, 4):
                raise ImportError(f"version {nvidia.dali.__version__} is older than 2.4")
        except (ImportError, RuntimeError, OSError) as error:
            cause = shortened(" ".join(str(error).split()), 300)
            raise UnavailableError(f"DALI is not usable ({cause}); {_INSTALL}") from error

    def __init__(self, resources: Resources) -> None:
        self._device, self._options = torch.device(resources.device), resources.dali_options
        self._on_gpu, self._has_core = self._device.type == "cuda", bool(resources.engine)
        self._device_id = self._device.index if self._on_gpu else None
        count = 2 if self._on_gpu else 1  # so that one batch's host work overlaps another's kernels
        self._pipelines = PerProcess(partial(_Pipelines, count))
        self._threads = min(max(resources.workers.count, 1), _MOST_THREADS // count)
        self._decodes_windows = True
        if self._on_gpu:
            self._probe()
        with resources.side_stream():
            self._try_built_in_image()

    def _probe(self) -> None:
        """Tries DALI in a child process, and turns to whole images if windows crash it."""
        if not (fault := crash_of(self._device_id, self._options, decodes_windows=True)):
            return
        if worse := crash_of(self._device_id, self._options, decodes_windows=False):
            raise FailedTrialError(f"DALI cannot decode a built-in image: {worse}")
        self._decodes_windows = False
        self.detail = f" (whole images, since a trial of windows went wrong: {fault})"

    def _try_built_in_image(self) -> None:
        graph = self._graph(PixelFormat(), None)
        try:
            (decoded,) = self._build(graph, TRIAL_SIZE).run(**trial_inputs(graph))
            pixels = self._copied(decoded, graph.pixel_format).cpu().numpy()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, OSError) as error:
            cause = _cause_of(error)
            raise FailedTrialError(f"DALI cannot decode a built-in image: {cause}") from error
        if fault := mismatch_of(pixels):
            raise FailedTrialError(f"DALI decodes a built-in image otherwise than the CPU: {fault}")

    def objection(
        self, pixel_format: PixelFormat, resampling: Resampling, python_steps: Sequence[str]
    ) -> str:
        from ofpipe._backends.dali.graph import INTERPOLATIONS

        if resampling.interpolation not in INTERPOLATIONS:
            return f"DALI does not give Pillow's {resampling.interpolation} filter"
        if pixel_format.gray_from_rgb:
            return "DALI's gray is a JPEG's own luma, and not Pillow's gray of its colours"
        return ""

    def decode(self, samples: SampleTable, outputs: list[Output], to_rgb: RgbConversion) -> None:
        if any(self.objection(output.format, output.resampling, ()) for output in outputs):
            return
        chosen = indices_of(samples.open_in_memory())
        taken = [i for i in chosen if self._takes(samples.encoded_image(i))]
        # A run cannot be interrupted, and on a CPU a long one would hold up the interpreter's exit.
        most = max(len(taken), 1) if self._on_gpu else 32 * self._threads
        pipelines, refused = self._pipelines.get(), set[int]()
        for output in outputs:
            for run, turn in _runs(samples, taken, output, most):
                try:
                    self._run(samples, run, output, *turn)
                except torch.OutOfMemoryError:  # a RuntimeError, but none of DALI's
                    raise
                except (RuntimeError, MemoryError) as error:
                    # DALI does not say for which image. With a damaged one, it is not at fault.
                    files = (bytes(samples.encoded_image(i).data) for i in run)
                    is_its_fault = all(map(is_whole_baseline, files))
                    pipelines.failures += is_its_fault
                    _report(error, pipelines.failures)
                    if is_its_fault:
                        return
                    refused.update(run)
        if taken and not refused:
            pipelines.failures = 0
        samples.status[[i for i in taken if i not in refused]] = Status.DONE

    def _takes(self, image: EncodedImage) -> bool:
        width, height = image.width, image.height
        if width * height > _MOST_PIXELS or max(width, height) > _LONGEST_SIDE:
            return False
        if image.seek_points:
            return image.data[-2:] == END_OF_IMAGE or is_whole_baseline(bytes(image.data))
        # Without the core, a file's markers are all that can be checked cheaply.
        return not self._has_core and is_whole_baseline(bytes(image.data))

    def _graph(self, pixel_format: PixelFormat, resampling: Resampling | None) -> Any:
        from ofpipe._backends.dali.graph import Graph

        return Graph(pixel_format, resampling, self._options, self._on_gpu, self._decodes_windows)

    def _build(self, graph: Any, batch_size: int) -> Any:
        pipeline = graph.define(batch_size, self._threads, self._device_id)
        pipeline.build()
        if not pipeline.exec_dynamic:
            raise RuntimeError("DALI chose an executor that overwrites its outputs")
        return pipeline

    def _run(
        self, samples: SampleTable, run: list[int], output: Output, orientation: int, late_flip: int
    ) -> None:
        """Decodes the samples in `run` as they are stored, and then turns them upright in torch."""
        rows, files = samples.row[run], [samples.bytes_of(samples.image[i]) for i in run]
        crops = plan.as_stored(output.crops[rows], samples.size[run].astype(np.int32), orientation)
        crops[:, plan.FLIP] -= late_flip
        resized = crops[:, plan.RESIZED]
        keeps_size = (crops[:, plan.WINDOW_SIZE] == resized) & (resized == crops[:, plan.OUTPUT])
        graph = self._graph(output.format, None if keeps_size.all() else output.resampling)
        pipelines = self._pipelines.get()
        with pipelines.running:
            stop_if_exiting()
            began = time.perf_counter()
            idle = pipelines.idle.setdefault(graph, [])
            try:
                pipeline = idle.pop()
            except IndexError:
                pipeline = None
            if pipeline is None or pipeline.max_batch_size < len(files):
                pipeline = self._build(graph, max(len(files), len(output.crops)))
            # After an exception the pipeline is dropped, since its inputs could be out of step.
            (decoded,) = pipeline.run(**graph.inputs(files, crops))
            idle.append(pipeline)  # its next run leaves these outputs alone
        shapes, values = decoded.shape(), self._copied(decoded, output.format)
        if shapes != [output.format.shape(*size) for size in crops[:, plan.OUTPUT].tolist()]:
            raise RuntimeError("DALI gave images of other sizes than it was asked for")
        if orientation > 1:
            values = _upright(values, shapes, output.format, orientation, late_flip)
        output.write(rows, values)
        samples.seconds["decode"] += time.perf_counter() - began

    def _copied(self, decoded: Any, form: PixelFormat) -> torch.Tensor:
        """Copies the images end to end to torch. Dropping a DLPack view would stall the device."""
        dtype = torch.float32 if form.dtype == "bfloat16" else getattr(torch, form.dtype)
        count = sum(map(math.prod, decoded.shape()))
        values = torch.empty(count, dtype=dtype, device=self._device)
        address = ctypes.c_void_p(values.data_ptr())
        if self._on_gpu:
            stream = torch.cuda.current_stream(self._device)
            decoded.copy_to_external(
                address, ctypes.c_void_p(stream.cuda_stream), non_blocking=True
            )
            sleep_until_done(stream)  # only then may DALI have its memory back
        else:
            decoded.copy_to_external(address)
        return values


def _runs(
    samples: SampleTable, taken: list[int], output: Output, most: int
) -> Iterator[tuple[list[int], tuple[int, int]]]:
    """Yields up to `most` samples that are turned alike, with their orientation and late flip."""
    alike: dict[tuple[int, int], list[int]] = {}
    turns = output.crops[samples.row[taken]][:, [plan.ORIENTATION, plan.FLIP]].tolist()
    for i, (orientation, flip) in zip(taken, turns, strict=True):
        # The graph flips the stored image, which is too early for one that is transposed.
        alike.setdefault((orientation, flip if orientation >= 5 else 0), []).append(i)
    for turn, whole in alike.items():
        for start in range(0, len(whole), most):
            yield whole[start : start + most], turn


def _cause_of(error: Exception) -> str:
    # DALI puts the cause between a Python traceback and its own.
    text = str(error).rpartition("encountered:")[2].partition("Stacktrace")[0]
    return shortened(" ".join(text.split()), 600) or type(error).__name__


def _report(error: Exception, failures: int) -> None:
    cause = _cause_of(error)
    if failures >= _MOST_FAILURES:
        raise BackendError(f"DALI failed on {failures} batches in a row: {cause}") from error
    warn(f"DALI failed on a batch, so the next back end decodes it: {cause}", RuntimeWarning)


def _upright(
    values: torch.Tensor, shapes: list[Any], form: PixelFormat, orientation: int, flip: int
) -> torch.Tensor:
    """Turns images that lie end to end by their EXIF orientation, and then flips them."""
    transposed, mirror_x, mirror_y = plan.ORIENTATIONS[orientation]
    y, x = (1, 2) if form.channels_last else (2, 3)
    mirrored = [axis for axis, mirror in ((x, mirror_x != flip), (y, mirror_y)) if mirror]
    turned, start = [], 0
    for shape, alike in groupby(shapes):
        end = start + sum(map(math.prod, alike))
        images, start = values[start:end].view(-1, *shape), end
        images = images.transpose(y, x) if transposed else images
        turned.append((images.flip(mirrored) if mirrored else images).reshape(-1))
    return torch.cat(turned)
