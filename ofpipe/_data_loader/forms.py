"""Form: what an image is between two steps of a user's transform."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image


@dataclass(frozen=True)
class Form:
    kind: str = "pillow"  # or a tensor's dtype
    channels: int = 3  # the pipeline always has three, which for gray are equal
    is_tv_tensor: bool = False

    @property
    def has_bytes(self) -> bool:
        return self.kind in ("pillow", "uint8")

    def of(self, planes: torch.Tensor) -> Any:
        """From (3, H, W)."""
        if self.kind == "pillow":
            bands = [Image.fromarray(plane) for plane in planes.numpy()[: self.channels]]
            return Image.merge("RGB" if self.channels == 3 else "L", bands)
        if self.is_tv_tensor:
            return sys.modules["torchvision.tv_tensors"].Image(planes[: self.channels])
        return planes[: self.channels]


class FormChangedError(Exception):
    """Its argument is the step of the transform that gave another type, mode or size."""


@dataclass(frozen=True)
class InPlace:
    """Runs an unknown step between the kernels, trusting that it returns what it gets."""

    function: Callable[[Any], Any]
    form: Form
    within: Any  # the step of the transform that is, or holds, the function

    def __call__(self, planes: torch.Tensor) -> torch.Tensor:
        given = self.form.of(planes)
        expected = _description(given)
        result = self.function(given)
        if _description(result) != expected:
            raise FormChangedError(self.within)
        if isinstance(result, Image.Image):
            return torch.from_numpy(np.array(result.convert("RGB"))).permute(2, 0, 1)
        tensor: torch.Tensor = result.as_subclass(torch.Tensor)
        return tensor.expand(3, -1, -1)


def _description(image: Any) -> Any:
    if isinstance(image, Image.Image):
        return image.mode, image.size
    if isinstance(image, torch.Tensor):
        return type(image), image.dtype, image.shape, image.device
    return None
