"""Takes a batch of records through a back end, for the modules that decode images."""

from collections.abc import Sequence

import numpy as np
import torch

from ofpipe._backends import choice
from ofpipe._backends.canvas import Canvas, PixelFormat
from ofpipe._backends.interface import Backend, Failures, Resampling, upright_sizes
from ofpipe._base import checks
from ofpipe._plan import crops as plan
from ofpipe.nn import _stand_ins
from ofpipe.nn._ragged import RaggedBatch
from ofpipe.nn._record_batch import AnyRecord
from ofpipe.nn._resources import Threads, Transient

_BILINEAR = Resampling("bilinear", antialias=False)


class Decoding:
    """A module's `backend` and `num_threads`, and the back end that they gave."""

    def __init__(self, backend: str, num_threads: int | None, upright: bool = False) -> None:
        self._name = checks.choice("backend", backend, choice.NAMES)
        self._threads, self._upright = Threads(num_threads), upright
        self._backend: Transient[Backend] = Transient()

    def inspect(
        self, records: Sequence[AnyRecord], key: str, device: torch.device
    ) -> "InspectedImages":
        threads, place = self._threads.count(), str(device) if device.type == "cuda" else "cpu"
        backend = self._backend.get(
            (threads, place), lambda: choice.choose(self._name, threads, device=place).backend
        )
        return InspectedImages(backend, records, key, device, self._upright)


class InspectedImages:
    """A batch whose `sizes` are known. The first bad image raises its record's DataError."""

    def __init__(
        self,
        backend: Backend,
        records: Sequence[AnyRecord],
        key: str,
        device: torch.device,
        upright: bool,
    ) -> None:
        self._backend, self._records, self._device = backend, records, device
        self._images = [record.image(key) for record in records]
        self._raise_first(backend.inspect(self._images, upright))
        self.sizes, self._orientations = upright_sizes(self._images, upright)

    def whole(self, color: str, dtype: torch.dtype = torch.uint8) -> RaggedBatch:
        crops = plan.window_crops(plan.whole_windows(self.sizes))
        if dtype == torch.uint8:
            return self.ragged(crops, color)
        form, samples = PixelFormat(color, "float32"), self._gray_samples(color)
        images = self._decode(crops, form, samples, _stand_ins.low_byte).ragged()
        if deep := [row for row, values in samples.items() if values.max() > 255]:
            high_bytes = self._decode(crops, form, samples, _stand_ins.high_byte).ragged()
            for row in deep:
                images[row] += 256 * high_bytes[row]
        return self._delivered(images)

    def ragged(self, crops: plan.Crops, color: str) -> RaggedBatch:
        canvas = self._decode(crops, PixelFormat(color), self._gray_samples(color))
        return self._delivered(canvas.ragged())

    def dense(self, crops: plan.Crops) -> torch.Tensor:
        canvas = self._decode(crops, PixelFormat("RGB"), self._gray_samples("RGB"))
        return canvas.dense().to(self._device)

    def _gray_samples(self, color: str) -> dict[int, _stand_ins.Samples]:
        found = (_stand_ins.gray_samples(image, color) for image in self._images)
        return {row: samples for row, samples in enumerate(found) if samples is not None}

    def _decode(
        self,
        crops: plan.Crops,
        form: PixelFormat,
        gray_samples: dict[int, _stand_ins.Samples],
        narrow: _stand_ins.Narrowing = _stand_ins.clipped,
    ) -> Canvas:
        images = list(self._images)
        for row, samples in gray_samples.items():
            images[row] = _stand_ins.stand_in(images[row], narrow(samples))
        crops[:, plan.ORIENTATION] = self._orientations
        canvas = self._backend.canvas(crops[:, plan.OUTPUT], form)
        rows = np.arange(len(images))
        self._raise_first(self._backend.decode(images, crops, _BILINEAR, canvas, rows).failures)
        return canvas

    def _delivered(self, images: list[torch.Tensor]) -> RaggedBatch:
        batch = RaggedBatch(images)
        return batch if batch.device == self._device else batch.to(self._device)

    def _raise_first(self, failures: Failures) -> None:
        if failures:
            raise self._records[min(failures)].error(failures[min(failures)])
