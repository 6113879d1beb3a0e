"""The DALI back end: baseline JPEG through nvJPEG."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from ofpipe._backends import jpeg_markers
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.interface import Backend, Resources, UnavailableError
from ofpipe._backends.output import Output
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import warn
from ofpipe._base.threads import PerProcess, stop_if_exiting
from ofpipe._plan import crops as plan
from ofpipe._sources.samples import Samples, Status, indices_of

_INSTALL = (
    "install it with `pip install 'nvidia-dali-cuda130>=2.4,<3'` (ofpipe's extra dali-cuda13), or "
    "nvidia-dali-cuda120 (dali-cuda12) beside a torch for CUDA 12"
)
# Larger images would make DALI grow buffers that it never gives back.
_MOST_PIXELS, _LONGEST_SIDE = 64_000_000, 16384


@dataclass
class _Pipelines:
    turns: threading.Semaphore
    idle: dict[Any, list[Any]] = field(default_factory=dict)  # by graph


def _new_pipelines(count: int) -> _Pipelines:
    return _Pipelines(threading.Semaphore(count))


class DaliBackend(Backend):
    """DALI does not notice a scan that is cut or corrupt, so it gets only images that the core has
    checked, in the index or now."""

    merit = "it decodes on the GPU"
    needs_seek_points = True

    def __init__(self, resources: Resources) -> None:
        self._device, self._options = torch.device(resources.device), resources.dali_options
        self._threads, self._has_core = max(resources.workers.count, 1), bool(resources.engine)
        self._on_gpu = self._device.type == "cuda"
        # On a GPU one batch's host work overlaps another's kernels. Pipelines cannot be pickled,
        # and hang after a fork.
        self._pipelines = PerProcess(partial(_new_pipelines, 2 if self._on_gpu else 1))
        try:
            import nvidia.dali

            if tuple(map(int, nvidia.dali.__version__.split(".")[:2])) < (2, 4):
                raise ImportError(f"version {nvidia.dali.__version__} is older than 2.4")
            self._build(self._graph(PixelFormat(), None), 1)
        except (ImportError, RuntimeError, OSError) as error:
            cause = " ".join(str(error).split())[:300]
            raise UnavailableError(f"DALI is not usable ({cause}); {_INSTALL}") from error

    def decode(self, samples: Samples, outputs: Sequence[Output]) -> None:
        chosen = indices_of(samples.open_in_memory())
        taken = [i for i in chosen if self._takes(samples.encoded_image(i))]
        # A run cannot be interrupted, and on a CPU a long one would hold up the interpreter's exit.
        most = max(len(taken), 1) if self._on_gpu else 32 * self._threads
        refused: set[int] = set()
        for output in outputs:
            alike: dict[tuple[int, int], list[int]] = {}
            turns = output.crops[samples.row[taken]][:, [plan.ORIENTATION, plan.FLIP]].tolist()
            for i, (orientation, flip) in zip(taken, turns, strict=True):
                # The graph flips the stored image, which is too early for one that is transposed.
                alike.setdefault((orientation, flip if orientation >= 5 else 0), []).append(i)
            for turn, whole in alike.items():
                for run in (whole[start : start + most] for start in range(0, len(whole), most)):
                    if not self._run(samples, run, output, *turn):
                        refused.update(run)
        samples.status[[i for i in taken if i not in refused]] = Status.DONE

    def _takes(self, image: EncodedImage) -> bool:
        width, height = image.width, image.height
        if width * height > _MOST_PIXELS or max(width, height) > _LONGEST_SIDE:
            return False
        if image.seek_points:
            ends_well = image.data[-2:] == jpeg_markers.END_OF_IMAGE
            return ends_well or jpeg_markers.is_whole_baseline(bytes(image.data))
        # Without the core, a file's markers are all that can be checked cheaply.
        return not self._has_core and jpeg_markers.is_whole_baseline(bytes(image.data))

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
        self, samples: Samples, chosen: list[int], output: Output, orientation: int, late_flip: int
    ) -> bool:
        """False if DALI refused the batch; it does not say for which image."""
        rows, files = samples.row[chosen], [samples.bytes_of(samples.image[i]) for i in chosen]
        crops = plan.as_stored(
            output.crops[rows], samples.size[chosen].astype(np.int32), orientation
        )
        crops[:, plan.FLIP] -= late_flip
        transposed, mirror_x, mirror_y = plan.ORIENTATIONS[orientation]
        turn = transposed, mirror_x != late_flip, mirror_y
        keeps_size = (crops[:, plan.WINDOW_SIZE] == crops[:, plan.RESIZED]).all() and (
            crops[:, plan.RESIZED] == crops[:, plan.OUTPUT]
        ).all()
        graph = self._graph(output.format, None if keeps_size else output.resampling)
        pipelines = self._pipelines.get()
        with pipelines.turns:
            stop_if_exiting()
            began = time.perf_counter()
            idle = pipelines.idle.setdefault(graph, [])
            try:
                pipeline = idle.pop()
            except IndexError:
                pipeline = None
            if pipeline is None or pipeline.max_batch_size < len(files):
                pipeline = self._build(graph, max(len(files), len(output.crops)))
            try:
                (outputs,) = pipeline.run(**graph.inputs(files, crops))
            except RuntimeError as error:
                # The pipeline is dropped, as after any exception: its next batch could be made
                # from inputs that are out of step.
                reason = str(error).strip().splitlines()[-3:]
                warn(
                    f"DALI failed on a batch, so Pillow decodes it: {' '.join(reason)}",
                    RuntimeWarning,
                )
                return False
            idle.append(pipeline)  # its next run leaves these outputs alone
        if (crops[:, plan.OUTPUT] == crops[0, plan.OUTPUT]).all():
            pieces = [(rows, from_dlpack(outputs.as_tensor()))]
        else:
            pieces = [(rows[i : i + 1], from_dlpack(outputs[i])[None]) for i in range(len(rows))]
        for targets, decoded in pieces:
            output.write(targets, _turned(decoded, turn, output.format.channels_last))
        if self._on_gpu:  # only then may DALI have its memory back
            torch.cuda.current_stream(self._device).synchronize()
        samples.seconds["decode"] += time.perf_counter() - began
        return True


def _turned(
    images: torch.Tensor, turn: tuple[bool, bool, bool], channels_last: bool
) -> torch.Tensor:
    transposed, mirror_x, mirror_y = turn
    y, x = (1, 2) if channels_last else (2, 3)
    images = images.transpose(y, x) if transposed else images
    mirrored = [axis for axis, mirror in ((x, mirror_x), (y, mirror_y)) if mirror]
    return images.flip(mirrored) if mirrored else images
