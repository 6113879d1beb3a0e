"""Takes a batch of records through the pipeline, for the modules that decode images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ofpipe._backends import table
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.output import Output
from ofpipe._base import checks
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.order import Integers
from ofpipe._sources.image_list import images_of_records
from ofpipe.nn import _oneflow_gray
from ofpipe.nn._ragged import RaggedBatch
from ofpipe.nn._record_batch import AnyRecord
from ofpipe.nn._resources import Threads


class Decoding:
    """A module's `backend` and `num_threads`. The first bad image raises its record's DataError."""

    def __init__(self, backend: str, num_threads: int | None, upright: bool = False) -> None:
        self._name = checks.choice("backend", backend, table.names())
        self._threads, self._upright = Threads(num_threads), upright

    def decode(
        self,
        records: Sequence[AnyRecord],
        key: str,
        device: torch.device,
        output: OutputSpec,
        narrow: _oneflow_gray.Narrowing = _oneflow_gray.clipped,
        counters: Integers | None = None,
    ) -> Output:
        source = images_of_records(records, key)
        for row, image in enumerate(source.images):
            source.images[row] = _oneflow_gray.as_oneflow_reads(image, output.format.color, narrow)
        runtime = self._threads.runtime(self._name, str(device) if device.type == "cuda" else "cpu")
        spec = Spec((output,), apply_exif_orientation=self._upright)
        batch = load_batch(runtime, spec, source, np.arange(len(records)), counters)
        return batch.or_raise().outputs[0]

    def whole(
        self,
        records: Sequence[AnyRecord],
        key: str,
        device: torch.device,
        color: str,
        dtype: torch.dtype = torch.uint8,
    ) -> RaggedBatch:
        output = OutputSpec(format=PixelFormat(color))
        if dtype == torch.uint8:
            return on_device(self.decode(records, key, device, output).ragged(), device)
        output = replace(output, format=PixelFormat(color, "float32"))
        images = self.decode(records, key, device, output, _oneflow_gray.low_byte).ragged()
        deep = [row for row, item in enumerate(records) if _oneflow_gray.is_deep(item.image(key))]
        if deep:
            chosen = [records[row] for row in deep]
            high = self.decode(chosen, key, device, output, _oneflow_gray.high_byte)
            for row, high_bytes in zip(deep, high.ragged(), strict=True):
                images[row] += 256 * high_bytes
        return on_device(images, device)


def on_device(images: list[torch.Tensor], device: torch.device) -> RaggedBatch:
    batch = RaggedBatch(images)
    return batch if batch.device == device else batch.to(device)
