"""Offers the functions of `ofpipe.ops` as modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofpipe import ops
from ofpipe._base import checks
from ofpipe._plan.draws import words
from ofpipe.nn._module import DataModule
from ofpipe.nn._ragged import images_of
from ofpipe.nn._random import RandomModule, local_key
from ofpipe.ops import _arguments, _layout
from ofpipe.ops._arguments import IntegersLike
from ofpipe.ops._crop_and_resize import BoxesLike, checked_fill, checked_method
from ofpipe.ops._operators import define
from ofpipe.ops._patches import pads_to_same
from ofpipe.ops._random_crop import DRAW_LIMIT, crop_each


class _OpModule(DataModule):
    """Holds the settings of an op, in the attributes that `_setting_names` lists."""

    _setting_names: tuple[str, ...]

    def _op_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._setting_names}

    def extra_repr(self) -> str:
        """Lists the settings."""
        return ", ".join(f"{name}={value!r}" for name, value in self._op_settings().items())


class RandomCrop(RandomModule, _OpModule):
    """Takes a uniformly placed window of each image, as TensorFlow's RandomCrop op does.

    Args:
        size: Is (height, width), or one number for both.
        seed: Fixes the windows together with `seed2`. If both are 0, torch's generator does.
        data_format: Is "NHWC", or "NCHW" for CHW images and NCHW batches.

    Example:
        windows = ofpipe.nn.RandomCrop((24, 32), seed=7)(torch.rand(2, 48, 64, 3))
    """

    _setting_names = ("size", "seed", "seed2", "data_format")

    def __init__(
        self, size: IntegersLike | int, seed: int = 0, seed2: int = 0, *, data_format: str = "NHWC"
    ) -> None:
        sides = _arguments.height_and_width("size", size, 0)
        seeds = checks.integer("seed", seed), checks.integer("seed2", seed2)
        _layout.channels_first(data_format)
        super().__init__("RandomCrop", seeds if any(seeds) else None)
        self.size, self.data_format = sides, data_format
        self.seed, self.seed2 = seeds
        # A compiled graph can pass on a tensor, but would be compiled anew for each Python number.
        self._state = super().get_extra_state()

    def forward(self, input: Tensor | Sequence[Tensor]) -> Tensor:
        """Returns the window of one 3-D image, or a dense batch for a dense or ragged one."""
        is_chw = _layout.channels_first(self.data_format)
        if isinstance(input, Tensor):
            if input.dim() not in (3, 4):
                raise ValueError(
                    f"RandomCrop takes a 3-D image or a batch of them, "
                    f"not a tensor of shape {tuple(input.shape)}"
                )
            if input.dim() == 3:
                return self._crop(input[None], 1, is_chw)[0]
            return self._crop(input, input.shape[0], is_chw)
        images = images_of(input, "RandomCrop")
        channels = [image.shape[0 if is_chw else 2] for image in images]
        if any(count != channels[0] for count in channels):
            raise ValueError(
                f"RandomCrop takes one or more images with equally many channels, "
                f"but these have {channels}"
            )
        return self._crop(images, len(images), is_chw)

    def _crop(self, images: Tensor | list[Tensor], count: int, is_chw: bool) -> Tensor:
        state, draws = _draw_corners(self._state, count)
        windows = crop_each(images, self.size, draws, is_chw)
        self._state = state  # only now, so that a refused batch uses no draws
        return windows

    def get_extra_state(self) -> Tensor:
        """Returns the random state, which `state_dict` stores."""
        return self._state.clone()

    def set_extra_state(self, state: Any) -> None:
        """Restores the random state for `load_state_dict`, or raises if it does not fit."""
        super().set_extra_state(state)
        self._state = super().get_extra_state()


def _advance(state: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the next state of a RandomModule, and its draws for `count` windows."""
    version, key, unseeded, start = state.tolist()
    end = start + 2 * count
    draws = words(local_key(key, unseeded), np.arange(start, end)) % np.uint64(DRAW_LIMIT)
    following = torch.tensor([version, key, unseeded, end], device="cpu")
    return following, torch.from_numpy(draws.astype(np.int64).reshape(count, 2))


def _advance_shape(state: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return torch.empty_like(state), state.new_empty(count, 2)


_draw_corners = define("draw_corners", _advance, _advance_shape)


class CropAndResize(_OpModule):
    """Calls `ofpipe.ops.crop_and_resize` with fixed settings.

    That function explains `crop_size`, `method`, `extrapolation_value` and `data_format`.

    Example:
        images, boxes = torch.rand(2, 48, 64, 3), torch.tensor([[0.1, 0.2, 0.6, 0.9]])
        crops = ofpipe.nn.CropAndResize(14)(images, boxes, [1])  # (1, 14, 14, 3)
    """

    _setting_names = ("crop_size", "method", "extrapolation_value", "data_format")

    def __init__(
        self,
        crop_size: IntegersLike | int,
        method: str = "bilinear",
        extrapolation_value: float = 0.0,
        *,
        data_format: str = "NHWC",
    ) -> None:
        super().__init__()
        _layout.channels_first(data_format)
        self.crop_size = _arguments.height_and_width("crop_size", crop_size, 1)
        self.method = checked_method(method)
        self.extrapolation_value = checked_fill(extrapolation_value)
        self.data_format = data_format

    def forward(self, image: Tensor, boxes: BoxesLike, box_indices: IntegersLike) -> Tensor:
        """Returns one crop for each box, from the image that `box_indices` names."""
        return ops.crop_and_resize(image, boxes, box_indices, **self._op_settings())


class ExtractImagePatches(_OpModule):
    """Calls `ofpipe.ops.extract_image_patches` with fixed settings.

    That function explains `ksizes`, `strides`, `rates`, `padding` and `data_format`.

    Example:
        patches = ofpipe.nn.ExtractImagePatches(16, 16, 1, "VALID")(torch.rand(2, 48, 64, 3))
    """

    _setting_names = ("ksizes", "strides", "rates", "padding", "data_format")

    def __init__(
        self,
        ksizes: IntegersLike | int,
        strides: IntegersLike | int,
        rates: IntegersLike | int,
        padding: str | bool,
        *,
        data_format: str = "NHWC",
    ) -> None:
        super().__init__()
        _layout.channels_first(data_format)
        self.ksizes = _arguments.rows_and_columns("ksizes", ksizes)
        self.strides = _arguments.rows_and_columns("strides", strides)
        self.rates = _arguments.rows_and_columns("rates", rates)
        self.padding = "SAME" if pads_to_same(padding) else "VALID"
        self.data_format = data_format

    def forward(self, images: Tensor) -> Tensor:
        """Returns each patch of the images as one pixel."""
        return ops.extract_image_patches(images, **self._op_settings())
