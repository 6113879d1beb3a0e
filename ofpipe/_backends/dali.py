"""The DALI back end: baseline JPEG through nvJPEG, every other image through Pillow."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack

from ofpipe._backends import jpeg_markers
from ofpipe._backends.canvas import Canvas, PixelFormat
from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.device_canvas import TensorCanvas
from ofpipe._backends.interface import Backend, Failures, Outcome, Resampling
from ofpipe._backends.pillow import PillowBackend
from ofpipe._base.threads import PerProcess, stop_if_exiting
from ofpipe._plan import crops as plan
from ofpipe._records.record import Buffer, EncodedImage

# Larger images would make DALI grow buffers that it never gives back.
_MOST_PIXELS, _LONGEST_SIDE = 64_000_000, 16384


@dataclass
class _Pipelines:
    turns: threading.Semaphore
    idle: dict[Any, list[Any]] = field(default_factory=dict)  # by graph


def _new_pipelines(count: int) -> _Pipelines:
    return _Pipelines(threading.Semaphore(count))


class DaliBackend(Backend):
    """`inspector` is the best CPU back end. DALI does not notice a scan that is cut or corrupt, so
    it gets only images that the core has checked, in the index or now."""

    name = "dali"

    def __init__(
        self,
        device: str,
        threads: int,
        options: DaliOptions,
        inspector: Backend,
        fallback: PillowBackend,
    ) -> None:
        super().__init__()
        self._device, self._threads, self._options = torch.device(device), max(threads, 1), options
        self._inspector, self._fallback = inspector, fallback
        self._on_gpu = self._device.type == "cuda"
        # On a GPU one batch's host work overlaps another's kernels. Pipelines cannot be pickled,
        # and hang after a fork.
        self._pipelines = PerProcess(partial(_new_pipelines, 2 if self._on_gpu else 1))
        self._build(self._graph(PixelFormat(), None), 1)  # raises now if DALI cannot run

    def _inspect(self, images: Sequence[EncodedImage], with_orientation: bool) -> Failures:
        return self._inspector.inspect(images, with_orientation)

    def canvas(self, sizes: plan.Sizes, pixel_format: PixelFormat) -> Canvas:
        return TensorCanvas(sizes, pixel_format, self._device, self._buffers.take)

    def decode(
        self,
        images: Sequence[EncodedImage],
        crops: plan.Crops,
        resampling: Resampling,
        canvas: Canvas,
        rows: NDArray[np.int64],
    ) -> Outcome:
        assert isinstance(canvas, TensorCanvas)
        groups: dict[tuple[int, int], list[int]] = {}
        others = []
        for i, (orientation, flip) in enumerate(crops[:, [plan.ORIENTATION, plan.FLIP]].tolist()):
            if self._takes(images[i]):
                # The graph flips the stored image, which is too early for one that is transposed.
                groups.setdefault((orientation, flip if orientation >= 5 else 0), []).append(i)
            else:
                others.append(i)
        # A run cannot be interrupted, and on a CPU a long one would hold up the interpreter's exit.
        most = max(len(images), 1) if self._on_gpu else 32 * self._threads
        runs = [
            (key, whole[i : i + most])
            for key, whole in groups.items()
            for i in range(0, len(whole), most)
        ]
        for (orientation, late_flip), group in runs:
            sizes = np.array([(images[i].width, images[i].height) for i in group], np.int32)
            stored = plan.as_stored(crops[group], sizes, orientation)
            stored[:, plan.FLIP] -= late_flip
            transposed, mirror_x, mirror_y = plan.ORIENTATIONS[orientation]
            turn = transposed, mirror_x != late_flip, mirror_y
            files = [images[i].data for i in group]
            if not self._run(files, stored, resampling, canvas, rows[group], turn):
                others += group
        failures = self._fallback.decode_some(images, others, crops, resampling, canvas, rows)
        return Outcome(failures, others)

    def _takes(self, image: EncodedImage) -> bool:
        width, height = image.width, image.height
        if width * height > _MOST_PIXELS or max(width, height) > _LONGEST_SIDE:
            return False
        if image.seek_points:
            ends_well = image.data[-2:] == jpeg_markers.END_OF_IMAGE
            return ends_well or jpeg_markers.is_whole_baseline(bytes(image.data))
        # Without the core, a file's markers are all that can be checked cheaply.
        return self._inspector is self._fallback and jpeg_markers.is_whole_baseline(
            bytes(image.data)
        )

    def _graph(self, pixel_format: PixelFormat, resampling: Resampling | None) -> Any:
        from ofpipe._backends.dali_graph import Graph

        return Graph(pixel_format, resampling, self._options, self._on_gpu)

    def _build(self, graph: Any, batch_size: int) -> Any:
        pipeline = graph.define(
            batch_size, self._threads, self._device.index if self._on_gpu else None
        )
        pipeline.build()
        if not pipeline.exec_dynamic:
            raise RuntimeError("DALI chose an executor that overwrites its outputs")
        return pipeline

    def _run(
        self,
        files: list[Buffer],
        crops: plan.Crops,
        resampling: Resampling,
        canvas: TensorCanvas,
        rows: NDArray[np.int64],
        turn: tuple[bool, bool, bool],
    ) -> bool:
        """False if DALI refused the batch; it does not say for which image."""
        keeps_size = (crops[:, plan.WINDOW_SIZE] == crops[:, plan.RESIZED]).all() and (
            crops[:, plan.RESIZED] == crops[:, plan.OUTPUT]
        ).all()
        graph = self._graph(canvas.format, None if keeps_size else resampling)
        pipelines = self._pipelines.get()
        with pipelines.turns:
            stop_if_exiting()
            idle = pipelines.idle.setdefault(graph, [])
            try:
                pipeline = idle.pop()
            except IndexError:
                pipeline = None
            if pipeline is None or pipeline.max_batch_size < len(files):
                pipeline = self._build(graph, max(len(files), len(canvas.sizes)))
            try:
                (outputs,) = pipeline.run(**graph.inputs(files, crops))
            except RuntimeError as error:
                # The pipeline is dropped, as after any exception: its next batch could be made
                # from inputs that are out of step.
                reason = str(error).strip().splitlines()[-3:]
                message = f"DALI failed on a batch, so Pillow decodes it: {' '.join(reason)}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
                return False
            idle.append(pipeline)  # its next run leaves these outputs alone
        if (crops[:, plan.OUTPUT] == crops[0, plan.OUTPUT]).all():
            pieces = [(rows, from_dlpack(outputs.as_tensor()))]
        else:
            pieces = [(rows[i : i + 1], from_dlpack(outputs[i])[None]) for i in range(len(rows))]
        for targets, decoded in pieces:
            canvas.write(targets, _turned(decoded, turn, canvas.format.channels_last))
        canvas.finish_writes()  # only then may DALI have its memory back
        return True


def _turned(
    images: torch.Tensor, turn: tuple[bool, bool, bool], channels_last: bool
) -> torch.Tensor:
    transposed, mirror_x, mirror_y = turn
    y, x = (1, 2) if channels_last else (2, 3)
    images = images.transpose(y, x) if transposed else images
    mirrored = [axis for axis, mirror in ((x, mirror_x), (y, mirror_y)) if mirror]
    return images.flip(mirrored) if mirrored else images
