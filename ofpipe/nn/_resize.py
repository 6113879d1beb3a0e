"""Defines image.Resize, and computes the size that each image gets."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._backends.transfer import sent
from ofpipe._base import checks
from ofpipe._base.limits import limits
from ofpipe._plan.crops import Sizes
from ofpipe.nn import _arguments
from ofpipe.nn._module import never_compiled
from ofpipe.nn._ragged import images_of, shapes_of, unflatten
from ofpipe.nn._resampling import resample, to_uint8
from ofpipe.nn._resources import ThreadedModule

_METHODS = {
    "auto": "auto",
    "bilinear": "bilinear",
    "nearest_neighbor": "nearest",
    "nn": "nearest",
    "bicubic": "bicubic",
    "area": "area",
}
_OLDER_METHODS = {"Linear": "bilinear", "NN": "nearest_neighbor", "Cubic": "bicubic"}
_DTYPES = (torch.uint8, torch.float32)


class ImageResize(ThreadedModule):
    """Resizes uint8 or float32 images as OpenCV does.

    `color_space`, `interp_type`, `resize_shorter`, `resize_x` and `resize_y` are older arguments,
    which warn, and must not contradict the newer ones. `name` has no effect.

    Args:
        target_size: Is (width, height), for a dense batch of `dtype` (uint8 by default) with
            `channels`. With `keep_aspect_ratio` it is one number.
        keep_aspect_ratio: Gives `resize_side`, "shorter" or "longer", the target size. The
            result is ragged and of the input's type.
        min_size: Bounds the shorter side from below, for "longer".
        max_size: Bounds the longer side from above, for "shorter".
        interpolation_type: Is "bilinear", "bicubic", "area", "nearest_neighbor" or "nn". "auto" is
            "area" for an image that loses pixels, and else "bilinear".
        num_threads: Defaults to this rank's share of the CPUs.

    Example:
        images = torch.randint(256, (2, 48, 64, 3), dtype=torch.uint8)
        resized, scale, _ = ofpipe.nn.image.Resize(target_size=[32, 24])(images)
    """

    def __init__(
        self,
        target_size: int | Sequence[int] | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        keep_aspect_ratio: bool = False,
        resize_side: str = "shorter",
        channels: int = 3,
        dtype: torch.dtype | None = None,
        interpolation_type: str = "auto",
        name: str | None = None,
        color_space: str | None = None,
        interp_type: str | None = None,
        resize_shorter: int = 0,
        resize_x: int = 0,
        resize_y: int = 0,
        *,
        num_threads: int | None = None,
    ) -> None:
        super().__init__()
        _arguments.ignore_name(name)
        if color_space is not None:
            older = _arguments.channels_of(color_space.upper())
            channels = _from_older("color_space", older, "channels", channels, 3)
        if interp_type is not None:
            method = _OLDER_METHODS[checks.choice("interp_type", interp_type, _OLDER_METHODS)]
            interpolation_type = _from_older(
                "interp_type", method, "interpolation_type", interpolation_type, "auto"
            )
        if resize_x > 0 and resize_y > 0:
            given = list(target_size) if isinstance(target_size, Sequence) else target_size
            size = [resize_x, resize_y]
            target_size = _from_older("resize_x with resize_y", size, "target_size", given, None)
            keep_aspect_ratio = False
        if resize_shorter > 0:
            target_size = _from_older(
                "resize_shorter", resize_shorter, "target_size", target_size, None
            )
            keep_aspect_ratio, resize_side = True, "shorter"
        self.keep_aspect_ratio = checks.flag("keep_aspect_ratio", keep_aspect_ratio)
        self.target_size = _checked_target(target_size, self.keep_aspect_ratio)
        self.min_size = checks.integer("min_size", min_size or 0, 0)
        self.max_size = checks.integer("max_size", max_size or 0, 0)
        if self.keep_aspect_ratio and not (
            self.min_size <= self.target_size <= (self.max_size or self.target_size)
        ):
            raise ValueError(
                f"min_size <= target_size <= max_size must hold, but they are {min_size}, "
                f"{target_size} and {max_size}"
            )
        self.resize_side = checks.choice("resize_side", resize_side, ("shorter", "longer"))
        self.channels = checks.integer("channels", channels, 1)
        self.dtype = checks.choice("dtype", torch.uint8 if dtype is None else dtype, _DTYPES)
        self.interpolation_type = checks.choice("interpolation_type", interpolation_type, _METHODS)
        self._set_num_threads(num_threads)

    @never_compiled
    def forward(self, input: Any) -> tuple[Any, torch.Tensor, torch.Tensor | None]:
        """Takes images, and returns `(images, scale, new_size)`.

        `scale` is new over old, and `new_size` is None for a dense result. Each has a row of
        (width, height) for each image.
        """
        images = images_of(input, "image.Resize")
        checks.choice("the type of the images for image.Resize", images[0].dtype, _DTYPES)
        shapes = shapes_of(images)
        old, channels = shapes[:, 1::-1], shapes[:, 2]
        if not self.keep_aspect_ratio and (wrong := np.flatnonzero(channels != self.channels)).size:
            raise ValueError(
                f"image.Resize has channels={self.channels}, "
                f"but image {wrong[0]} has shape {tuple(images[wrong[0]].shape)}"
            )
        new = self._new_sizes(old)
        method, engine = _METHODS[self.interpolation_type], self._engine_for(images[0])
        flat = resample(images, shapes, new, method, engine, self._buffer_pool())
        scale = sent(torch.from_numpy((new / old).astype(np.float32, order="C")), flat.device)
        if self.keep_aspect_ratio:
            ragged = unflatten(flat, np.column_stack([new[:, ::-1], channels]).tolist())
            return ragged, scale, sent(torch.from_numpy(new), flat.device)
        if flat.dtype != self.dtype:
            flat = to_uint8(flat) if self.dtype == torch.uint8 else flat.float()
        return flat.view(len(images), *self.target_size[::-1], self.channels), scale, None

    def _new_sizes(self, old: NDArray[np.int64]) -> Sizes:
        if self.keep_aspect_ratio:
            sides = self._shorter_and_longer(old.min(axis=1) / old.max(axis=1))
            new = np.maximum(np.where(old[:, 0] < old[:, 1], sides, sides[::-1]).T, 1)
        else:
            new = np.tile(np.array(self.target_size, np.float64), (len(old), 1))
        row = new.prod(axis=1).argmax()
        width, height = new[row]
        if width * height > limits.max_image_pixels:
            subject = f"image {row} would be resized to {width:,.0f} x {height:,.0f} pixels"
            raise ValueError(limits.refusal("max_image_pixels", subject))
        return new.astype(np.int32, order="C")

    def _shorter_and_longer(self, ratios: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns the new sides as two rows, from each image's shorter over its longer side."""

        def with_shorter(side: int) -> NDArray[np.float64]:
            return np.rint([np.full_like(ratios, side), side / ratios])

        def with_longer(side: int) -> NDArray[np.float64]:
            return np.rint([side * ratios, np.full_like(ratios, side)])

        if self.resize_side == "shorter":
            sides = with_shorter(self.target_size)
            return np.where(sides[1] > (self.max_size or np.inf), with_longer(self.max_size), sides)
        sides = with_longer(self.target_size)
        return np.where(sides[0] < self.min_size, with_shorter(self.min_size), sides)


def _checked_target(size: Any, keep_aspect_ratio: bool) -> Any:
    sides = [size] if keep_aspect_ratio else size
    if not (
        isinstance(sides, list | tuple)
        and len(sides) == (1 if keep_aspect_ratio else 2)
        and all(isinstance(side, int | np.integer) and side > 0 for side in sides)
    ):
        wanted = "one integer" if keep_aspect_ratio else "(width, height), two integers"
        raise ValueError(
            f"with keep_aspect_ratio={keep_aspect_ratio}, target_size must be {wanted} above 0, "
            f"not {size!r:.80}"
        )
    return int(size) if keep_aspect_ratio else (int(size[0]), int(size[1]))


def _from_older(older: str, value: Any, newer: str, given: Any, default: Any) -> Any:
    """Warns of an older argument, and returns the value of the newer one that it stands for."""
    if given not in (default, value):
        raise ValueError(f"{older} means {newer}={value!r}, but that is {given!r:.80}: drop one")
    warnings.warn(f"{older} is an older form of {newer}", stacklevel=3)
    return value
