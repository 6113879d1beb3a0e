"""Takes a batch of records through the pipeline, for the modules that decode images."""

from collections.abc import Hashable
from dataclasses import astuple
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ofpipe._backends import table
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.pillow.rgb_conversion import RgbConversion
from ofpipe._base import checks
from ofpipe._base.errors import FailedTries
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.crops import Crops
from ofpipe._plan.order import Integers
from ofpipe._sources.image_list import ImageList
from ofpipe.nn import _oneflow_gray
from ofpipe.nn._ragged import RaggedBatch
from ofpipe.nn._resources import Threads


class Decoded(NamedTuple):
    images: Any  # one tensor if they have a size, else a list
    crops: Crops


class Decoding:
    """Holds a module's keyword arguments. The first bad image raises its record's DataError."""

    _colors: tuple[Any, ...] = ()  # plain values, since modules are stored; older ones have none

    def __init__(
        self, backend: str, num_threads: int | None, to_rgb: RgbConversion, upright: bool = False
    ) -> None:
        self._name = checks.choice("backend", backend, table.names())
        self._threads, self._upright = Threads(num_threads), upright
        self._colors = astuple(to_rgb)

    @cached_property
    def failed_tries(self) -> FailedTries:
        """Is for a module's own calls, so that work in the background does not count."""
        return FailedTries()

    @property
    def _to_rgb(self) -> RgbConversion:
        return RgbConversion(*self._colors)

    def settings(self, device: torch.device) -> Hashable | None:
        """What results depend on, or None where they cannot be made in the background."""
        if device.type != "cpu" or not self._threads.count():
            return None
        return self._threads.runtime(self._name), self._upright, self._colors

    def decode(
        self,
        images: ImageList,
        device: torch.device,
        output: OutputSpec,
        counters: Integers | None = None,
    ) -> Decoded:
        levels = _oneflow_gray.differing_levels(images, output.format.color, self._to_rgb, False)
        source = _oneflow_gray.with_levels(images, levels, _oneflow_gray.clipped)
        return self._load(source, device, output, np.arange(len(images.samples)), counters)

    def whole(self, images: ImageList, device: torch.device, color: str) -> RaggedBatch:
        wanted = OutputSpec(format=PixelFormat(color))
        return on_device(self.decode(images, device, wanted).images, device)

    def unscaled(
        self, images: ImageList, device: torch.device, color: str, dtype: torch.dtype
    ) -> RaggedBatch:
        """Decodes as OneFlow's image.decode, which does not scale 16-bit gray unless told to."""
        is_float, to_rgb = dtype != torch.uint8, self._to_rgb
        wanted = OutputSpec(format=PixelFormat(color, "float32" if is_float else "uint8"))
        levels = _oneflow_gray.differing_levels(images, color, to_rgb, not to_rgb.scales)
        narrow = _oneflow_gray.low_byte if is_float else _oneflow_gray.clipped
        source = _oneflow_gray.with_levels(images, levels, narrow)
        decoded = self._load(source, device, wanted, np.arange(len(images.samples))).images
        if deep := [row for row, values in levels.items() if is_float and values.max() > 255]:
            source = _oneflow_gray.with_levels(images, levels, _oneflow_gray.high_byte)
            high_bytes = self._load(source, device, wanted, np.array(deep)).images
            for row, high in zip(deep, high_bytes, strict=True):
                decoded[row] += 256 * high
        return on_device(decoded, device)

    def _load(
        self,
        source: ImageList,
        device: torch.device,
        wanted: OutputSpec,
        rows: Integers,
        counters: Integers | None = None,
    ) -> Decoded:
        runtime = self._threads.runtime(self._name, str(device) if device.type == "cuda" else "cpu")
        spec = Spec((wanted,), apply_exif_orientation=self._upright, to_rgb=self._to_rgb)
        with runtime.streams.side_stream():  # or each call would wait for the model's last step
            (output,) = load_batch(runtime, spec, source, rows, counters).or_raise().outputs
            images = output.dense() if wanted.size else output.ragged()
        runtime.streams.claim(images)
        return Decoded(images, output.crops)


def on_device(images: list[torch.Tensor], device: torch.device) -> RaggedBatch:
    batch = RaggedBatch(images)
    return batch if batch.device == device else batch.to(device)
