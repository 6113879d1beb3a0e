"""Canvases whose tensors end up on a GPU. They work on the stream that is current when they are
made, so they follow torch's usual rules; on the CPU they run the same code without streams."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._backends.canvas import ALL_ROWS, Canvas, HostCanvas, PixelFormat, Pixels
from ofpipe._plan.crops import Sizes


class TensorCanvas(Canvas):
    """Memory that torch owns, so that no decoder can overwrite it."""

    def __init__(
        self,
        sizes: Sizes,
        pixel_format: PixelFormat,
        device: torch.device,
        allocate_on_host: Callable[[int], NDArray[np.uint8]],
    ) -> None:
        super().__init__(sizes, pixel_format)
        self._starts = _starts(sizes, pixel_format)
        dtype = getattr(torch, pixel_format.dtype)
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        if self._stream is not None:
            self._values = torch.empty(self._starts[-1], dtype=dtype, device=device)
        else:
            memory = allocate_on_host(self._starts[-1] * dtype.itemsize)
            self._values = torch.from_numpy(memory).view(dtype)

    def write(self, rows: NDArray[np.int64], images: torch.Tensor) -> None:
        """`images` have one size, and are in the canvas's layout."""
        if (self.sizes[rows] != self.sizes[rows[0]]).any() or images.shape[1:] != self._shape(
            rows[0]
        ):
            raise RuntimeError(f"the decoder gave {tuple(images.shape)} for {self._shape(rows[0])}")
        breaks = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        with self._on_stream():
            for low, high in pairwise(breaks):
                target = self._values[self._starts[rows[low]] : self._starts[rows[high - 1] + 1]]
                _copy(target.view(images[low:high].shape), images[low:high])

    def finish_writes(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()

    def put(self, row: int, pixels: Pixels) -> None:
        single = HostCanvas(self.sizes[row : row + 1], self.format, lambda n: np.empty(n, np.uint8))
        single.put(0, pixels)
        self.write(np.array([row]), single.dense())

    def dense(self, rows: slice = ALL_ROWS) -> torch.Tensor:
        return self._values.view(len(self.sizes), *self._shape(0))[rows]

    def ragged(self) -> list[torch.Tensor]:
        return _split(self._values, self.sizes, self.format)

    def _shape(self, row: Any) -> tuple[int, int, int]:
        return self.format.shape(*self.sizes[row].tolist())

    @contextlib.contextmanager
    def _on_stream(self) -> Iterator[None]:
        """Worker threads have another current stream, and their current device is 0."""
        if self._stream is None:
            yield
            return
        with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
            yield


class UploadCanvas(HostCanvas):
    """Decoded into pinned memory as uint8, a quarter, then normalized on the device."""

    def __init__(self, sizes: Sizes, pixel_format: PixelFormat, device: str) -> None:
        self._wanted, self._device = pixel_format, torch.device(device)
        super().__init__(sizes, replace(pixel_format, dtype="uint8"), self._allocate)

    def _allocate(self, size: int) -> NDArray[np.uint8]:
        # torch's allocator does not reuse pinned memory before the copies from it have ended.
        pinned = self._device.type == "cuda"
        self._pinned = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned)
        return self._pinned.numpy()

    def dense(self, rows: slice = ALL_ROWS) -> torch.Tensor:
        shape = self.format.shape(*self.sizes[0].tolist())
        return self._normalized(self._uploaded(self._pinned.view(len(self.sizes), *shape)[rows]))

    def dense_on_host(self) -> torch.Tensor:
        return super().dense() if self._wanted.dtype == "uint8" else self.dense().cpu()

    def ragged(self) -> list[torch.Tensor]:
        return [
            self._normalized(image)
            for image in _split(self._uploaded(self._pinned), self.sizes, self.format)
        ]

    def _uploaded(self, pinned: torch.Tensor) -> torch.Tensor:
        return pinned.to(self._device, non_blocking=True)

    def _normalized(self, images: torch.Tensor) -> torch.Tensor:
        wanted = self._wanted
        if wanted.dtype == "uint8":
            return images
        factors = torch.tensor([wanted.scale, wanted.bias], dtype=torch.float32)[
            :, : wanted.channels
        ]
        scale, bias = factors.view(2, -1, *[] if wanted.channels_last else [1, 1]).to(self._device)
        dtype: torch.dtype = getattr(torch, wanted.dtype)
        return images.mul(scale).add_(bias).to(dtype)


def _starts(sizes: Sizes, pixel_format: PixelFormat) -> list[int]:
    counts = sizes[:, 0].astype(np.int64) * sizes[:, 1] * pixel_format.channels
    return [0, *counts.cumsum().tolist()]


def _split(values: torch.Tensor, sizes: Sizes, pixel_format: PixelFormat) -> list[torch.Tensor]:
    pieces = values.tensor_split(_starts(sizes, pixel_format)[1:-1])
    return [
        piece.view(pixel_format.shape(*size))
        for piece, size in zip(pieces, sizes.tolist(), strict=False)
    ]


def _copy(target: torch.Tensor, source: torch.Tensor) -> None:
    if target.is_cpu and target.dtype == source.dtype != torch.bfloat16:
        np.copyto(target.numpy(), source.numpy())  # torch would start a team of threads for it
    else:
        target.copy_(source)
