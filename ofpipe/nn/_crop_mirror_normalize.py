"""Defines CropMirrorNormalize, the last step from uint8 images to a batch for a model."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._backends.transfer import sent
from ofpipe._base import checks
from ofpipe.nn import _arguments
from ofpipe.nn._module import never_compiled
from ofpipe.nn._ragged import host_arrays, images_of, shapes_of
from ofpipe.nn._resources import ThreadedModule

Indices = NDArray[np.int32]

_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


class CropMirrorNormalize(ThreadedModule):
    """Crops and mirrors uint8 images, and returns `(x - mean) * (1 / std)` as a dense batch.

    Args:
        color_space: Only sets the number of channels, which are never swapped.
        output_layout: Is "NCHW" or "NHWC". ONEFLOW_ENABLE_NHWC=1 at construction forces the latter.
        crop_h: Gives the crop's size, with `crop_w`. A ragged batch needs both. A dense one is not
            cropped if either is 0, and a side above the image's is reduced to it.
        crop_pos_y: Places the crop, with `crop_pos_x`, from 0 at the top or left to 1.
        mean: Has one value or one per channel, as `std` has, for pixels from 0 to 255.
        output_dtype: Is float32, float16 or bfloat16.
        num_threads: Defaults to this rank's share of the CPUs.

    Example:
        images = torch.randint(256, (2, 48, 64, 3), dtype=torch.uint8)
        floats = ofpipe.nn.CropMirrorNormalize("RGB", mean=[128.0], std=[64.0])(images)
    """

    def __init__(
        self,
        color_space: str = "BGR",
        output_layout: str = "NCHW",
        crop_h: int = 0,
        crop_w: int = 0,
        crop_pos_y: float = 0.5,
        crop_pos_x: float = 0.5,
        mean: Sequence[float] = [0.0],
        std: Sequence[float] = [1.0],
        output_dtype: torch.dtype = torch.float32,
        *,
        num_threads: int | None = None,
    ) -> None:
        super().__init__()
        channels = _arguments.channels_of(color_space)
        self.mean, self.std = _arguments.mean_and_std(mean, std, (1, channels))
        _arguments.check_scale("CropMirrorNormalize", self.mean, self.std)
        self.color_space = color_space
        self.output_layout = checks.choice("output_layout", output_layout, ("NCHW", "NHWC"))
        if os.environ.get("ONEFLOW_ENABLE_NHWC") == "1":
            self.output_layout = "NHWC"
        self.crop_h = checks.integer("crop_h", crop_h, 0)
        self.crop_w = checks.integer("crop_w", crop_w, 0)
        self.crop_pos_y = _fraction("crop_pos_y", crop_pos_y)
        self.crop_pos_x = _fraction("crop_pos_x", crop_pos_x)
        self.output_dtype = checks.choice("output_dtype", output_dtype, _DTYPES)
        self._set_num_threads(num_threads)

    @never_compiled
    def forward(self, input: Any, mirror: Any = None) -> torch.Tensor:
        """Takes a dense NHWC or a ragged batch, and mirrors the images that `mirror` marks."""
        # Taking a dense batch apart would cost more than all else that Python does here.
        is_tensor = isinstance(input, torch.Tensor) and input.ndim == 4 and input.numel() > 0
        images = input if is_tensor else images_of(input, "CropMirrorNormalize")
        if images[0].dtype != torch.uint8:
            raise NotImplementedError(f"CropMirrorNormalize takes uint8, not {images[0].dtype}")
        if mirror is not None:
            mirror = _arguments.one_per_image("mirror", mirror, len(images)) != 0
        if is_tensor:
            shapes = np.full((len(input), 3), input.shape[1:], np.int64)
        else:
            shapes = shapes_of(images)
        height, width = self._crop_size(shapes, isinstance(input, torch.Tensor | np.ndarray))
        rows = _indices(shapes[:, 0], height, self.crop_pos_y)
        columns = _indices(shapes[:, 1], width, self.crop_pos_x)
        engine = self._engine_for(images[0])
        if engine is None:
            if isinstance(input, torch.Tensor):
                return self._with_torch(_cropped(input, rows[0], columns[0]), mirror)
            return self._with_torch(torch.stack([*map(_cropped, images, rows, columns)]), mirror)

        if mirror is not None:
            columns = np.where(mirror.numpy(force=True)[:, None], columns[:, ::-1], columns)
        channels, channels_last = int(shapes[0, 2]), self.output_layout == "NHWC"
        count, buffers = len(images) * height * width * channels, self._buffer_pool()
        out = buffers.take(4 * count).view(np.float32)
        mean, scale = ((3 * values.tolist())[:3] for values in self._mean_and_scale())
        engine.standardize(
            host_arrays(images), shapes, rows, columns, mean, scale, channels_last, out
        )
        result = torch.from_numpy(out)
        if self.output_dtype != torch.float32:
            halves = torch.from_numpy(buffers.take(2 * count)).view(self.output_dtype)
            result = halves.copy_(result)
        shape = (height, width, channels) if channels_last else (channels, height, width)
        return result.view(len(images), *shape)

    def _crop_size(self, shapes: NDArray[np.int64], is_dense: bool) -> tuple[int, int]:
        size, channels = (self.crop_h, self.crop_w), _arguments.channels_of(self.color_space)
        if is_dense:
            height, width = shapes[0, :2].tolist()
            size = (min(size[0], height), min(size[1], width)) if all(size) else (height, width)
        elif not all(size):
            raise ValueError(f"a ragged batch needs both crop_h and crop_w, but they are {size}")
        for row, shape in enumerate(shapes.tolist()):
            if shape[2] != channels or shape[0] < size[0] or shape[1] < size[1]:
                raise ValueError(
                    f"image {row} has shape {tuple(shape)}, but the crop (crop_h, crop_w) is "
                    f"{size} and color_space={self.color_space!r:.80} means {channels} channels"
                )
        return size

    def _with_torch(self, batch: torch.Tensor, mirror: torch.Tensor | None) -> torch.Tensor:
        if mirror is not None:
            batch = torch.where(
                sent(mirror, batch.device)[:, None, None, None], batch.flip(2), batch
            )
        mean, scale = (
            sent(torch.from_numpy(values), batch.device) for values in self._mean_and_scale()
        )
        result = (batch - mean).mul_(scale).to(self.output_dtype)
        return (result if self.output_layout == "NHWC" else result.permute(0, 3, 1, 2)).contiguous()

    def _mean_and_scale(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return np.array(self.mean, np.float32), np.float32(1) / np.array(self.std, np.float32)


def _fraction(name: str, value: Any) -> float:
    (number,) = checks.finite_numbers(name, value, [1])
    if not 0 <= number <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r:.80}")
    return number


def _indices(lengths: NDArray[np.int64], count: int, position: float) -> Indices:
    """Returns the source row or column of each output, by image.

    OneFlow computes them in float32, where a start just under a whole number can round up part way.
    """
    starts = (lengths - count).astype(np.float32) * np.float32(position)
    return (starts[:, None] + np.arange(count, dtype=np.float32)).astype(np.int32)


def _cropped(pixels: torch.Tensor, rows: Indices, columns: Indices) -> torch.Tensor:
    for axis, indices in (-3, rows), (-2, columns):
        if indices[-1] - indices[0] == len(indices) - 1:
            pixels = pixels.narrow(axis, int(indices[0]), len(indices))
        else:
            pixels = pixels.index_select(axis, sent(torch.from_numpy(indices), pixels.device))
    return pixels
